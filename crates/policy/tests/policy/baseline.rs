//! What resolving adds to a profile: secrets, protected names, links and the temp folder.

use hedgerow_policy::Access::{Deny, Read, Write};
use hedgerow_policy::{Entry, MemoryDisk, Node, Os, Permissions, PolicyError, Profile, Site, Special};

use crate::world::{World, entry, path, workspace_with};

#[test]
fn the_default_profile_hides_secrets_and_protects_names() {
    let world = World::linux().file("/home/me/.ssh/key", "").file("/home/me/.ssh/key.pub", "").file("/ws/.envrc", "");
    let expected = [
        ("/etc/hosts", Read),
        ("/ws/new", Write),
        ("/ws/.git/hooks/x", Read),
        ("/ws/.claude", Read),
        ("/ws/.envrc", Read),
        ("/ws/.vscode", Write),
        ("/home/me/.aws/credentials", Deny),
        ("/home/me/.ssh/key", Deny),
        ("/home/me/.ssh/key.pub", Read),
        ("/home/me/.cache/hedgerow/other", Deny),
    ];
    world.assert_access(&Permissions::default(), &expected);
}

#[test]
fn only_an_entry_at_or_below_a_guarded_path_lifts_the_baseline() {
    let world = World::linux().file("/home/me/.aws/config", "").file("/home/me/.netrc", "").file("/ws/.git/HEAD", "");
    let lifted = workspace_with([entry("~", Write), entry("~/.aws/config", Read), entry(".git", Write)]);
    let expected = [
        ("/home/me/.netrc", Deny),
        ("/home/me/.aws/config", Read),
        ("/home/me/.aws/x", Deny),
        ("/ws/.git/HEAD", Write),
    ];
    world.assert_access(&lifted, &expected);
}

#[test]
fn nothing_makes_hedgerows_own_files_writable() {
    let mut world = World::linux().file("/out/own/config.toml", "");
    world.site.own_paths.push(path("/out/own"));
    let permissions = workspace_with([entry("/out", Write), entry("/out/own/config.toml", Write)]);
    world.assert_access(&permissions, &[("/out/own/config.toml", Read), ("/out/own/new", Read), ("/out/new", Write)]);
}

#[test]
fn a_git_file_protects_where_it_points() {
    let world = World::linux().file("/ws/.git", "gitdir: a/a\r\n").file("/ws/a/a/commondir", "../../ab\n");
    world.assert_access(&Permissions::default(), &[("/ws/a/a/x", Read), ("/ws/ab/config", Read), ("/ws/a/x", Write)]);
}

#[test]
fn a_rule_follows_links_and_keeps_them_in_place() {
    let world = World::linux().link("/ws/secrets", "a").link("/home/me/.aws", "/out/a");
    let expected = [("/ws/a/f", Deny), ("/ws/secrets", Read), ("/out/a/f", Deny)];
    world.assert_access(&workspace_with([entry("secrets", Deny)]), &expected);
}

#[test]
fn a_link_that_a_command_could_plant_never_widens() {
    let world = World::linux().link("/ws/build", "/out").link("/ws/docs", "/home/me/.aws").link("/out/to", "a");
    let world = world.file("/home/me/.aws/key", "");
    assert!(matches!(world.resolve(&workspace_with([entry("build", Write)])), Err(PolicyError::PlantedLink { .. })));
    let roots = Permissions { workspace_roots: vec!["build".into()], ..Permissions::default() };
    assert!(matches!(world.resolve(&roots), Err(PolicyError::PlantedLink { .. })));
    world.assert_access(&workspace_with([entry("docs", Read)]), &[("/home/me/.aws/key", Deny)]);
    world.assert_access(&workspace_with([entry("/out/to", Write)]), &[("/out/a/f", Write)]);
}

#[test]
fn a_loop_of_links_ends() {
    let world = World::linux().link("/ws/.git", ".codex").link("/ws/.codex", ".git");
    world.assert_access(&Permissions::default(), &[("/ws/.git", Read), ("/ws/.codex", Read)]);
}

#[test]
fn a_home_folder_is_the_workspace_only_on_purpose() {
    let mut world = World::linux();
    world.site.workspace = path("/home/me");
    assert!(matches!(world.resolve(&Permissions::default()), Err(PolicyError::BroadWorkspace(_))));
    world.assert_access(&workspace_with([entry("~", Write)]), &[("/home/me/f", Write)]);
}

#[test]
fn tmp_is_private_unless_the_profile_names_the_hosts() {
    let world = World::linux();
    let seen_at = |permissions| world.resolve(&permissions).unwrap().temp.unwrap().seen_at;
    assert_eq!(seen_at(Permissions::default()), path("/tmp"));
    assert!(seen_at(workspace_with([Entry::new(Special::SlashTmp, Write)])).starts_with(&world.site.private_folder));
}

#[test]
fn a_workspace_in_tmp_works_like_any_other() {
    let mut world = World::linux().file("/tmp/job/ws/f", "").file("/tmp/job/beside", "");
    world.site.workspace = path("/tmp/job/ws");
    let expected =
        [("/tmp/job/ws/f", Write), ("/tmp/job/ws/.git", Read), ("/tmp/job/beside", Read), ("/tmp/new", Write)];
    world.assert_access(&Permissions::default(), &expected);
}

#[test]
fn a_denied_name_with_brackets_is_hidden_as_written_too() {
    let world = World::linux().file("/ws/app/[id]/key", "");
    world.assert_access(&workspace_with([entry("app/[id]", Deny)]), &[("/ws/app/[id]/key", Deny), ("/ws/app/i", Deny)]);
}

#[test]
fn globs_ignore_the_case_of_any_letter_where_the_os_does() {
    let permissions = workspace_with([entry("**/clé*", Deny)]);
    World::new(Os::Macos).assert_access(&permissions, &[("/WS/a/CLÉS", Deny)]);
    World::linux().assert_access(&permissions, &[("/ws/a/CLÉS", Write), ("/ws/a/clés", Deny)]);
}

#[test]
fn windows_paths_follow_windows_rules() {
    let mut disk = MemoryDisk::default();
    disk.add(path(r"C:\ws"), Node::Folder).add(path(r"C:\keys"), Node::Folder);
    let world = World { site: Site::new(Os::Windows, path(r"C:\ws"), path(r"C:\Users\me")), disk };
    let permissions = workspace_with([entry(r"\keys", Deny), entry(r"C:\ws\**\*.pem", Deny), entry("C:/*.log", Deny)]);
    let expected = [
        (r"c:\WS\f", Write),
        (r"C:\ws\.GIT", Read),
        (r"C:\keys\k", Deny),
        (r"C:\ws\a\K.PEM", Deny),
        (r"C:\a.log", Deny),
    ];
    world.assert_access(&permissions, &expected);
}

#[test]
fn on_windows_the_root_is_every_drive() {
    let mut disk = MemoryDisk::default();
    disk.add(path(r"D:\ws"), Node::Folder).add(path(r"C:\Users\me\.aws"), Node::Folder);
    let world = World { site: Site::new(Os::Windows, path(r"D:\ws"), path(r"C:\Users\me")), disk };
    let expected = [
        (r"D:\ws\f", Write),
        (r"C:\Users\me\.gitconfig", Read),
        (r"C:\Users\me\.aws\credentials", Deny),
        (r"Z:\tools", Read),
        (r"E:\f", Deny),
    ];
    world.assert_access(&workspace_with([entry(r"E:\", Deny)]), &expected);
}

#[test]
fn too_many_entries_or_globs_are_refused() {
    for (text, count) in [("/out", 50_001), ("/out/*", 2_001)] {
        let profile = Profile::restricted(vec![entry(text, Deny); count]);
        assert!(matches!(World::linux().resolve(&profile.into()), Err(PolicyError::TooMany { .. })));
    }
}
