//! What only a real Windows can show, beyond the probes of `hedgerow doctor`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::{Fixture, UNCONFINED, UNELEVATED, assert_ends, git};

fn make_junction(link: &Path, target: &Path) {
    let mut command = Command::new("cmd");
    assert!(command.args(["/d", "/c", "mklink", "/j"]).args([link, target]).output().unwrap().status.success());
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn both_levels_write_inside_and_nowhere_else() {
    for level in [&[][..], UNELEVATED] {
        let fixture = Fixture::new();
        make_junction(&fixture.path("workspace/link"), &fixture.path("outside"));
        let script = r"mkdir inside & mkdir ..\outside\a & mkdir link\b & mkdir .git\c & mkdir .claude\d & exit 7";
        let made = || {
            ["workspace/inside", "outside/a", "outside/b", "workspace/.git/c", "workspace/.claude"]
                .map(|name| fixture.path(name).exists())
        };
        assert_ends(&fixture.run(level, script), 7, "");
        assert_eq!(made(), [true, false, false, false, false]);
        assert_ends(&fixture.run(UNCONFINED, script), 7, "");
        assert_eq!(made(), [true; 5]);
    }
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn a_denied_file_is_readable_again_when_the_rule_is_gone() {
    let fixture = Fixture::new();
    fs::write(fixture.path("workspace/secret"), "content").unwrap();
    let read = |flags| String::from_utf8(fixture.run(flags, "echo ran& type secret").stdout).unwrap();
    assert_eq!([read(&["--deny", "secret"]), read(&[])], ["ran\r\n", "ran\r\ncontent"]);
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn git_trusts_a_repository_from_both_sides() {
    let fixture = Fixture::new();
    fs::create_dir_all(fixture.path("workspace/a/b")).unwrap();
    assert_ends(&fixture.run(&[], "git init -q a/b/made && git -C a/b/made status"), 0, "");
    assert_ends(&fixture.run(UNCONFINED, "git -C a/b/made status"), 0, "");
    assert_ends(&fixture.run(&[], "git -C a/b/made status"), 0, "");
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn a_timeout_ends_the_command() {
    assert_ends(&Fixture::new().run(&["--timeout", "1"], "for /l %i in (0,0,1) do @rem"), 124, "");
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn each_limit_ends_the_command_and_is_named() {
    let generous = ["--max-memory", "4G", "--max-processes", "20", "--max-cpu", "60"];
    let (allocate, nest) =
        ("powershell -NoProfile -Command $a = [byte[]]::new(1GB)", "cmd /c cmd /c cmd /c cmd /c exit");
    for script in [allocate, nest] {
        assert_ends(&Fixture::new().run(&generous, script), 0, "");
    }
    for (flags, script, name) in [
        (["--max-memory", "500M"], allocate, "memory"),
        (["--max-processes", "2"], nest, "processes"),
        (["--max-cpu", "1"], "for /l %i in (0,0,1) do @rem", "cpu"),
    ] {
        let output = Fixture::new().run(&flags, script);
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("{name} limit")), "{output:?}");
    }
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn powershell_in_constrained_language_mode_runs_the_line_as_written() {
    let line =
        "powershell -NoProfile -Command $ExecutionContext.SessionState.LanguageMode = 'ConstrainedLanguage'; 1 + 1";
    let output = Fixture::new().run(&[], line);
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"2\r\n"[..], &b""[..]));
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn a_session_keeps_what_a_command_leaves_until_it_is_stopped() {
    let fixture = Fixture::new();
    let manager = hedgerow::Manager::new(fixture.path("workspace"), hedgerow::Permissions::default()).unwrap();
    let mut session = hedgerow::Session::new(manager.with_helper(env!("CARGO_BIN_EXE_hedgerow")));
    let mut command = session.command("cmd").unwrap();
    let output = command
        .args(["/d", "/c", "start /b powershell -NoProfile -Command Start-Sleep 600& echo launched"])
        .output()
        .unwrap();
    assert!(output.outcome.left_running && output.stdout.starts_with(b"launched"), "{output:?}");
    let [live] = &session.live_commands()[..] else { panic!("{:?}", session.live_commands()) };
    assert!(live.has_ended && session.stop(live.id) && session.live_commands().is_empty());
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn the_library_gives_a_command_a_terminal() {
    let fixture = Fixture::new();
    let manager = hedgerow::Manager::new(fixture.path("workspace"), hedgerow::Permissions::default()).unwrap();
    let mut command = manager.with_helper(env!("CARGO_BIN_EXE_hedgerow")).command("cmd");
    let size = hedgerow::TerminalSize { rows: 31, columns: 97 };
    let (child, terminal) = command.args(["/d", "/c", "mode con"]).spawn_in_terminal(size).unwrap();
    let screen = std::io::read_to_string(&terminal).unwrap();
    assert!(child.wait().unwrap().success() && screen.contains("97"), "{screen:?}");
}

fn git_in_the_sandbox(fixture: &Fixture, workspace: &str, words: &str) -> std::process::Output {
    let workspace = fixture.path(workspace);
    let workspace = workspace.to_str().unwrap();
    let start = ["run", "--git", "--workspace", workspace, "--cwd", workspace, "--", "git"];
    fixture.hedgerow(&Vec::from_iter(start.into_iter().chain(words.split(' '))))
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn git_work_arrives_and_the_real_folder_stays_protected() {
    git::daily_work(git_in_the_sandbox);
    git::work_in_a_linked_worktree(git_in_the_sandbox);
    for level in [&[][..], UNELEVATED] {
        let fixture = Fixture::with_repository();
        let script = r"git tag made & mkdir .git\planted & exit 7";
        assert_ends(&fixture.run(&[level, &["--git"]].concat(), script), 7, "");
        assert!(fixture.git("tag") == "made" && !fixture.path("workspace/.git/planted").exists());
        assert_ends(&fixture.run(UNCONFINED, script), 7, "");
        assert!(fixture.path("workspace/.git/planted").exists());
    }
}

#[test]
#[ignore = "needs Windows, after `hedgerow setup`"]
fn a_junction_in_place_of_the_private_git_folder_is_not_followed() {
    let fixture = Fixture::with_repository();
    let private = fixture.private();
    fs::write(fixture.path("outside/kept"), "").unwrap();
    fs::remove_dir_all(&private).unwrap();
    make_junction(&private, &fixture.path("outside"));
    assert_ends(&git_in_the_sandbox(&fixture, "workspace", "tag made"), 0, "");
    assert!(fixture.git("tag") == "made" && fixture.path("outside/kept").exists());
    assert_eq!(fs::read_dir(fixture.path("outside")).unwrap().count(), 1);
}
