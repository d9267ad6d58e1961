//! A host that runs short, or changes under a run. Each case ends in a clear error or in success, and loses nothing.

use crate::fixture::{Fixture, as_each_user};

/// What a run printed, then its exit code.
const RUN: &str = "hedgerow run -- echo started 2>&1 && echo 0 || echo $?";

#[track_caller]
fn assert_ran_or_explained(printed: &str, cause: &str) -> bool {
    let is_explained = printed.contains(cause) && printed.contains("remedy: ") && printed.ends_with("\n125\n");
    assert!(printed == "started\n0\n" || (is_explained && !printed.contains("started\n")), "{printed}");
    !is_explained
}

#[test]
fn any_limit_on_descriptors_gives_a_run_or_its_cause() {
    let fixture = Fixture::new();
    fixture.outside("echo mine >kept");
    let with_limit = |limit| fixture.outside(&format!("prlimit --nofile={limit} {RUN}"));
    let ran: Vec<_> = (4..48).map(|limit| assert_ran_or_explained(&with_limit(limit), "(os error 24)")).collect();
    assert!(!ran[0] && ran[ran.len() - 1]);
    assert_eq!(fixture.list("ws"), ["kept"]);
}

#[test]
fn a_full_disk_is_named_and_leaves_nothing_behind() {
    for full in ["$PWD", "$HOME"] {
        let fixture = Fixture::new();
        let with_room_for = |files: usize| {
            let line = format!(
                "mount -t tmpfs -o nr_inodes={files},mode=700 none {full}; cd $PWD; echo mine >kept; {RUN}; ls -A"
            );
            let printed = fixture.outside(&format!("unshare --map-root-user --mount sh -ec '{line}'"));
            assert_ran_or_explained(printed.strip_suffix("kept\n").unwrap(), "No space left on device")
        };
        let ran: Vec<_> = (2..16).map(with_room_for).collect();
        assert!(!ran[0] && ran[ran.len() - 1], "{full}");
    }
}

#[test]
fn a_workspace_that_is_deleted_during_a_run_is_not_made_again() {
    as_each_user(|fixture| {
        let wait = "touch ready; while test -e ready; do sleep 0.01; done; sleep 0.3; touch $OUTSIDE/f; exit 3";
        let line = format!(
            "mkdir gone; (cd gone; exec hedgerow run -- sh -c '{wait}') 2>errors &
            until test -e gone/ready; do sleep 0.01; done; until rm -r gone; do :; done; wait $! || echo $?"
        );
        let code = fixture.outside(&line);
        assert!(code == "3\n" || (code == "125\n" && fixture.read("ws/errors").contains("remedy: ")), "{code}");
        assert!(fixture.list("ws") == ["errors"] && fixture.list("outside").is_empty(), "{:?}", fixture.list("ws"));
    });
}

#[test]
fn a_damaged_note_removes_nothing_of_the_users() {
    as_each_user(|fixture| {
        fixture.outside("mkdir empty; echo mine >kept; hedgerow run -- true");
        let damage = r#"printf '\377junk\0%s/empty\0%s/kept\0/\0' $PWD $PWD | tee $notes/0 >$notes/7"#;
        let printed = fixture.outside(&format!("notes=$(echo ~/.cache/hedgerow/*/runs); {damage}; {RUN}"));
        assert_eq!((printed.as_str(), fixture.list("ws")), ("started\n0\n", vec!["empty".into(), "kept".into()]));
    });
}

#[test]
fn a_closed_output_ends_the_command_as_it_would_unconfined() {
    let fixture = Fixture::new();
    let status = |prefix| fixture.outside(&format!("{prefix} yes 2>&1 | head -1; echo ${{PIPESTATUS[0]}}"));
    assert_eq!((status("hedgerow run --"), status("")), ("y\n141\n".into(), "y\n141\n".into()));
    let closed = "python3 -c 'import os, sys; r, w = os.pipe(); os.close(r); os.dup2(w, 1); os.execvp(sys.argv[1], sys.argv[1:])'";
    for asked in ["explain", "explain --json", "context", "check read .", "cache", "man", "completions bash"] {
        let errors = fixture.outside(&format!("{closed} hedgerow {asked} 2>&1 || test $? = 125"));
        assert!(errors.is_empty() || errors.starts_with("hedgerow: "), "{asked}: {errors}");
    }
    assert!(fixture.list("ws").is_empty());
}

#[test]
fn random_kills_leave_no_process_no_litter_and_no_lifted_guard() {
    let fixture = Fixture::new();
    let stress = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/stress");
    assert!(
        fixture.outside(&format!("python3 {stress} --runs 200 --at-once 16 ../bin/hedgerow")).contains("200 launches")
    );
}
