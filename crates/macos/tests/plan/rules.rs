//! Particular allowances and refusals, and snapshots of whole policies.

use hedgerow_macos::{Facts, Plan, PlanError, gives};
use hedgerow_policy::Access::{Deny, Read, Write};
use hedgerow_policy::{Entry, Guarantee, Permissions, Profile, Special};

use crate::evaluator::Seatbelt;
use crate::mac::{entry, path, resolve, workspace_with};

fn plan(permissions: &Permissions) -> Result<Plan, PlanError> {
    let facts = Facts { proxy_port: permissions.network.allow.as_ref().map(|_| 3128), ..Facts::default() };
    Plan::new(&resolve(permissions, &["/ws/src"]), &facts)
}

#[track_caller]
fn assert_rules(permissions: &Permissions, expected: &[(&str, &str, bool)]) {
    let seatbelt = Seatbelt::new(&plan(permissions).unwrap());
    for (operation, target, is_allowed) in expected {
        assert_eq!(seatbelt.allows(operation, target), *is_allowed, "{operation} {target}");
    }
}

fn minimal() -> Permissions {
    let workspace = Entry::new(Special::WorkspaceRoots { subpath: None }, Write);
    Profile::restricted(vec![Entry::new(Special::Minimal, Read), workspace, entry("**/*.env", Deny)]).into()
}

fn listed() -> Permissions {
    let mut permissions = Permissions::default();
    permissions.network.allow = Some(vec!["example.com".parse().unwrap()]);
    permissions.network.host_ports = vec![5432];
    permissions.network.publish = vec!["8080".parse().unwrap()];
    permissions.network.unix_sockets = vec!["/tmp/agent".into()];
    permissions
}

#[test]
fn whole_policies_are_as_reviewed() {
    insta::assert_snapshot!("workspace", plan(&Permissions::default()).unwrap());
    let mut open = minimal();
    open.profile.enable_network();
    insta::assert_snapshot!("minimal_with_network", plan(&open).unwrap());
}

#[test]
fn the_default_profile_allows_ordinary_work_and_no_more() {
    let temp = resolve(&Permissions::default(), &["/ws"]).temp.unwrap().seen_at;
    let in_temp = temp.join("s").to_string();
    let expected = [
        ("file-write-create", "/ws/new", true),
        ("file-write-unlink", "/ws/src", true),
        ("file-write-unlink", "/ws", false),
        ("file-write-create", "/ws/.claude", false),
        ("file-write-create", &in_temp, true),
        ("file-write-create", "/private/tmp/f", false),
        ("file-read-metadata", &temp.parent().unwrap().to_string(), true),
        ("file-write-data", "/dev/null", true),
        ("file-read-data", "/dev/ttys001", false),
        ("file-read-data", "/dev/disk0", false),
        ("file-ioctl", "TIOCSTI", false),
        ("sysctl-read", "hw.ncpu", true),
        ("sysctl-read", "kern.sysv.semmns", true),
        ("sysctl-read", "kern.procargs2", false),
        ("mach-lookup", "com.apple.FSEvents", true),
        ("mach-lookup", "com.apple.SystemConfiguration.configd", true),
        ("mach-lookup", "com.apple.trustd.agent", false),
        ("mach-lookup", "com.apple.coreservices.launchservicesd", false),
        ("network-bind", &in_temp, true),
        ("network-outbound", &in_temp, true),
        ("network-outbound", "/ws/host.sock", false),
        ("network-outbound", "/private/var/run/mDNSResponder", false),
        ("network-outbound", "tcp localhost:80", false),
    ];
    assert_rules(&Permissions::default(), &expected);
}

#[test]
fn minimal_reads_start_programs_and_write_no_temp_folder() {
    let expected = [
        ("process-exec", "/usr/bin/git", true),
        ("file-read-data", "/Library/Developer/CommandLineTools/usr/bin/git", true),
        ("file-read-data", "/private/etc/hosts", true),
        ("file-read-metadata", "/private", true),
        ("file-read-data", "/private", false),
        ("file-read-data", "/Users/me/notes", false),
        ("file-write-create", "/private/tmp/f", false),
    ];
    assert_rules(&minimal(), &expected);
}

#[test]
fn rules_name_the_real_path_behind_tmp() {
    assert_rules(
        &workspace_with([Entry::new(Special::SlashTmp, Write)]),
        &[("file-write-create", "/private/tmp/f", true)],
    );
}

#[test]
fn a_host_list_opens_only_the_proxy_and_the_narrow_grants() {
    let expected = [
        ("network-outbound", "tcp localhost:3128", true),
        ("network-outbound", "tcp example.com:3128", false),
        ("network-outbound", "udp example.com:53", false),
        ("network-outbound", "/private/var/run/mDNSResponder", false),
        ("network-outbound", "tcp localhost:5432", true),
        ("network-bind", "tcp localhost:5432", false),
        ("network-bind", "tcp localhost:8080", true),
        ("network-outbound", "/private/tmp/agent", true),
        ("mach-lookup", "com.apple.trustd.agent", true),
    ];
    assert_rules(&listed(), &expected);
}

#[test]
fn an_open_network_leaves_the_hosts_sockets_closed() {
    let mut permissions = Permissions::default();
    permissions.profile.enable_network();
    let expected =
        [("network-outbound", "udp example.com:53", true), ("network-outbound", "/private/var/run/docker.sock", false)];
    assert_rules(&permissions, &expected);
}

#[test]
fn the_gpu_and_other_devices_open_only_on_request() {
    let granted = Permissions { gpu: true, ..workspace_with([entry("/dev/cu.serial", Write)]) };
    for (permissions, is_open) in [(Permissions::default(), false), (granted, true)] {
        let expected = [
            ("iokit-open", "IOAccelerator", is_open),
            ("mach-lookup", "com.apple.MTLCompilerService", is_open),
            ("file-write-data", "/dev/cu.serial", is_open),
            ("file-ioctl", "/dev/cu.serial", is_open),
            ("file-ioctl", "/dev/disk0", false),
        ];
        assert_rules(&permissions, &expected);
    }
}

#[test]
fn a_glob_pins_only_the_folders_that_hold_a_match() {
    let policy = resolve(&workspace_with([entry("**/.env", Deny)]), &["/ws/app", "/ws/build"]);
    let facts = Facts { glob_matches: vec![path("/ws/app/.env")], ..Facts::default() };
    let seatbelt = Seatbelt::new(&Plan::new(&policy, &facts).unwrap());
    assert!(!seatbelt.allows("file-write-unlink", "/ws/app") && seatbelt.allows("file-write-unlink", "/ws/build"));
}

#[test]
fn a_missing_name_is_protected_even_if_seatbelt_compares_paths_exactly() {
    let mut plan = plan(&Permissions::default()).unwrap();
    let by_path = plan.parameters.iter_mut().filter(|(name, _)| name.starts_with("PROTECT"));
    by_path.for_each(|(_, path)| *path = "/elsewhere".into());
    let seatbelt = Seatbelt::new(&plan);
    let may_create = |name| seatbelt.allows("file-write-create", &format!("/ws/{name}"));
    assert_eq!([".CLAUDE", ".Codex/a", ".agent\u{17f}", ".claudette"].map(may_create), [false, false, false, true]);
}

#[test]
fn no_name_reaches_the_policy_text() {
    let name = "/odd\"))\n(allow default) ; a=b\\";
    let text = |name: &str| {
        let permissions = workspace_with([entry(name, Write), entry("/ws/*\")", Deny)]);
        Plan::new(&resolve(&permissions, &[name]), &Facts::default()).unwrap()
    };
    assert_eq!(text(name).policy, text("/odd").policy);
    assert!(Seatbelt::new(&text(name)).allows("file-write-data", &format!("{name}/f")));
}

#[test]
fn what_seatbelt_cannot_enforce_is_refused() {
    let mut renumbered = Permissions::default();
    renumbered.network.publish = vec!["80:8080".parse().unwrap()];
    assert!(matches!(plan(&renumbered), Err(PlanError::RenumberedPort(_))));
    assert!(matches!(plan(&workspace_with([entry("[é]x", Deny)])), Err(PlanError::Glob(_))));
    assert!(matches!(plan(&workspace_with([entry("/System/Volumes/Data/x", Deny)])), Err(PlanError::DataVolume(_))));
    let many = workspace_with((0..8_000).map(|number| entry(&format!("/ws/{number}"), Deny)));
    assert!(matches!(plan(&many), Err(PlanError::TooLarge(_))));
}

#[test]
fn it_gives_what_the_default_profile_needs_and_admits_the_rest() {
    let policy = resolve(&Permissions::default(), &["/ws"]);
    assert!(gives(&policy).is_superset(&policy.needs()) && !gives(&policy).contains(&Guarantee::ProcessesEnded));
    assert!(!gives(&resolve(&listed(), &["/ws"])).contains(&Guarantee::DnsBlocked));
}

#[test]
fn a_log_tag_marks_denials_and_changes_no_decision() {
    let plan = Plan::new(&resolve(&Permissions::default(), &["/ws"]), &Facts { log_tag: Some(1), ..Facts::default() })
        .unwrap();
    for rule in ["(deny default", "(deny file-write* file-link"] {
        assert!(plan.policy.contains(&format!(r#"{rule} (with message "hedgerow-0000000000000001")"#)));
    }
    let seatbelt = Seatbelt::new(&plan);
    assert!(seatbelt.allows("file-write-data", "/ws/f") && !seatbelt.allows("file-write-data", "/ws/.git/f"));
}
