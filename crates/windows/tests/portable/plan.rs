//! Plans, applied to the simulated volume and judged by the model of the access check, must agree with the policy.

use std::ffi::OsStr;

use hedgerow_policy::{AbsPath, Access, Disk, Guarantee, Node, Permissions, Profile};
use hedgerow_windows::Level;
use hedgerow_windows::acl::rights::{APPEND_DATA, READ_DATA, WRITE_DAC, WRITE_DATA, WRITE_OWNER};
use hedgerow_windows::acl::{Ace, Reach, rights};
use hedgerow_windows::grants::Kind;
use hedgerow_windows::launch::Canary;
use proptest::prelude::*;
use proptest::sample::select;

use crate::world::{ACCOUNT, Run, USER, WORKSPACE, World, path, sid};

const PATHS: [&str; 16] = [
    "users/me/ws/f",
    "users/me/ws/a",
    "users/me/ws/A/B",
    "users/me/ws/a/b/f",
    "users/me/ws/missing",
    "users/me/ws/absent/below",
    "users/me/ws/.git",
    "users/me/ws/.git/hooks",
    "users/me/docs",
    "users/me/docs/sub",
    "users/me/docs/sub/f",
    "users/me/.cargo",
    "users/me/.ssh",
    "data",
    "data/sub",
    "data/sub/f",
];

fn entries() -> impl Strategy<Value = Vec<(&'static str, Access)>> {
    let rule = (select(&PATHS[..]), select(&[Access::Read, Access::Write, Access::Deny][..]));
    prop::collection::vec(prop_oneof![12 => rule, 1 => Just(("users/me/ws/**/*.env", Access::Deny))], 0..6)
}

fn assert_enforced(world: &World, run: &Run) {
    let elevated = run.plan.level == Level::Elevated;
    for (path, found) in world.volume.snapshot(&path("")).into_iter().filter(|(path, _)| !path.is_root()) {
        let access = run.policy.decide(&path).access;
        for right in [WRITE_DATA, APPEND_DATA] {
            assert_eq!(run.token.may(right, &found), access == Access::Write, "write {path}: {}", found.dacl);
        }
        assert!(!run.token.may(WRITE_DAC, &found) && !run.token.may(WRITE_OWNER, &found), "own {path}");

        let in_writable = run.policy.decide(&path.parent().unwrap()).access == Access::Write;
        let is_pinned =
            run.policy.pinned_folders().iter().any(|pinned| pinned.as_bytes().eq_ignore_ascii_case(path.as_bytes()));
        // The unelevated level cannot stop deletion outside the writable folders, and does not claim to.
        if (access < Access::Write || is_pinned) && (elevated || in_writable) {
            assert!(!world.may_delete(run, &path), "delete {path}");
        } else if access == Access::Write && in_writable && world.volume.node(&path) == Node::File {
            assert!(world.may_delete(run, &path), "cannot delete {path}");
        }
        if elevated && !path.to_string().contains("appdata") && !path.to_string().contains("ntuser") {
            assert_eq!(run.token.may(READ_DATA, &found), access > Access::Deny, "read {path}: {}", found.dacl);
        }
    }
    for boundary in run.policy.boundaries().filter(|boundary| boundary.above == Access::Write) {
        assert_ne!(world.volume.node(&boundary.rule.path), Node::Missing, "{} could be created", boundary.rule.path);
    }
    assert_eq!(check_canary(world, run), Ok(()));
}

fn check_canary(world: &World, run: &Run) -> Result<(), String> {
    let open = |path: &_, right| match world.volume.node(path) {
        Node::Missing => Err(std::io::ErrorKind::NotFound.into()),
        _ if run.token.may(right, &world.volume.at(path)) => Ok(()),
        _ => Err(std::io::ErrorKind::PermissionDenied.into()),
    };
    Canary::new(&run.plan, path("users"), None).check_files(open).map_err(|error| error.cause)
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn each_run_gets_its_own_policy_whatever_ran_before(runs in prop::collection::vec((entries(), prop::bool::weighted(0.8)), 1..4)) {
        let world = World::new();
        let pristine = world.volume.snapshot(&path(""));
        for (entries, elevated) in runs {
            let level = if elevated { Level::Elevated } else { Level::Unelevated };
            let run = world.start_policy(world.policy(WORKSPACE, &entries), level).unwrap();
            world.grant_in_background(&run);
            assert_enforced(&world, &run);
            world.end(run);
        }
        prop_assert_eq!(world.narrowings(), [""; 0]);
        world.grants(|grants| grants.remove_all()).unwrap();
        prop_assert_eq!(world.volume.snapshot(&path("")), pristine);
    }

    #[test]
    fn a_second_run_never_widens_a_live_one(first in entries(), second in entries()) {
        let world = World::new();
        let live = world.start(&first).unwrap();
        if let Ok(other) = world.start(&second) {
            world.grant_in_background(&other);
            world.end(other);
        }
        for (path, found) in world.volume.snapshot(&path("")) {
            let access = live.policy.decide(&path).access;
            prop_assert_eq!(live.token.may(WRITE_DATA, &found), access == Access::Write, "write {}", path);
            let leaks = access == Access::Deny && live.token.may(READ_DATA, &found);
            prop_assert!(!leaks || path.to_string().contains("appdata"), "read {}", path);
        }
    }
}

#[test]
fn the_canary_notices_a_token_or_an_entry_that_does_not_work() {
    let world = World::new();
    let mut run = world.start(&[]).unwrap();
    assert_eq!(check_canary(&world, &run), Ok(()));
    world.volume.edit(&path("users/me/ws/.git"), |git| git.dacl.entries.retain(|ace| !ace.denies()));
    assert_eq!(check_canary(&world, &run).unwrap_err(), r"its token can write C:\users\me\ws\.git");
    run.token.restricting.clear();
    assert_eq!(check_canary(&world, &run).unwrap_err(), r"its token can write C:\users");
}

#[test]
fn an_entry_for_the_account_as_creator_does_not_undo_a_protection() {
    let world = World::new();
    let (hook, file) = ("users/me/ws/.git/hooks/f", "users/me/ws/f");
    let creator = Ace { flags: 0x10, ..Ace::allow(&sid(ACCOUNT), rights::ALL, Reach::Object) };
    let inherit = |name| world.volume.edit(&path(name), |made| made.dacl.entries.push(creator.clone()));
    [hook, file, WORKSPACE].into_iter().for_each(inherit);
    let run = world.start(&[]).unwrap();
    for right in [WRITE_DAC, WRITE_OWNER] {
        assert_eq!([hook, WORKSPACE, file].map(|name| world.may(&run, right, name)), [false, false, true]);
    }
}

#[test]
fn git_is_told_to_trust_each_named_root() {
    let world = World::new();
    let plan = world.plan(&world.policy(WORKSPACE, &[("data/sub", Access::Write)]), Level::Elevated).unwrap();
    let trusted: Vec<_> = plan.variables.values().filter(|value| value.starts_with("C:")).collect();
    assert_eq!(trusted, ["C:/users/me/ws/*", "C:/users/me/ws", "C:/data/sub/*", "C:/data/sub"]);
}

#[test]
fn the_default_profile_is_met_only_at_the_elevated_level() {
    let world = World::new();
    let policy = world.policy(WORKSPACE, &[]);
    let missing = |level| &policy.needs() - &world.plan(&policy, level).unwrap().guarantees();
    assert_eq!(missing(Level::Elevated), [].into());
    let weak =
        [Guarantee::WriteConfined, Guarantee::ReadDenied, Guarantee::NetworkBlocked, Guarantee::ProcessesIsolated];
    assert_eq!(missing(Level::Unelevated), weak.into());

    // The reason for the first of those: the user's delete-child right is never put to the restricting SIDs.
    let run = world.start_policy(policy, Level::Unelevated).unwrap();
    assert!(
        world.may_delete(&run, &path("users/me/docs/f")) && !world.may_delete(&run, &path("users/me/ws/.git/hooks/f"))
    );
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    let world = World::new();
    let refusal = |policy, level| world.plan(&policy, level).unwrap_err().to_string();
    for root in ["users/me", "users"] {
        assert!(
            refusal(world.policy(WORKSPACE, &[(root, Access::Write)]), Level::Elevated)
                .contains("whole drive or profile")
        );
    }
    let mut listed = Permissions::default();
    listed.network.allow = Some(Vec::new());
    assert!(refusal(world.resolve(WORKSPACE, &listed), Level::Unelevated).contains("allow-list"));
    assert!(world.plan(&world.resolve(WORKSPACE, &listed), Level::Elevated).unwrap().network_rules.is_some());
    assert!(refusal(world.resolve(WORKSPACE, &Profile::Disabled.into()), Level::Elevated).contains("everywhere"));

    let names: Vec<_> = (0..1000).map(|index| format!("{WORKSPACE}/{index}")).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), Access::Deny)).collect();
    assert!(refusal(world.policy(WORKSPACE, &many), Level::Elevated).contains("the limit is 900"));
}

#[test]
fn with_git_only_the_private_folder_becomes_writable() {
    for level in [Level::Elevated, Level::Unelevated] {
        let world = World::new();
        let create = |path: &AbsPath, kind| world.volume.create(path, kind, &sid(USER));
        create(&path("users/me/ws/.git/HEAD"), Kind::File(1));
        let policy = world.resolve(WORKSPACE, &Permissions { git: true, ..Permissions::default() });
        let (folder, programs) = (policy.git[0].clone(), policy.git_detour.clone().unwrap().programs);
        assert!(policy.variables[OsStr::new("PATH")].to_str().unwrap().starts_with(&format!("{programs};")));
        let files = [folder.private().join("HEAD"), folder.state.join("record"), programs.join("git.exe")];
        files.iter().for_each(|file| create(file, Kind::File(1)));

        let run = world.start_policy(policy, level).unwrap();
        let may = |right| files.each_ref().map(|file| world.may(&run, right, &file.to_string()[r"C:\".len()..]));
        assert_eq!(may(WRITE_DATA), [true, false, false]);
        assert_eq!(may(READ_DATA), [true, level == Level::Unelevated, true]);
        assert!(
            !world.may(&run, WRITE_DATA, "users/me/ws/.git/HEAD") && !world.may(&run, WRITE_DATA, "users/me/ws/.git")
        );
        assert!(level == Level::Unelevated || !world.may_delete(&run, &folder.private()));
    }
}

#[test]
fn a_plan_reads_well_and_survives_json() {
    let world = World::new();
    let plan = world.plan(&world.policy(WORKSPACE, &[("data/sub", Access::Deny)]), Level::Elevated).unwrap();
    let text = plan.to_string();
    // The list of secrets belongs to the policy crate, and is not repeated here.
    let (before, rest) = text.split_once("Never granted").unwrap();
    assert!(rest.contains(r"C:\users\me\.ssh"));
    insta::assert_snapshot!(format!("{before}{}", &rest[rest.find("Network").unwrap()..]));
    let copy: hedgerow_windows::Plan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
    assert_eq!((copy.stamps, copy.view, copy.restricting), (plan.stamps, plan.view, plan.restricting));
}
