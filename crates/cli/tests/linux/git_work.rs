//! `--git`: everyday work, as the user's own git then sees it.

use std::io::Write;
use std::process::{Child, Stdio};

use crate::fixture::{Fixture, as_each_user, eventually, text};

pub const GIT: &[&str] = &["--git"];
const COMMIT: &str = "c() { echo $1 >$1; git add $1; git commit -qm $1; }; ";

pub fn repository(fixture: &Fixture) {
    outside(fixture, "git init -qb main; c first");
}

#[track_caller]
fn outside(fixture: &Fixture, line: &str) -> String {
    fixture.outside(&format!("{COMMIT}{line}"))
}

/// Runs a line with `--git`, of which Hedgerow must have nothing to say.
#[track_caller]
fn inside(fixture: &Fixture, line: &str) -> String {
    let output = fixture.confined(GIT, &format!("set -e; {COMMIT}{line}")).output().unwrap();
    assert!(output.status.success() && !text(&output.stderr).contains("hedgerow:"), "{line}: {output:?}");
    text(&output.stdout)
}

/// Both sides must describe the repository alike, and it must be sound.
#[track_caller]
fn assert_in_step(fixture: &Fixture) {
    let describe = "git for-each-ref; git status --branch --porcelain=v2; git stash list; git reflog HEAD --branches
        git ls-files -s";
    assert_eq!(fixture.outside(describe), inside(fixture, describe));
    assert_eq!(fixture.outside("git fsck --strict --no-dangling 2>&1"), "");
}

fn subjects(fixture: &Fixture, revision: &str) -> String {
    fixture.outside(&format!("git log --format=%s {revision} | xargs")).trim().to_owned()
}

fn everyday_work(fixture: &Fixture) {
    inside(fixture, "git switch -qc topic; c a; git tag -am v1 v1; git tag light; git switch -qc base @~; c b");
    inside(fixture, "git switch -q topic; git rebase -q base; git switch -qc side @~2; c d");
    inside(
        fixture,
        "git switch -q topic; git merge -q --no-edit -m merged side; git branch -qd side; git branch side/new",
    );
    inside(fixture, "for n in 1 2 3; do echo $n >>a; git stash -qm s$n; done");
    inside(fixture, "git stash drop -q stash@{1}; echo staged >e; git add e; git branch -m base renamed");
    assert_eq!(subjects(fixture, "--first-parent"), "merged a b first");
    assert_eq!(subjects(fixture, "v1"), "a first");
    assert_eq!(fixture.outside("git status --short; git stash list --format=%s"), "A  e\nOn topic: s3\nOn topic: s1\n");
    assert_in_step(fixture);
    outside(fixture, "git stash pop -q; git commit -qam theirs; git tag -d light; git gc -q");
    inside(fixture, "git stash clear; git tag -d v1; git branch -qD renamed; c f");
    assert_eq!(subjects(fixture, "-2"), "f theirs");
    assert_eq!(fixture.outside("git tag; git stash list; git branch --list renamed"), "");
    assert_in_step(fixture);
}

#[test]
fn everyday_work_in_a_plain_repository() {
    as_each_user(|fixture| {
        repository(fixture);
        fixture.assert_stopped(&[], "git update-index --chmod=+x first; git update-index --chmod=-x first");
        everyday_work(fixture);
    });
}

#[test]
fn everyday_work_with_other_formats_in_tmp() {
    crate::fixture::as_each_user_in("/tmp", |fixture| {
        outside(fixture, "git init -qb main --object-format=sha256; git config index.version 4; c first");
        everyday_work(fixture);
    });
}

#[test]
fn everyday_work_in_a_linked_worktree() {
    as_each_user(|fixture| {
        outside(fixture, "cd $OUTSIDE; git init -qb main; c first; git worktree add -q ../ws");
        everyday_work(fixture);
        inside(fixture, "! git switch -q main 2>&1 && { git -C $OUTSIDE symbolic-ref HEAD refs/heads/topic || true; }");
        assert_eq!(inside(fixture, "git gc -q 2>&1"), "");
        assert_eq!(fixture.outside("git -C $OUTSIDE status -sb"), "## main\n");
    });
}

#[test]
fn commits_in_submodules() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(
        &fixture,
        "git config --global protocol.file.allow always; cd $OUTSIDE; git init -q deep; git init -q lib; (cd deep; c deep)
        (cd lib; git submodule -q add ../deep; git commit -qm lib); cd ../ws
        git submodule -q add $OUTSIDE/lib a/lib; git commit -qm add; git submodule -q update --init --recursive",
    );
    let recorded = "git status --short; git -C a/lib log --format=%s $(git rev-parse @:a/lib) | xargs";
    let line = "(cd a/lib; c one); git -c 'alias.x=!git -C a/lib commit -qm two --allow-empty' x; git status --short
        git commit -qam bump";
    assert_eq!(inside(&fixture, line), " M a/lib\n");
    assert_eq!(fixture.outside(recorded), "two one lib\n");
    inside(
        &fixture,
        "git submodule -q foreach --recursive 'git commit -qm each --allow-empty'
        git submodule -q foreach 'git commit -qam deeper'; git add a/lib; git commit -qm bump",
    );
    assert_eq!(fixture.outside(recorded), "deeper each two one lib\n");
    assert_eq!(fixture.outside("git -C a/lib/deep log -1 --format=%s $(git -C a/lib rev-parse @:deep)"), "each\n");
    outside(&fixture, "git config --global submodule.recurse true");
    inside(&fixture, "git switch -q --detach @~; git switch -q main");
    inside(&fixture, "git -C a/lib config core.fsmonitor 'touch $OUTSIDE/ran #'");
    fixture.inside(&["--git", "--workspace", "a/lib"], "git commit -qm alone --allow-empty");
    let last =
        "git status -s; git -C a/lib log -1 --format=%s; git submodule -q foreach --recursive git fsck; ls $OUTSIDE";
    assert_eq!(fixture.outside(last), " M a/lib\nalone\ndeep\nlib\n");
    assert_in_step(&fixture);
}

#[test]
fn a_session_records_a_submodules_commit() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(&fixture, "git init -q lib; (cd lib; c lib); git submodule -q add ./lib lib; git commit -qm add");
    let permissions = hedgerow::Permissions { git: true, ..Default::default() };
    let mut session = hedgerow::Session::new(crate::library::manager(&fixture, permissions));
    let line = "git -C lib commit -qm change --allow-empty && git commit -qam bump";
    let output = session.command("sh").unwrap().args(["-c", line]).output().unwrap();
    assert!(output.outcome.status.success() && output.outcome.warnings.is_empty(), "{output:?}");
    assert_eq!(fixture.outside("git -C lib log -1 --format=%s $(git rev-parse @:lib)"), "change\n");
}

#[test]
fn a_launch_after_a_fetch_reads_only_the_folders_that_changed() {
    let fixture = Fixture::new();
    repository(&fixture);
    let update = "for name in a/old b/old; do git update-ref refs/remotes/origin/$name @; done";
    outside(&fixture, &format!("git tag -am packed packed; git pack-refs --all; {update}; sleep 0.03"));
    inside(&fixture, "true");
    outside(&fixture, "git update-ref refs/remotes/origin/b/old $(git commit-tree -m new @:); git tag new");
    let opened = fixture.outside("strace -fye trace=openat,openat2 hedgerow run --git true 2>&1");
    assert!(opened.contains("origin/b/old") && !opened.contains("origin/a/old"), "{opened}");
    assert!(!opened.contains("ws/.git/packed-refs"), "{opened}");
    for change in ["true", "git tag -d new", "seq -f 'create refs/tags/%g @' 40 | git update-ref --stdin", update] {
        let expected = outside(&fixture, &format!("({change}) >/dev/null; git show-ref -d"));
        assert_eq!([inside, outside].map(|side| side(&fixture, "git show-ref -d")), [&*expected; 2], "{change}");
    }
    inside(&fixture, "git update-ref -d refs/remotes/origin/b/old; git tag -d packed 7");
    assert_eq!(fixture.outside("git branch -r; git tag -l packed 7 8"), "  origin/a/old\n8\n");
    assert_in_step(&fixture);
}

#[test]
fn a_packed_tag_whose_name_is_not_utf_8_leaves_the_others_as_they_are() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(&fixture, r"git tag -am a a; git tag c; c second; for n in b d; do git tag -am x $n$'\xe9'; done");
    let expected = fixture.outside("git pack-refs --all; git show-ref -d main a c");
    assert_eq!(inside(&fixture, "git show-ref -d"), expected);
    assert_eq!(fixture.outside("git tag | wc -l"), "4\n");
}

#[test]
fn no_write_to_the_private_index_reaches_the_users() {
    let fixture = Fixture::new();
    repository(&fixture);
    for damage in [": >", "echo junk >"] {
        let staged = outside(&fixture, "echo >>first; git add first; git ls-files -s");
        fixture.inside(GIT, &format!("{damage} $(git rev-parse --git-dir)/index"));
        assert_eq!([outside, inside].map(|side| side(&fixture, "git ls-files -s")), [&*staged; 2]);
    }
    fixture.outside("git update-index --split-index");
    assert!(fixture.refused(&["run", "--git", "touch", "started"]).contains("split or sparse"));
    assert!(!fixture.path("ws/started").exists());
}

#[test]
fn fetches_packs_and_tracks_branches() {
    let fixture = Fixture::new();
    outside(
        &fixture,
        "cd $OUTSIDE; git init -qb main; c first; c second; git clone -q --depth 1 --no-single-branch file://$PWD ../ws
        git switch -qc topic; for n in $(seq 120); do echo $n >$n; done; git add .; git commit -qm many",
    );
    inside(&fixture, "git fetch -q; git switch -q topic");
    assert_eq!(fixture.outside("git status -sb"), "## topic...origin/topic\n");
    assert_eq!(subjects(&fixture, "@"), "many second");
    inside(&fixture, "git fetch -q --unshallow; git gc -q");
    assert_eq!(subjects(&fixture, "@"), "many second first");
    assert_in_step(&fixture);
}

#[test]
fn tags_and_remote_branches_are_read_again_whenever_they_change() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(&fixture, "git tag deep/old; git update-ref refs/remotes/origin/a/b @; git pack-refs --all");
    let mut number = 0;
    for change in [inside as fn(&Fixture, &str) -> String, outside] {
        for line in ["git tag deep/er/$N", "git update-ref refs/remotes/origin/a/b @", "git tag -d deep/er/$((N - 2))"]
        {
            // Only a folder that has been at rest can be skipped, and a commit has the others read.
            inside(&fixture, "sleep 0.03");
            number += 1;
            change(&fixture, &format!("N={number}; c file$N"));
            let expected = change(&fixture, &format!("N={number}; {line} >/dev/null; git for-each-ref"));
            assert_eq!([outside, inside].map(|side| side(&fixture, "git for-each-ref")), [&*expected; 2]);
        }
    }
    assert_in_step(&fixture);
}

#[test]
fn a_launch_reads_no_ref_of_a_repository_at_rest_and_no_tag_after_a_commit() {
    let fixture = Fixture::new();
    repository(&fixture);
    fixture.outside("git tag v1");
    let opened = || fixture.outside("strace -fe trace=openat,openat2 hedgerow run --git true 2>&1");
    eventually("no branch is read", || !opened().contains("refs/heads/main"));
    outside(&fixture, "c second");
    let opened = opened();
    assert!(opened.contains("refs/heads/main") && !opened.contains("v1\""), "{opened}");
}

#[test]
fn the_users_tags_and_remote_branches_come_in_whole_and_nothing_goes_back() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(
        &fixture,
        "git remote add origin .; git branch gone; git branch a/b; git tag old; git fetch -q; git branch -qu origin/main
        git remote set-head origin main; git gc -q",
    );
    inside(&fixture, "git tag own; git update-ref refs/remotes/origin/own @");
    for change in [
        "git branch -qD gone",
        "c second; git tag -f own; git tag -d old; git branch -qm a/b a; git fetch -q --prune",
        "git remote set-head origin a; git gc -q",
        "git remote set-head origin -d; git reflog expire --expire=now HEAD; c third; c fourth; c fifth",
    ] {
        let describe = "git for-each-ref --format='%(refname) %(objectname) %(symref)'; git reflog; git reflog @{u}";
        let expected = outside(&fixture, &format!("({change}) >/dev/null; {describe}"));
        assert_eq!([inside, outside].map(|side| side(&fixture, describe)), [&*expected; 2], "{change}");
    }
    assert_in_step(&fixture);
}

#[test]
fn a_launch_reads_back_nothing_that_it_wrote() {
    let fixture = Fixture::new();
    repository(&fixture);
    fixture.outside("git tag v1; git update-ref --create-reflog refs/remotes/origin/other @");
    let count = |names: [&str; 2]| {
        let calls = fixture.outside("strace -fe trace=openat,openat2 hedgerow run --git true 2>&1");
        names.map(|name| calls.matches(name).count())
    };
    assert_eq!(count(["v1\"", "logs/refs/remotes/origin"]), [1, 0]);
    outside(&fixture, "c second");
    assert_eq!(count(["\"record\", {flags=O_RDONLY", "logs/HEAD.lock"]), [1, 0]);
}

#[test]
fn a_stopped_rebase_or_merge_goes_on_from_either_side() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(
        &fixture,
        "git switch -qc topic; echo t >first; git commit -qam t; git tag old; git switch -q main; echo m >first; git commit -qam m",
    );
    let resolve = |verb: &str| format!("echo both >first; git add first; GIT_EDITOR=true git {verb} --continue");
    for (verb, expected) in [("rebase", "t m first"), ("merge", "Merge branch main into topic t first")] {
        let start = format!("git switch -qC topic old; ! git {verb} main");
        for (begin, end) in [
            (inside as fn(&Fixture, &str) -> String, outside as fn(&Fixture, &str) -> String),
            (outside, inside),
            (inside, inside),
        ] {
            begin(&fixture, &start);
            end(&fixture, &resolve(verb));
            assert_eq!(subjects(&fixture, "--first-parent | tr -d \\'"), expected);
            assert_eq!(fixture.outside("git status | tail -n +2"), "nothing to commit, working tree clean\n");
            assert_in_step(&fixture);
        }
    }
}

/// Runs `line`, and leaves the command waiting for its input.
fn start(fixture: &Fixture, line: &str) -> Child {
    let mut command = fixture.confined(GIT, &format!("set -e; {COMMIT}{line}; touch ready; read"));
    let child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the command is ready", || std::fs::remove_file(fixture.path("ws/ready")).is_ok());
    child
}

fn finish(mut child: Child) -> String {
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    text(&output.stderr)
}

#[test]
fn an_interrupted_run_loses_no_commit() {
    let fixture = Fixture::new();
    repository(&fixture);
    let mut child = start(&fixture, "c killed; touch $(git rev-parse --git-dir)/{index,refs/heads/main}.lock");
    child.kill().unwrap();
    child.wait_with_output().unwrap();
    assert_eq!(fixture.outside("git fsck 2>&1; hedgerow cache --remove >/dev/null; git log --format=%s"), "first\n");
    eventually("the killed run has let go", || {
        fixture.confined(GIT, "test ! -e $(git rev-parse --git-dir)/index.lock").status().unwrap().success()
    });
    assert_eq!(subjects(&fixture, "@"), "killed first");

    let mut child = start(&fixture, "c ended");
    fixture.outside(&format!("kill {}", child.id()));
    child.wait().unwrap();
    assert_eq!(subjects(&fixture, "@"), "ended killed first");
    assert_in_step(&fixture);
}

#[test]
fn concurrent_work_loses_no_commit() {
    let fixture = Fixture::new();
    repository(&fixture);
    let child = start(&fixture, "c ours; echo >>ours; git stash -qm ours; git branch both/a");
    outside(&fixture, "c theirs; echo >>theirs; git stash -qm theirs; git branch both; git gc -q");
    assert!(finish(child).contains("refs/heads/main was changed outside the sandbox too"));
    assert_eq!(subjects(&fixture, "main"), "theirs first");
    assert_eq!(subjects(&fixture, "--branches=hedgerow-*"), "ours first");
    assert_eq!(
        fixture.outside("git status -s; git stash list --format=%s"),
        "A  ours\nOn main: ours\nOn main: theirs\n"
    );
    assert_in_step(&fixture);

    // Two commands share one private folder.
    let child = start(&fixture, "c one; mkdir -p $(git rev-parse --git-dir)/objects/00");
    inside(&fixture, "c two; test -d $(git rev-parse --git-dir)/objects/00");
    assert_eq!(finish(child), "");
    assert_eq!(subjects(&fixture, "-3"), "two one theirs");

    let child = start(&fixture, "c late");
    fixture.outside("touch .git/refs/heads/main.lock");
    assert!(finish(child).contains("main.lock"));
    fixture.outside("rm .git/refs/heads/main.lock");
    inside(&fixture, "true");
    assert_eq!(subjects(&fixture, "-1"), "late");
    assert_in_step(&fixture);
}

#[test]
fn an_index_that_is_overwritten_in_place_keeps_what_it_stages() {
    let fixture = Fixture::new();
    repository(&fixture);
    let child = start(&fixture, "touch -d yesterday first; git update-index --refresh");
    fixture.outside("export GIT_INDEX_FILE=$OUTSIDE/index; touch mine; git add first mine; cp $GIT_INDEX_FILE .git");
    assert!(finish(child).contains("yours was overwritten"));
    assert_eq!(fixture.outside("git status --short"), "A  mine\n");
    assert_in_step(&fixture);
}

#[test]
fn a_run_that_waits_for_its_turn_can_be_ended() {
    let fixture = Fixture::new();
    repository(&fixture);
    inside(&fixture, "true");
    let turn = std::fs::File::open(fixture.outside("ls ~/.cache/hedgerow/*/git/turn").trim()).unwrap();
    turn.lock().unwrap();
    let mut child = fixture.confined(GIT, "touch started").spawn().unwrap();
    let waiter = format!(" {} ", child.id());
    eventually("it waits", || std::fs::read_to_string("/proc/locks").unwrap().contains(&waiter));
    fixture.outside(&format!("kill {}", child.id()));
    eventually("it has ended", || child.try_wait().unwrap().is_some());
    assert!(!fixture.path("ws/started").exists());
}

#[test]
fn a_new_repository_can_be_made() {
    let fixture = Fixture::new();
    outside(&fixture, "cd $OUTSIDE; git init -qb main; c first");
    fixture.inside(&[], "git clone -q $OUTSIDE project");
    fixture.inside(&["--write", ".git"], "git init -qb main");
    inside(&fixture, "git pull -q $OUTSIDE main; c second");
    assert_eq!(subjects(&fixture, "@"), "second first");
}

#[test]
fn an_empty_workspace_can_be_cloned_into_when_the_protected_names_are_granted() {
    let fixture = Fixture::new();
    outside(&fixture, "cd $OUTSIDE; git init -qb main; mkdir .claude; c .claude/settings.json");
    assert!(!fixture.confined(&["--write", ".git"], "git clone -q $OUTSIDE .").output().unwrap().status.success());
    fixture.outside("rm -rf .git; hedgerow run --write=.{git,agents,claude,codex,hedgerow} -- git clone -q $OUTSIDE .");
    inside(&fixture, "c second");
    assert_eq!(subjects(&fixture, "@"), "second .claude/settings.json");
    fixture.assert_stopped(GIT, "echo >>.claude/settings.json");
}

#[test]
fn a_login_shell_that_resets_its_path_commits() {
    let fixture = Fixture::new();
    repository(&fixture);
    fixture.outside("mkdir ~/zsh; echo ZDOTDIR=~/zsh >~/.zshenv");
    // The second is what macOS does.
    for path in ["/usr/bin:/bin", "/usr/bin:/bin:$PATH"] {
        fixture.outside(&format!("echo 'PATH={path}; said=profile' | tee ~/.profile ~/zsh/.zprofile"));
        inside(&fixture, "for shell in bash zsh; do $shell -lc 'git commit -qm $said --allow-empty'; done");
    }
    assert_eq!(subjects(&fixture, "@"), "profile profile profile profile first");
}

#[test]
fn the_users_hooks_run_inside() {
    let fixture = Fixture::new();
    repository(&fixture);
    fixture.outside("printf '#!/bin/sh\\nexit 1' >check; chmod +x check; ln -s ../../check .git/hooks/pre-commit");
    inside(&fixture, "! git commit -qm no --allow-empty && git commit -qnm yes --allow-empty");
    assert_eq!(subjects(&fixture, "@"), "yes first");
}

#[test]
fn hooks_in_a_linked_folder_run_at_the_first_launch() {
    let fixture = Fixture::new();
    repository(&fixture);
    fixture.outside("ln -s /bin/false $OUTSIDE/pre-commit; rm -r .git/hooks; ln -s $OUTSIDE .git/hooks");
    // With these to read, the mounts would be made before the private folder is cleared.
    fixture.outside("git rev-parse @ | tee .git/refs/tags/{1..900}");
    assert_eq!(inside(&fixture, "git commit -qm no --allow-empty || echo refused"), "refused\n");
    inside(&fixture, "git commit -qnm yes --allow-empty");
}

#[test]
fn a_hook_can_use_other_repositories() {
    let fixture = Fixture::new();
    repository(&fixture);
    outside(&fixture, "git init -q lib; (cd lib; c lib); git submodule -q add ./lib lib; git commit -qm add");
    let hook = "git diff --cached --name-only; git -C lib log --format=%s
        cd $(mktemp -d); git init -q; touch t; git add t; git commit -qm scratch; git log --format=%s";
    fixture.outside(&format!("cd .git/hooks; echo '#!/bin/sh\n{hook}' >pre-commit; chmod +x pre-commit"));
    assert_eq!(inside(&fixture, "c second 2>&1"), "second\nlib\nscratch\n");
    let from_elsewhere = "cd /; GIT_DIR=$OLDPWD/.git git -c 'alias.x=!git log -1 --format=%s' x";
    assert_eq!(inside(&fixture, from_elsewhere), "second\n");
    assert_eq!(subjects(&fixture, "@"), "second add first");
    assert_eq!(fixture.outside("git status --short"), "");
}

#[test]
fn conditional_and_relative_includes_apply_and_other_repositories_are_left_alone() {
    let fixture = Fixture::new();
    repository(&fixture);
    fixture.outside(
        "git config -f ~/work user.email work@example.com; git config --global includeIf.gitdir:$PWD/.path ~/work
        git config -f shared alias.save 'commit -q --allow-empty -m'; git config include.path ../shared; mkdir deep",
    );
    inside(&fixture, "git -C deep save here; cd $TMPDIR; git init -q; c elsewhere");
    assert_eq!(fixture.outside("git log --format='%s %ae'"), "here work@example.com\nfirst test@example.com\n");
}
