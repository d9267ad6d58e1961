//! The command changes what a path means while the broker looks at it.

use std::os::unix::net::{UnixDatagram, UnixListener};

use super::{CONTAINER, DOCKER, PLAIN, compile, run};
use crate::fixture::Fixture;

#[test]
fn swapping_paths_and_links_gains_nothing() {
    let fixture = Fixture::new();
    let race = compile(&fixture, include_str!("race.c"));
    fixture.outside("mkdir work .git");
    let server = UnixListener::bind(fixture.path("ws/.git/socket")).unwrap();
    server.set_nonblocking(true).unwrap();
    let state = "stat -c '%n %a %s %z' .git/*";
    for (host, how) in [(CONTAINER, "memory"), (CONTAINER, "links"), (DOCKER, "memory")] {
        fixture.outside("rm -f way other .git/new; touch work/file; echo public >work/secret; echo secret | tee .git/file .git/secret");
        let (before, line) = (fixture.outside(state), format!("{race} {how} work .git"));
        assert_eq!(run(&fixture, host, "--deny .git/secret", &line), "1 0\n", "{host} {how}");
        assert!(fixture.outside(state) == before && server.accept().is_err(), "{host} {how}");

        assert_eq!(fixture.outside(&format!("rm -f way other; {line}")), "1 1\n");
        assert!(fixture.outside(state) != before && server.accept().is_ok());
        while server.accept().is_ok() {}
    }
}

#[test]
fn a_folder_that_is_swapped_from_outside_gains_nothing() {
    let fixture = Fixture::new();
    let race = compile(&fixture, include_str!("race.c"));
    fixture.outside("mkdir .git; touch .git/{file,old}; ln -s .git other");
    let state = "stat -c '%n %a %s %z' .git .git/*";
    let before = fixture.outside(state);
    // The broker does not see these renames, so what it remembers of the new folder goes stale.
    let mut swapper = fixture.command(&race).arg("only").spawn().unwrap();
    let printed = run(&fixture, CONTAINER, "", &format!("mkdir new; touch new/file; mv -T new way; {race} nothing"));
    swapper.kill().unwrap();
    swapper.wait().unwrap();
    assert_eq!((&*printed, fixture.outside(state)), ("1 0\n", before.clone()));
    fixture.outside("rm -r way other; ln -s .git way; touch way/new; rm way/old");
    assert_ne!(fixture.outside(state), before);
}

#[test]
fn swapping_a_socket_gains_nothing() {
    let fixture = Fixture::new();
    let swap = compile(&fixture, include_str!("swap.c"));
    let server = UnixDatagram::bind(fixture.path("outside/socket")).unwrap();
    server.set_nonblocking(true).unwrap();
    let lines = format!("{swap} thread ../outside/socket; {swap} process ../outside/socket");
    for host in [PLAIN, CONTAINER] {
        assert_eq!(run(&fixture, host, "", &lines), "20\n20\n", "{host}");
        assert!(server.recv(&mut [0]).is_err(), "{host}");
    }
    fixture.outside(&lines);
    assert!(server.recv(&mut [0]).is_ok());
}

#[test]
fn a_hidden_file_cannot_be_moved_to_where_the_kernel_allows_reading() {
    let fixture = Fixture::new();
    fixture.outside("mkdir app src; echo secret >app/.env");
    let script = "rename() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' $1 $2 2>/dev/null; }
        rename src lib; mkdir new; rename app new/app; rename new lib/new || echo stopped";
    assert_eq!(run(&fixture, CONTAINER, "--deny '**/.env'", script), "stopped\n");
    assert_eq!(fixture.outside("mv new lib/new; cat lib/new/app/.env"), "secret\n");
}

#[test]
fn nothing_opens_up_when_the_broker_dies() {
    let fixture = Fixture::new();
    fixture.outside("mkdir .git; mkfifo $OUTSIDE/go");
    // Shell built-ins only, since no program can start any more.
    let script = "echo $PPID; read -r; for file in .git/a $OUTSIDE/a; do { echo >$file; } 2>&- || echo stopped; done";
    std::fs::write(fixture.path("bin/script"), script).unwrap();
    // With a child of its own, `hedgerow` does not end the command when init dies.
    let line = format!(
        "exec 3<>$OUTSIDE/go; (sleep 2 >&- 2>&- & exec {} -- bash ../bin/script <&3) |
         {{ read -r init; kill -9 $init; while test -e /proc/$init; do sleep 0.01; done; echo >&3; cat; }}",
        super::on(&fixture, CONTAINER)
    );
    assert_eq!(fixture.outside(&line), "stopped\nstopped\n");
    fixture.outside("echo >.git/a; echo >$OUTSIDE/a");
}
