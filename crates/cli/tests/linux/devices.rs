//! Devices are closed until they are granted.

use crate::fixture::Fixture;

/// Two terminals that the test makes stand for the devices, in a `/dev` of its own.
const TRY_EACH: &str = r#"
    cat >try <<'END'
        mount -t tmpfs dev $OUTSIDE; cd $OUTSIDE; mkdir shm pts
        show() { touch $2; mount --bind $1 $2; }
        for name in null zero full random urandom tty; do show /dev/$name $name; done
        show $1 gadget; show $2 nvidia0; mount --rbind $OUTSIDE /dev; cd $OLDPWD
        for flags in "" "--write /dev/gadget" --gpu; do
            $HOST hedgerow run $flags -- sh -c 'for name in gadget nvidia0; do (: >/dev/$name) && printf $name; done; echo'
        done
END
    python3 -c 'import os, subprocess
subprocess.run(["unshare", "-rm", "sh", "-e", "try", *(os.ttyname(os.openpty()[1]) for _ in "12")], check=True)'"#;

#[test]
fn a_device_opens_by_name_and_a_gpu_by_its_flag() {
    for host in ["", concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/as-host container")] {
        assert_eq!(Fixture::new().outside(&format!("export HOST='{host}'{TRY_EACH}")), "\ngadget\nnvidia0\n", "{host}");
    }
}
