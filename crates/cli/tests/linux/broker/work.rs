//! What the broker does for a command is what the kernel would have done.

use super::{CONTAINER, DOCKER, PLAIN, compile, run};
use crate::fixture::{Fixture, as_each_user};

#[test]
fn file_calls_give_the_same_results_as_unconfined() {
    let fixture = Fixture::new();
    std::fs::write(fixture.path("bin/calls.py"), include_str!("calls.py")).unwrap();
    let expected = fixture.outside("cd $OUTSIDE; python3 ../bin/calls.py");
    assert!(expected.contains("interrupted ETIMEDOUT") && expected.contains("fifo (b'x'"), "{expected}");
    // The workspace's top folder is all the broker's, and with a hidden path in it, reading is too.
    for flags in ["", "--deny hidden"] {
        let confined = run(&fixture, CONTAINER, flags, "python3 ../bin/calls.py");
        confined.lines().zip(expected.lines()).for_each(|(confined, expected)| assert_eq!(confined, expected));
        assert_eq!(confined, expected);
        fixture.outside("rm -rf *");
    }
}

#[test]
fn own_sockets_work() {
    for (host, flags, kinds) in
        [(CONTAINER, "", "datagrams"), (DOCKER, "", ""), (PLAIN, "--report /dev/null", "datagrams")]
    {
        let fixture = Fixture::new();
        std::fs::write(fixture.path("bin/sockets.py"), include_str!("sockets.py")).unwrap();
        assert_eq!(run(&fixture, host, flags, &format!("python3 ../bin/sockets.py {kinds}")), "done\n", "{host}");
    }
}

#[test]
fn new_programs_run_beside_a_hidden_file() {
    let fixture = Fixture::new();
    fixture.outside("echo secret >.env");
    let script = "mkdir out; cp -p /bin/echo out/a; out/a one; printf '#!/bin/sh\\necho two' >b; chmod +x b; ./b; ./b
        cmp out/a /bin/echo; test ! out/a -nt /bin/echo; cat .env || echo hidden";
    assert_eq!(run(&fixture, CONTAINER, "--deny .env", script), "one\ntwo\ntwo\nhidden\n");
    assert_eq!(fixture.list("ws"), [".env", "b", "out"]);
}

#[test]
fn tmpfile_works_although_tmp_is_read_only() {
    let fixture = Fixture::new();
    let program = compile(
        &fixture,
        "#include <stdio.h>\nint main(void) { FILE *f = tmpfile(); return !f || fputc('a', f) < 0; }",
    );
    assert_eq!(run(&fixture, CONTAINER, "", &format!("{program}; test -w /tmp || echo read-only")), "read-only\n");
}

#[test]
fn a_folder_that_is_replaced_during_a_run_stays_writable() {
    let fixture = Fixture::new();
    fixture.outside("mkdir target");
    run(&fixture, CONTAINER, "", "touch target/a; rm -r target; mkdir target; touch target/b");
    assert_eq!(fixture.list("ws/target"), ["b"]);
}

#[test]
fn a_folder_that_was_just_used_can_become_a_link() {
    let fixture = Fixture::new();
    fixture.outside("mkdir -p old/a old/b target");
    let script = r#"python3 -SBc 'if 1:
        import os
        def use(folder): open(folder + "/file", "w").close(); os.unlink(folder + "/file")
        use("old/a"); os.rmdir("old/a"); os.symlink("/proc/self", "old/a"); open("old/a/status")
        os.symlink("..", "old/up"); use("old/b"); os.rmdir("old/b"); os.rename("old/up", "old/b"); use("old/b")
        use("target"); os.rmdir("target"); os.mkdir("target"); use("target")
        print("done")'"#;
    assert_eq!(run(&fixture, CONTAINER, "", script), "done\n");
}

#[test]
fn pipelines_and_make_survive_a_storm_of_signals() {
    let fixture = Fixture::new();
    let script = r#"printf 'all: $(shell seq -f %%g.out 150)\n%%.out:\n\t@echo $@ | cat | cat >$@\n' >Makefile; make -j16
        sh -ec 'for n in $(seq 150); do true & true & echo $n >$n.sh; done; wait'; cat *.out *.sh | wc -l"#;
    assert_eq!(run(&fixture, CONTAINER, "", script), "300\n");
}

#[test]
fn shells_see_their_files_while_jobs_end() {
    let fixture = Fixture::new();
    fixture.outside("mkdir folder; touch folder/file");
    let line = "for job in $(seq 40); do true & true & for look in $(echo 1 2) 3 4 5 6 7 8 9; do
        set -- folder/*; test -f $1 || echo missed; done; true & test -f folder/file || echo missed; done; wait; echo done";
    for (host, flags) in [(CONTAINER, ""), (PLAIN, "--report /dev/null")] {
        assert_eq!(run(&fixture, host, flags, &format!("sh -c '{line}'; zsh -fc '{line}'")), "done\ndone\n", "{host}");
    }
}

#[test]
fn go_survives_a_storm_of_signals() {
    let fixture = Fixture::new();
    std::fs::write(fixture.path("bin/storm.go"), include_str!("storm.go")).unwrap();
    fixture.outside("CGO_ENABLED=0 go build -o $OUTSIDE/storm ../bin/storm.go");
    for (host, flags) in [(CONTAINER, ""), (DOCKER, ""), (PLAIN, "--report /dev/null")] {
        assert_eq!(run(&fixture, host, flags, "$OUTSIDE/storm"), "done\n", "{host}");
        assert!(fixture.list("ws").is_empty());
    }
}

#[test]
fn shared_memory_is_the_runs_own_and_is_removed() {
    as_each_user(|fixture| {
        let hosts = fixture.outside("file=$(mktemp -p /dev/shm); echo secret >$file; printf $file");
        let script = format!(
            "own=$(mktemp -p /dev/shm); echo a >$own; grep -q a $own; id=$(ipcmk -S 1 | grep -o '[0-9]*$')
             if cat {hosts} || rm {hosts} || mv $own {hosts}; then exit 1; fi; echo $own $id"
        );
        let printed = run(fixture, CONTAINER, "", &script);
        let (own, id) = printed.trim().split_once(' ').unwrap();
        assert_eq!(
            fixture.outside(&format!("test ! -e {own}; ipcs -s -i {id} 2>/dev/null || true; cat {hosts}; rm {hosts}")),
            "secret\n"
        );
    });
}
