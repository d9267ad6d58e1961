//! A session builds each sandbox ahead. Whatever changes meanwhile, the next command gets what a new one would.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::time::Duration;

use hedgerow::policy::{Access, Entry, EntryPath};
use hedgerow::{Profile, Session};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::fixture::{Fixture, eventually, text};
use crate::library::manager;
use crate::servers::{printed, shell};

/// A session whose next sandbox has had time to be built. If it has not, the test only shows less.
fn ready_session(fixture: &Fixture) -> Session {
    fixture.outside("mkdir -p a/b; echo secret >a/b/key");
    let mut profile = Profile::workspace();
    profile.add(Entry::new(EntryPath::Path("a/b/key".into()), Access::Deny));
    let mut session = Session::new(manager(fixture, profile));
    for _ in 0..3 {
        assert_eq!(printed(&mut session, "echo ready"), "ready\n");
        std::thread::sleep(Duration::from_millis(60));
    }
    session
}

#[test]
fn a_change_between_commands_is_never_missed() {
    let cases = [
        ("echo secret >~/.git-credentials", "cat ~/.git-credentials", ""),
        ("echo secret >~/new; mv ~/new ~/.netrc", "cat ~/.netrc", ""),
        ("mv ~/.netrc ~/.old; echo secret >~/.netrc", "cat ~/.netrc", ""),
        ("echo plain >~/notes", "cat ~/notes", "plain\n"),
        ("mv a/b/key old; echo secret >a/b/key", "cat a/b/key", ""),
        ("mv a/b c; mkdir a/b; mv c/key a/b", "mv a/b d && echo moved", ""),
        ("mv ~/docs ~/.ssh/old", "cat ~/.ssh/old/f", ""),
        ("mv src .git/src", "touch .git/src/f && echo written", ""),
        ("mv .git .old; mkdir .git", "touch .git/f && echo written", ""),
        ("mkdir .claude; touch .claude/mine", "ls .claude; touch .claude/f && echo written", "mine\n"),
        ("cd ..; mv ws old; cp -a old ws; echo new >ws/f", "cat f; touch ../old/f && echo written", "new\n"),
        ("rm -r ~/.cache/hedgerow/*/tmp", "echo kept >${TMPDIR:-/tmp}/f && echo written", "written\n"),
    ];
    for (change, line, expected) in cases {
        let fixture = Fixture::new();
        fixture.outside("mkdir .git src ~/.ssh ~/docs; echo secret | tee ~/docs/f >~/.netrc");
        let mut session = ready_session(&fixture);
        fixture.outside(change);
        assert_eq!(printed(&mut session, &format!("echo started; {line}")), format!("started\n{expected}"), "{change}");
    }
}

#[test]
fn a_waiting_sandbox_leaves_the_workspace_alone_and_takes_any_stream() {
    let fixture = Fixture::new();
    fixture.outside("echo given >$OUTSIDE/input");
    let mut session = ready_session(&fixture);
    assert_eq!(fixture.list("ws"), ["a"]);
    let output = shell(&mut session, "echo out >/dev/stdout; echo err >/dev/stderr; chmod 666 /proc/self/fd/0");
    assert!(text(&output.stdout) == "out\n" && text(&output.stderr).starts_with("err\nchmod: "), "{output:?}");
    assert!(output.outcome.denials.iter().all(|denial| denial.target == "/dev/null"), "{output:?}");

    let input = std::fs::File::open(fixture.path("outside/input")).unwrap();
    let mut command = session.command("bash").unwrap();
    let output = command.args(["-c", "cat /dev/stdin; chmod 600 /dev/stdin"]).stdin(input).output().unwrap();
    assert_eq!((text(&output.stdout).as_str(), output.outcome.success()), ("given\n", false));
    assert_eq!(session.command("no-such-program").unwrap().output().unwrap_err().exit_code(), 127);
}

#[test]
fn a_sandbox_that_turns_out_not_to_fit_leaves_nothing_behind() {
    let fixture = Fixture::new();
    let mut session = ready_session(&fixture);
    // The policy is the same, and the filter is not.
    let outcome = session.command("true").unwrap().watch_denials(false).output().unwrap().outcome;
    assert!(outcome.success());
    assert_eq!(fixture.list("ws"), ["a"]);
}

#[test]
fn a_missing_path_is_not_reserved_ahead() {
    let fixture = Fixture::new();
    let mut session = ready_session(&fixture);
    fixture.outside("rm -r a");
    for _ in 0..5 {
        assert_eq!(printed(&mut session, "echo started; echo planted >a/b/key && echo written"), "started\n");
        assert!(fixture.list("ws").is_empty());
    }
}

/// Runs `test` as the only one in its process, whose state it may then change.
pub fn alone(name: &str, test: impl Fn()) {
    if std::env::var_os("IS_ALONE").is_some() {
        return test();
    }
    let mut this = std::process::Command::new(std::env::current_exe().unwrap());
    let output = this.args(["--exact", name]).env("IS_ALONE", "1").output().unwrap();
    assert!(text(&output.stdout).contains(" 1 passed"), "{}", text(&output.stdout));
}

#[test]
fn a_command_inherits_what_its_owner_has_now() {
    alone("standby::a_command_inherits_what_its_owner_has_now", || {
        let fixture = Fixture::new();
        let mut session = ready_session(&fixture);
        rustix::process::umask(0o027.into());
        assert_eq!(printed(&mut session, "umask"), "0027\n");
        setrlimit(Resource::Nofile, Rlimit { current: Some(777), maximum: Some(777) }).unwrap();
        assert_eq!(printed(&mut session, "ulimit -n"), "777\n");
    });
}

#[test]
fn only_a_command_that_names_a_pipe_gets_or_holds_it() {
    alone("standby::only_a_command_that_names_a_pipe_gets_or_holds_it", || {
        let inheritable_pipe = || {
            let (reader, writer) = std::io::pipe().unwrap();
            fcntl_setfd(&writer, FdFlags::empty()).unwrap();
            (reader, writer)
        };
        let (fixture, early) = (Fixture::new(), inheritable_pipe());
        let mut session = ready_session(&fixture);
        assert!(shell(&mut session, "sleep 600 &").outcome.left_running);
        let late = inheritable_pipe();
        shell(&mut session, &format!("echo named >/dev/fd/{}", late.1.as_raw_fd()));
        for ((mut reader, writer), expected) in [(late, "named\n"), (early, "")] {
            drop(writer);
            rustix::io::ioctl_fionbio(&reader, true).unwrap();
            let mut read = String::new();
            eventually("the pipe ends", || reader.read_to_string(&mut read).is_ok());
            assert_eq!(read, expected);
        }
    });
}
