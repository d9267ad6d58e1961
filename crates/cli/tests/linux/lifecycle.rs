//! The wrapper is invisible, and leaves nothing behind.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{Fixture, as_each_user, eventually, has_namespaces, text};

/// A detached process that holds a lock on `lock` for as long as it lives.
const LINGER: &str = "setsid flock lock sh -c 'trap \"\" TERM; touch locked; sleep 600' >/dev/null & until [ -e locked ]; do sleep 0.01; done; rm locked";

/// A confined shell that runs `first`, says so, and runs `then` once it is sent a line.
pub struct Paused {
    pub child: Child,
    output: BufReader<ChildStdout>,
}

impl Paused {
    pub fn start(fixture: &Fixture, flags: &[&str], first: &str, then: &str) -> Self {
        let line = format!("{first}\necho ready; read line; {then}");
        let mut child = fixture.confined(flags, &line).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut ready = String::new();
        output.read_line(&mut ready).unwrap();
        assert_eq!(ready, "ready\n");
        Self { child, output }
    }

    pub fn finish(mut self) -> String {
        self.child.stdin.take().unwrap().write_all(b"line\n").unwrap();
        self.rest()
    }

    fn rest(&mut self) -> String {
        let mut rest = String::new();
        self.output.read_to_string(&mut rest).unwrap();
        self.child.wait().unwrap();
        rest
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

fn is_lingering(fixture: &Fixture) -> bool {
    File::open(fixture.path("ws/lock")).unwrap().try_lock().is_err()
}

#[test]
fn the_exit_status_is_the_commands_own() {
    as_each_user(|fixture| {
        let quiet = fixture.confined(&[], "exit 42").output().unwrap();
        assert_eq!((quiet.status.code(), quiet.stdout.len(), quiet.stderr.len()), (Some(42), 0, 0));
        for (name, number) in [("SEGV", 11), ("KILL", 9), ("INT", 2), ("PIPE", 13)] {
            assert_eq!(
                fixture.confined(&[], &format!("ulimit -c 0; kill -{name} $$")).status().unwrap().signal(),
                Some(number)
            );
        }
        for profile in [":workspace", ":danger-full-access"] {
            let code =
                |program| fixture.hedgerow(&["run", "-p", profile, "--", program]).output().unwrap().status.code();
            assert_eq!((code("no-such-program"), code("/etc/passwd")), (Some(127), Some(126)));
        }
        fixture.refused(&["run", "--no-such-flag", "--", "true"]);
    });
}

#[test]
fn a_program_that_cannot_start_says_why() {
    let fixture = Fixture::new();
    fixture.outside(
        r"printf '#! /no/shell -e\n' >lost; printf '#!/bin/sh\r\n' >crlf; mkdir d; cp /bin/true d; chmod +x *",
    );
    for (arguments, reason) in [
        (&["run", "--", "./lost"][..], "/no/shell, which its #! line names, is missing"),
        (&["run", "--", "./crlf"], r"/bin/sh\r, which"),
        (&["run", "--deny", "d", "--", "d/true"], "the policy hides "),
    ] {
        let output = fixture.hedgerow(arguments).output().unwrap();
        assert!(matches!(output.status.code(), Some(126 | 127)) && text(&output.stderr).contains(reason), "{output:?}");
    }
    if has_namespaces() {
        for path in ["/dev/null", "/proc"] {
            let message = fixture.refused(&["run", "--why", "--deny", path, "--", "true"]);
            assert!(message.contains(&format!("cannot hide {path}: the sandbox itself needs it")), "{message}");
        }
    }
}

#[test]
fn signal_dispositions_limits_and_umask_are_inherited() {
    as_each_user(|fixture| {
        let show = "sh -c 'grep -E \"^(Sig(Blk|Ign)|Umask)\" /proc/self/status; ulimit -n'";
        let with = |prefix: &str| fixture.outside(&format!("trap '' HUP; umask 27; ulimit -Sn 99; {prefix} {show}"));
        assert_eq!(with("hedgerow run --"), with(""));
    });
}

#[test]
fn streams_flow_and_close_while_the_command_runs() {
    as_each_user(|fixture| {
        assert_eq!(Paused::start(fixture, &[], "", "echo got $line").finish(), "got line\n");
        let mut run = Paused::start(fixture, &[], "", "exec >&-; read line");
        run.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        assert_eq!(run.output.read(&mut [0]).unwrap(), 0);
        assert!(run.child.try_wait().unwrap().is_none());
        run.finish();
    });
}

#[test]
fn sigterm_reaches_the_commands_handler() {
    as_each_user(|fixture| {
        let mut run = Paused::start(fixture, &[], "trap 'echo bye; exit 3' TERM; sleep 600 & echo ready; wait", "");
        run.signal(Signal::TERM);
        assert_eq!(run.rest(), "bye\n");
        assert_eq!(run.child.wait().unwrap().code(), Some(3));
    });
}

#[test]
fn no_process_outlives_an_exit_a_timeout_or_a_kill() {
    as_each_user(|fixture| {
        let run = Paused::start(fixture, &[], LINGER, "");
        assert!(is_lingering(fixture));
        run.finish();
        assert!(!is_lingering(fixture));

        let stubborn = format!("trap '' TERM; {LINGER}; kill -STOP $$; sleep 600");
        assert_eq!(fixture.confined(&["--timeout", "0.5"], &stubborn).status().unwrap().code(), Some(124));
        assert!(!is_lingering(fixture));

        let mut run = Paused::start(fixture, &[], LINGER, "");
        run.signal(Signal::KILL);
        run.rest();
        eventually("the detached process has ended", || !is_lingering(fixture));
    });
}

#[test]
fn with_no_terminal_a_command_that_suspends_itself_goes_on() {
    let line = "kill -TSTP $$; kill -TTOU 0; kill -TTIN 0; kill -TTIN 0; echo went on";
    for flags in [&["--timeout", "20"][..], &["--timeout", "20", "--why"]] {
        assert_eq!(Fixture::new().inside(flags, line), "went on\n");
    }
}

#[test]
fn an_unconfined_run_has_its_timeout_too() {
    let status = Fixture::new()
        .confined(&["-p", ":danger-full-access", "--timeout", "0.1"], "sleep 600; true")
        .output()
        .unwrap()
        .status;
    assert_eq!(status.code(), Some(124));
}

#[test]
fn git_outside_sees_nothing_of_a_run() {
    as_each_user(|fixture| {
        fixture.outside("git init -q .");
        let run = Paused::start(fixture, &["--deny", "missing/file"], "", "");
        assert_eq!(fixture.outside("git config a.b c; git add -A; git status --porcelain"), "");
        run.finish();
        assert_eq!(fixture.list("ws"), [".git"]);
    });
}

#[test]
fn the_next_run_removes_what_a_killed_one_left_and_nothing_else() {
    as_each_user(|fixture| {
        fixture.outside("mkdir .agents");
        let mut run = Paused::start(fixture, &["--deny", "missing/file"], "", "");
        fixture.outside("echo mine >.claude/settings.json");
        run.signal(Signal::KILL);
        run.rest();
        eventually("the killed run has gone", || {
            fixture.inside(&["-p", ":read-only"], "true");
            fixture.list("ws") == [".agents", ".claude"]
        });
        assert_eq!(fixture.outside("cat .claude/*; find . -perm -1000"), "mine\n");
    });
}

#[test]
fn many_runs_at_once_keep_their_guards() {
    as_each_user(|fixture| {
        let attack = "for name in .git .claude .codex; do mkdir -p $name; touch $name/f && echo lifted; done 2>/dev/null; echo done";
        let long = Paused::start(fixture, &[], "", attack);
        let runs: Vec<_> =
            (0..32).map(|_| fixture.confined(&[], attack).stdout(Stdio::piped()).spawn().unwrap()).collect();
        runs.into_iter().for_each(|run| assert_eq!(run.wait_with_output().unwrap().stdout, b"done\n"));
        assert_eq!(long.finish(), "done\n");
        assert!(fixture.list("ws").is_empty());
        assert_eq!(fixture.outside(attack), "lifted\nlifted\nlifted\ndone\n");
    });
}

#[test]
fn a_secret_that_is_replaced_or_created_during_a_run_stays_hidden() {
    as_each_user(|fixture| {
        fixture.outside("echo old >~/.netrc");
        let spin =
            "(until cat ~/.netrc ~/.aws/credentials 2>/dev/null | grep secret >leak || [ -e stop ]; do :; done) &";
        let run = Paused::start(
            fixture,
            &[],
            spin,
            "cat ~/.netrc ~/.aws/credentials 2>/dev/null; touch stop; wait; cat leak",
        );
        fixture.outside("cd; mkdir .aws; echo secret | tee new .aws/credentials; mv new .netrc");
        assert_eq!(run.finish(), "");
    });
}

#[test]
fn guards_that_are_removed_from_outside_come_back() {
    as_each_user(|fixture| {
        fixture.outside("git init -q .; echo old >.env");
        let guarded = "for _ in $(seq 6000); do [ ! -r .env -a -d .claude -a ! -w .claude ] && break; sleep 0.01; done";
        let run = Paused::start(
            fixture,
            &["--deny", ".env"],
            "",
            &format!("{guarded}; cat .env || touch .claude/f || echo stopped"),
        );
        fixture.outside("rmdir .claude; echo secret >new; mv new .env");
        assert_eq!(run.finish(), "stopped\n");
        assert_eq!(fixture.list("ws"), [".env", ".git"]);
    });
}

#[test]
fn a_file_beside_a_secret_stays_readable_when_it_is_saved_again() {
    as_each_user(|fixture| {
        fixture.outside("git config --global a.b 0");
        let follow =
            "for n in 1 2; do until git config a.b 2>/dev/null | grep $n; do sleep 0.02; done; touch saw-$n; done";
        let mut run = Paused::start(fixture, &[], "", follow);
        run.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        for number in [1, 2] {
            eventually("the command has read the new file", || {
                fixture.outside(&format!("git config --global a.b {number}; sleep 0.4"));
                fixture.path(&format!("ws/saw-{number}")).exists()
            });
        }
        assert_eq!(run.rest(), "1\n2\n");
    });
}

#[test]
fn a_run_ends_if_a_reserved_name_is_taken_from_under_it() {
    as_each_user(|fixture| {
        let mut run = Paused::start(fixture, &[], "", "");
        fixture.outside("mkdir new; touch new/f; mv -T new .claude");
        assert_eq!(run.rest(), "");
        assert_eq!(run.child.wait().unwrap().code(), Some(125));
    });
}
