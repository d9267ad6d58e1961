//! Wine accepts tokens and permissions and enforces neither. That makes it a host on which nothing may run.

use std::os::windows::io::AsHandle;
use std::process::Command;

use hedgerow::policy::{AbsPath, Limits};
use hedgerow::{Guarantee, Permissions, Profile, TerminalSize};
use hedgerow_windows::Level;
use hedgerow_windows::acl::Sid;
use hedgerow_windows::launch::{Canary, Connection, Request, Streams};
use hedgerow_windows::text::wide;

use crate::{Fixture, UNCONFINED, UNELEVATED, assert_ends, lenient_manager};

#[test]
#[ignore = "needs Wine"]
fn no_level_runs_a_command_whatever_is_accepted() {
    let fixture = Fixture::new();
    let everything: Vec<_> =
        Guarantee::ALL.iter().flat_map(|guarantee| ["--accept-missing", guarantee.name()]).collect();
    for (flags, message) in [
        (vec![], "hedgerow setup"),
        (vec!["--windows-level", "off"], "`off`"),
        (vec!["--windows-level", "unelevated"], "--accept-missing"),
        ([&["--windows-level", "unelevated"], &everything[..]].concat(), "does not keep access control lists"),
    ] {
        assert_ends(&fixture.run(&flags, "mkdir ran"), 125, message);
        assert_eq!(std::fs::read_dir(fixture.path("workspace")).unwrap().count(), 1);
    }
    assert_ends(&fixture.run(UNCONFINED, "mkdir ran"), 0, "");
    assert!(fixture.path("workspace/ran").exists());
    assert_ends(&fixture.hedgerow(&[&["run"], UNELEVATED, &["--", "no-such-program"]].concat()), 127, "not found");
}

#[test]
#[ignore = "needs Wine"]
fn the_library_hears_the_refusal_from_its_helper() {
    let fixture = Fixture::new();
    let (manager, size) = (lenient_manager(&fixture, "workspace"), TerminalSize { rows: 24, columns: 80 });
    let mut command = manager.command("cmd");
    command.args(["/c", "mkdir ran"]);
    for error in [command.spawn_in_terminal(size).unwrap_err(), command.output().unwrap_err()] {
        assert!(error.to_string().contains("does not keep access control lists"), "{error}");
    }
    let unconfined = manager.with_permissions(Profile::Disabled).command("cmd").spawn_in_terminal(size);
    assert!(unconfined.unwrap_err().to_string().contains("only a sandbox has one"));
    assert!(!fixture.path("workspace/ran").exists());
}

#[test]
#[ignore = "needs Wine"]
fn a_command_is_validated_and_then_wrapped_once() {
    let fixture = Fixture::new();
    let manager = lenient_manager(&fixture, "workspace");
    assert_eq!(manager.command("no-such-program").validate().unwrap_err().exit_code(), 127);
    let before_setup = manager.with_permissions(Permissions::default()).command("cmd").validate();
    assert!(before_setup.unwrap_err().to_string().contains("hedgerow setup"));

    let mut command = manager.command("cmd");
    command.args(["/c", "mkdir ran"]).validate().unwrap();
    let wrapped = command.wrap().unwrap();
    let (wrapper, arguments) = wrapped.argv.split_first().unwrap();
    assert!(arguments.ends_with(&["--", "cmd", "/c", "mkdir ran"].map(Into::into)));
    assert!(manager.command(wrapper).args(arguments).wrap().unwrap_err().to_string().contains("wrapped already"));
    let output = Command::new(wrapper).args(arguments).envs(wrapped.variables).output().unwrap();
    assert_ends(&output, 125, "does not keep access control lists");
}

#[test]
#[ignore = "needs Wine"]
fn the_runner_refuses_a_token_or_limits_that_are_not_kept() {
    assert_eq!(refusal_of_runner(Limits::default()).step, "restrict the token");
    for limits in [r#"{"memory": "1G"}"#, r#"{"processes": 9}"#, r#"{"cpu_seconds": 9}"#] {
        let refusal = refusal_of_runner(serde_json::from_str(limits).unwrap());
        assert!(refusal.step == "set the limits" && refusal.cause.contains("does not keep"), "{refusal}");
    }
}

fn refusal_of_runner(limits: Limits) -> hedgerow_windows::Error {
    let lock = tempfile::NamedTempFile::new().unwrap();
    let runner = Connection::open(env!("CARGO_BIN_EXE_hedgerow-runner").as_ref(), None, lock.path()).unwrap();
    let stream = tempfile::tempfile().unwrap();
    let outside = AbsPath::from_host(&std::env::temp_dir()).unwrap();
    let request = Request {
        level: Level::Unelevated,
        restricting: vec![Sid::EVERYONE],
        canary: Canary { outside, probes: Vec::new(), closed_port: None, may_lack_network_block: true },
        executable: wide(r"C:\windows\system32\cmd.exe"),
        command_line: wide("cmd /c exit"),
        folder: wide(r"C:\"),
        environment: vec![0, 0],
        desktop: runner.desktop.name.clone(),
        streams: Streams::Handles([(); 3].map(|()| runner.process.give(stream.as_handle()).unwrap())),
        limits,
        may_linger: false,
    };
    runner.run(request, None, || None, &drop).unwrap_err()
}

#[test]
#[ignore = "needs Wine"]
fn no_executable_asks_for_an_administrator() {
    let level = br#"requestedExecutionLevel level="asInvoker""#;
    for path in [env!("CARGO_BIN_EXE_hedgerow-setup"), env!("CARGO_BIN_EXE_hedgerow-runner")] {
        assert!(std::fs::read(path).unwrap().windows(level.len()).any(|bytes| bytes == level), "{path}");
    }
}

#[test]
#[ignore = "needs Wine"]
fn doctor_fails_and_its_probes_work_unconfined() {
    let output = Fixture::new().hedgerow(&["doctor", "--json"]);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && report["ok"] == false);
    for finding in report["guarantees"].as_array().unwrap() {
        assert_eq!(finding["status"], "unavailable");
        // Wine has no Unix sockets.
        for probe in finding["probes"].as_array().unwrap().iter().filter(|_| finding["name"] != "host-sockets-blocked")
        {
            assert_eq!(probe["unconfined"], "succeeded", "{probe}");
        }
    }
}

#[test]
#[ignore = "needs Wine"]
fn setup_fails_through_its_pipe_and_refuses_bad_arguments() {
    // Wine has no local groups.
    assert_ends(&Fixture::new().hedgerow(&["setup"]), 125, "the sandbox group");
    for arguments in [&["install"][..], &["install", r"..\x"], &["purge", "S-1-5-18"]] {
        assert_ends(
            &Command::new(env!("CARGO_BIN_EXE_hedgerow-setup")).args(arguments).output().unwrap(),
            125,
            "USER_SID",
        );
    }
}
