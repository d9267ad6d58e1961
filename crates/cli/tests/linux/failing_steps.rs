//! Fails each set-up step in turn, with strace's fault injection, so that the product needs no switch for it.

use crate::fixture::{Fixture, as_each_user, text};

/// Every call that builds the boundary. If any one fails, the command must not start.
#[rustfmt::skip]
const CALLS: [&str; 20] = [
    "clone", "unshare", "socketpair", "signalfd4", "setsid", "setpgid", "prctl", "capset", "seccomp", "close_range",
    "landlock_add_rule", "landlock_restrict_self", "open_tree", "move_mount", "mount_setattr", "fsopen", "fsconfig", "fsmount",
    "mkdirat", "chdir",
];
/// Calls that are made hundreds of times are failed at these turns only.
const SAMPLED_AFTER: usize = 24;

/// `None` if no process makes the call that often.
fn run_failing(fixture: &Fixture, call: &str, turn: usize) -> Option<std::process::Output> {
    let mut strace = fixture.command("strace");
    strace.args(["-f", "--seccomp-bpf", "-o", "../outside/trace", "-e", &format!("trace={call}")]);
    strace.args([
        "-e",
        &format!("inject={call}:error=EIO:when={turn}"),
        "hedgerow",
        "run",
        "--deny",
        "a/b",
        "--",
        "/bin/echo",
        "started",
    ]);
    let output = strace.output().unwrap();
    // Two calls build nothing: one counts the threads, and one asks whether a container forbids namespaces.
    let is_question = |line: &str| line.contains("unshare(CLONE_VM") || line.contains("flags=CLONE_FS|CLONE_NEWUSER");
    let is_step = |line: &str| line.contains("INJECTED") && !is_question(line);
    let trace = fixture.read("outside/trace");
    trace
        .lines()
        .any(is_step)
        .then_some(output)
        .or_else(|| trace.contains("INJECTED").then(|| run_failing(fixture, call, turn + 1))?)
}

#[test]
fn the_command_does_not_start_when_any_step_fails() {
    as_each_user(|fixture| {
        fixture.outside("mkdir a; echo secret >~/.netrc");
        assert_eq!(fixture.inside(&[], "echo started"), "started\n");
        for call in CALLS {
            let turns = (1..SAMPLED_AFTER).chain((SAMPLED_AFTER..).step_by(17));
            let outputs: Vec<_> = turns.map_while(|turn| run_failing(fixture, call, turn)).collect();
            assert!(!outputs.is_empty(), "{call} is never called");
            for output in outputs {
                assert_eq!(
                    (output.status.code(), text(&output.stdout)),
                    (Some(125), String::new()),
                    "{call}: {output:?}"
                );
                let message = text(&output.stderr);
                assert!(
                    ["cannot ", "(os error 5)", "remedy: "].iter().all(|part| message.contains(part)),
                    "{call}: {message}"
                );
            }
            assert_eq!(fixture.list("ws"), ["a"], "{call}");
        }
    });
}

#[test]
fn a_missing_guarantee_stops_the_run_until_it_is_accepted() {
    let fixture = Fixture::new();
    // With neither Landlock nor a way to intercept calls, nothing can keep the host's sockets out of reach.
    let host =
        "strace -f -o /dev/null -e inject=landlock_create_ruleset:error=ENOSYS -e inject=seccomp:error=EBUSY:when=2";
    let refusal = fixture.outside(&format!("{host} hedgerow run -- echo started 2>&1 || echo $?"));
    assert!(refusal.contains("--accept-missing host-sockets-blocked") && refusal.ends_with("125\n"), "{refusal}");
    let line = format!(
        "{host} hedgerow run --accept-missing host-sockets-blocked -- sh -c 'touch $OUTSIDE/f || echo stopped'"
    );
    assert_eq!(fixture.outside(&line), "stopped\n");
}
