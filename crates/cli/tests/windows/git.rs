//! `--git` with the `git.exe` on `PATH`. The tests here confine nothing, so they also run under Wine: validating a
//! command brings the folders in step, and the stand-in is started directly. `enforced` repeats the work in the sandbox.

use std::fs;
use std::os::windows::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use hedgerow::Manager;
use hedgerow::policy::{Access, Entry, EntryPath};

use crate::{Fixture, assert_ends, lenient_manager};

/// Runs git with these words for a command in the workspace at that path.
pub type Inside = fn(&Fixture, &str, &str) -> Output;

fn said(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

impl Fixture {
    pub fn with_repository() -> Self {
        let fixture = Self::new();
        fixture.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[core]\nautocrlf = false\n");
        fixture.write("workspace/file", "first");
        ["init -b main", "add file", "commit -m first"].iter().for_each(|words| _ = fixture.git(words));
        fixture
    }

    fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// The user's own git.
    pub fn git(&self, words: &str) -> String {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(self.path("workspace")).env("HOME", self.path("home"));
        said(git.output().unwrap())
    }

    fn git_manager(&self, workspace: &str) -> Manager {
        let manager = lenient_manager(self, workspace);
        manager.with_permissions(hedgerow::Permissions { git: true, ..manager.permissions().clone() })
    }

    fn bring_in_step(&self, workspace: &str) -> hedgerow::Result<()> {
        self.git_manager(workspace).command("git").validate()
    }

    pub fn private(&self) -> PathBuf {
        self.bring_in_step("workspace").unwrap();
        self.git_manager("workspace").policy().unwrap().git[0].private().to_host().into_owned()
    }

    /// The first `git.exe` on the command's `PATH`.
    fn stand_in(&self, workspace: &str, words: &str) -> Output {
        let variables = self.git_manager(workspace).policy().unwrap().variables;
        let first = std::env::split_paths(&variables[std::ffi::OsStr::new("PATH")]).next().unwrap();
        let mut git = Command::new(first.join("git.exe"));
        git.args(words.split(' ')).current_dir(self.path(workspace)).env_clear().envs(variables);
        git.env("HOME", self.path("home")).output().unwrap()
    }
}

fn unconfined(fixture: &Fixture, workspace: &str, words: &str) -> Output {
    fixture.bring_in_step(workspace).unwrap();
    let real = || fixture.git("for-each-ref");
    let (before, output) = (real(), fixture.stand_in(workspace, words));
    assert_eq!(before, real(), "`git {words}` used the real folder");
    fixture.bring_in_step(workspace).unwrap();
    output
}

pub fn daily_work(run: Inside) {
    let fixture = Fixture::with_repository();
    let inside = |words| said(run(&fixture, "workspace", words));
    fixture.git("gc -q");
    fixture.write("workspace/.git/info/exclude", "ignored");
    ["workspace/a/new", "workspace/ignored"].iter().for_each(|name| fixture.write(name, "new"));
    ["switch -c topic/one", "-C a add ..", "commit -m second", "tag -a v1 -m one"]
        .into_iter()
        .for_each(|words| _ = inside(words));
    assert_eq!(fixture.git("log --format=%s%d -1"), "second (HEAD -> topic/one, tag: v1)");
    assert_eq!([fixture.git("ls-files"), fixture.git("status -s")], ["a/new\nfile", ""]);

    fixture.write("workspace/file", "stashed");
    ["stash", "switch main"].into_iter().for_each(|words| _ = inside(words));
    assert_eq!(fixture.git("show stash:file"), "stashed");
    fixture.git("commit --allow-empty -m outside");
    ["rebase main topic/one", "tag -d v1"].into_iter().for_each(|words| _ = inside(words));
    assert_eq!([fixture.git("log --format=%s"), fixture.git("tag")], ["second\noutside\nfirst", ""]);
    assert_ends(&run(&fixture, "workspace", "switch missing"), 128, "missing");

    ["init -q nested", "-C nested commit --allow-empty -m nested"].into_iter().for_each(|words| _ = inside(words));
    assert_eq!(fixture.git("-C nested log --format=%s"), "nested");
    fixture.git("fsck --strict");
}

pub fn work_in_a_linked_worktree(run: Inside) {
    let fixture = Fixture::with_repository();
    ["worktree add -b linked ../linked", "worktree add -b other ../other"]
        .into_iter()
        .for_each(|words| _ = fixture.git(words));
    fixture.write("linked/file", "linked");
    said(run(&fixture, "linked", "commit -am linked"));
    assert_eq!([fixture.git("show linked:file"), fixture.git("-C ../linked status -s")], ["linked", ""]);
    assert_ends(&run(&fixture, "linked", "switch other"), 128, "'other' is already");
    assert_eq!(fixture.git("log --format=%s%d"), "first (HEAD -> main, other)");
    fixture.git("fsck --strict");
}

#[test]
#[ignore = "needs git.exe"]
fn daily_work_arrives() {
    daily_work(unconfined);
}

#[test]
#[ignore = "needs git.exe"]
fn work_in_a_linked_worktree_arrives() {
    work_in_a_linked_worktree(unconfined);
}

#[test]
#[ignore = "needs git.exe"]
fn the_users_hooks_and_conditional_config_apply() {
    let fixture = Fixture::with_repository();
    fixture.write("home/more", "[user]\nname = Included\n");
    fixture.git(&format!("config --global includeIf.gitdir:{}/.path more", fixture.git("rev-parse --show-toplevel")));
    let commit = || unconfined(&fixture, "workspace", "commit --allow-empty -m second");
    said(commit());
    assert_eq!(fixture.git("log --format=%an"), "Included\nTest");

    // Without arguments it fails.
    fs::create_dir_all(fixture.path("workspace/.git/hooks")).unwrap();
    fs::copy(env!("CARGO_BIN_EXE_hedgerow-setup"), fixture.path("workspace/.git/hooks/pre-commit.exe")).unwrap();
    assert_ends(&commit(), 1, "USER_SID");
}

#[test]
#[ignore = "needs git.exe"]
fn a_commit_in_a_submodule_arrives_and_the_next_command_records_it() {
    let fixture = Fixture::with_repository();
    fixture.write("workspace/.gitmodules", "[submodule \"lib\"]\npath = lib\nurl = ./lib\n");
    fs::create_dir(fixture.path("workspace/.git/modules")).unwrap();
    let layout = ["init -q --separate-git-dir .git/modules/lib lib", "-C lib config core.worktree ../../../lib"];
    let history = ["-C lib commit --allow-empty -m first", "add .gitmodules lib", "commit -m lib"];
    layout.into_iter().chain(history).for_each(|words| _ = fixture.git(words));
    fixture.bring_in_step("workspace").unwrap();
    said(fixture.stand_in("workspace", "-C lib commit --allow-empty -m second"));
    assert_eq!(fixture.git("-C lib log --format=%s"), "first");
    said(unconfined(&fixture, "workspace", "commit -am bump"));
    assert_eq!(fixture.git(&format!("-C lib log --format=%s {}", fixture.git("rev-parse @:lib"))), "second\nfirst");
}

#[test]
#[ignore = "needs git.exe"]
fn the_users_own_hook_can_be_committed_with_windows_line_ends() {
    let fixture = Fixture::with_repository();
    fixture.write("workspace/hooks/pre-push", "one\r\ntwo\r\n");
    ["config core.hooksPath hooks", "config core.autocrlf true"].into_iter().for_each(|words| _ = fixture.git(words));
    ["add hooks", "commit -m hook"].into_iter().for_each(|words| _ = said(unconfined(&fixture, "workspace", words)));
    assert_eq!(fixture.git("show main:hooks/pre-push"), "one\ntwo");
}

#[test]
#[ignore = "needs git.exe"]
fn a_pack_arrives() {
    let fixture = Fixture::with_repository();
    let private = fixture.private();
    ["commit --allow-empty -m packed", "repack -dl"]
        .into_iter()
        .for_each(|words| _ = said(fixture.stand_in("workspace", words)));
    let packs = || fs::read_dir(private.join("objects/pack")).unwrap().count();
    assert_ne!(packs(), 0);
    fixture.bring_in_step("workspace").unwrap();
    assert_eq!((&*fixture.git("log --format=%s -1"), packs()), ("packed", 0));
    fixture.git("fsck --strict");
}

#[test]
#[ignore = "needs git.exe"]
fn hooks_are_copied_in_unless_hidden_and_nothing_planted_comes_out() {
    let fixture = Fixture::with_repository();
    ["kept", "removed", "hidden"]
        .into_iter()
        .for_each(|name| fixture.write(&format!("workspace/.git/hooks/{name}"), "user's"));
    let (private, config) = (fixture.private(), fixture.git("config --local -l"));
    fs::remove_file(fixture.path("workspace/.git/hooks/removed")).unwrap();
    for name in ["hooks/kept", "hooks/pre-commit", "info/attributes", "objects/info/alternates"] {
        fs::create_dir_all(private.join(name).parent().unwrap()).unwrap();
        fs::write(private.join(name), "planted").unwrap();
    }
    said(fixture.stand_in("workspace", "config core.fsmonitor planted"));
    let mut permissions = fixture.git_manager("workspace").permissions().clone();
    let hidden = EntryPath::Path(fixture.path("workspace/.git/hooks/hidden").to_str().unwrap().into());
    permissions.profile.add(Entry::new(hidden, Access::Deny));
    fixture.git_manager("workspace").with_permissions(permissions).command("git").validate().unwrap();

    assert_eq!(fixture.git("config --local -l"), config);
    for name in ["hooks/pre-commit", "info/attributes", "objects/info/alternates"] {
        assert!(!fixture.path("workspace/.git").join(name).exists(), "{name}");
    }
    assert_eq!(fs::read_dir(private.join("hooks")).unwrap().count(), 1);
    for folder in [private, fixture.path("workspace/.git")] {
        assert_eq!(fs::read_to_string(folder.join("hooks/kept")).unwrap(), "user's");
    }
}

#[test]
#[ignore = "needs git.exe"]
fn other_spellings_of_a_name_do_not_arrive() {
    let fixture = Fixture::with_repository();
    fixture.write("workspace/tools/hooks/pre-push", "user's");
    ["config core.hooksPath tools/hooks", "branch old", "pack-refs --all"]
        .into_iter()
        .for_each(|words| _ = fixture.git(words));
    let (private, first, blob) = (fixture.private(), fixture.git("rev-parse HEAD"), fixture.git("rev-parse :file"));
    ["commit --allow-empty -m second", "branch -f OLD"]
        .into_iter()
        .for_each(|words| _ = said(fixture.stand_in("workspace", words)));
    let names = ["plain", "nul", "con/a", "dot./a", "a:stream", "main.LOCK", r"..\..\config", ".. /.. /a"];
    let lines = names.map(|name| format!("{first} refs/heads/{name}\n")).concat();
    fs::write(private.join("packed-refs"), fs::read_to_string(private.join("packed-refs")).unwrap() + &lines).unwrap();
    let paths = [
        "plain",
        "tools/hooks/a",
        "TOOLS/Hooks/b",
        "tools/hooks./c",
        "tools/HOOKS~1/d",
        "GIT~2/e",
        "file:stream",
        "aux",
    ];
    let entries = paths.map(|path| format!(" --cacheinfo 100644,{blob},{path}")).concat();
    let packed = fs::read(private.join("packed-refs")).unwrap();
    fs::remove_file(private.join("packed-refs")).unwrap();
    said(fixture.stand_in("workspace", &format!("-c core.protectNTFS=false update-index --add{entries}")));
    fs::write(private.join("packed-refs"), packed).unwrap();
    fixture.bring_in_step("workspace").unwrap();

    let second = fixture.git("rev-parse main");
    let branches = fixture.git("branch --format=%(refname:short)");
    assert_eq!(branches, format!("hedgerow-{}\nmain\nold\nplain", &second[..12]));
    assert_eq!([fixture.git("rev-parse old"), fixture.git("ls-files")], [&*first, "file\nplain"]);
    assert!(!fixture.path("workspace/.git/refs/heads/main.lock").exists());
    fixture.git("fsck --strict");
}

#[test]
#[ignore = "needs git.exe"]
fn a_hard_link_is_not_read() {
    let fixture = Fixture::with_repository();
    let private = fixture.private();
    fixture.write("outside/secret", "content");
    fs::hard_link(fixture.path("outside/secret"), private.join("MERGE_MSG")).unwrap();
    assert!(fixture.bring_in_step("workspace").unwrap_err().to_string().contains("is a hard link"));
    assert!(!fixture.path("workspace/.git/MERGE_MSG").exists());
    fs::remove_file(fixture.path("outside/secret")).unwrap();
    fixture.bring_in_step("workspace").unwrap();
    assert!(fixture.path("workspace/.git/MERGE_MSG").exists());
}

#[test]
#[ignore = "needs git.exe"]
fn nothing_is_carried_over_while_a_command_runs() {
    let fixture = Fixture::with_repository();
    let running = fs::File::open(fixture.private().ancestors().nth(2).unwrap().join("users")).unwrap();
    running.lock_shared().unwrap();
    said(unconfined(&fixture, "workspace", "tag made"));
    assert_eq!(fixture.git("tag"), "");
    drop(running);
    fixture.bring_in_step("workspace").unwrap();
    assert_eq!(fixture.git("tag"), "made");
}

#[test]
#[ignore = "needs git.exe"]
fn a_file_that_is_held_open_delays_a_commit_and_does_not_lose_it() {
    let fixture = Fixture::with_repository();
    fixture.bring_in_step("workspace").unwrap();
    said(fixture.stand_in("workspace", "commit --allow-empty -m second"));
    let only_reading = 1;
    let held =
        fs::File::options().read(true).share_mode(only_reading).open(fixture.path("workspace/.git/refs/heads/main"));
    assert!(held.is_ok() && fixture.bring_in_step("workspace").is_err());
    drop(held);
    fixture.bring_in_step("workspace").unwrap();
    assert_eq!(fixture.git("log --format=%s"), "second\nfirst");
}
