//! `--why` and `--report`, in both tiers.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use serde_json::{Value, json};

use super::{CONTAINER, PLAIN, on, run};
use crate::fixture::Fixture;

pub fn report(fixture: &Fixture, host: &str, flags: &str, script: &str) -> Value {
    run(fixture, host, &format!("--report $OUTSIDE/report {flags}"), script);
    serde_json::from_str(&fixture.read("outside/report")).unwrap()
}

#[test]
fn each_denial_is_found_once_and_its_grant_lifts_it() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside(
            "mkdir .git ~/.aws $OUTSIDE/a; echo secret | tee ~/.netrc ~/.aws/key $OUTSIDE/file; ln -s $OUTSIDE/a link",
        );
        let (tcp, _unix) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), UnixListener::bind(fixture.path("outside/s")).unwrap());
        let (address, path) =
            (tcp.local_addr().unwrap(), |relative: &str| fixture.path(relative).display().to_string());
        for (line, operation, target) in [
            ("echo >>../outside/file".to_owned(), "write", path("outside/file")),
            ("chmod 600 ../outside/file".to_owned(), "write", path("outside/file")),
            ("echo >link/new".to_owned(), "write", path("outside/a/new")),
            ("mkdir .git/hooks".to_owned(), "write", path("ws/.git/hooks")),
            ("grep -q secret ~/.netrc".to_owned(), "read", path("home/.netrc")),
            ("grep -q secret ~/.aws/key".to_owned(), "read", path("home/.aws/key")),
            (format!("exec 3<>/dev/tcp/127.0.0.1/{}", address.port()), "connect", address.to_string()),
            (
                r#"python3 -SBc 'import socket; socket.socket(1).connect("../outside/s")'"#.to_owned(),
                "connect",
                path("outside/s"),
            ),
        ] {
            let report =
                report(&fixture, host, "", &format!("for _ in 1 2; do if ({line}) 2>/dev/null; then exit 1; fi; done"));
            let [denial] = &report["denials"].as_array().unwrap()[..] else { panic!("{host} {line}: {report:#}") };
            assert_eq!((&denial["operation"], &denial["target"]), (&json!(operation), &json!(target)), "{host}");
            assert_eq!((&report["denials_complete"], &report["exit_code"]), (&json!(true), &json!(0)));
            run(&fixture, host, &words(&denial["grant"]).join(" "), &line);
        }
    }
}

/// One call each, where `ln` and `mv` would try more.
const CALLS: &str = r#"call() { python3 -SBc "import os, socket, sys; $1(*sys.argv[2:])" "$@"; }"#;

pub fn words(grant: &Value) -> Vec<&str> {
    grant.as_array().into_iter().flatten().map(|word| word.as_str().unwrap()).collect()
}

/// `line` must fail with denials of `target` alone, and succeed with their one grant. Returns the grant.
#[track_caller]
fn lifted(fixture: &Fixture, host: &str, flags: &str, line: &str, target: &str) -> String {
    let report = report(fixture, host, flags, &format!("{CALLS}; if ({line}) 2>/dev/null; then exit 1; fi"));
    let denials = report["denials"].as_array().unwrap();
    let denial = denials.first().unwrap_or_else(|| panic!("{host} {line}: {report:#}"));
    let is_same = |each: &Value| each["target"] == json!(fixture.path(target)) && each["grant"] == denial["grant"];
    assert!(denials.iter().all(is_same), "{host} {line}: {report:#}");
    let grant = words(&denial["grant"]).join(" ");
    run(fixture, host, &format!("{flags} {grant}"), &format!("{CALLS}; {line}"));
    grant.replace(fixture.path("").to_str().unwrap().trim_end_matches('/'), "ROOT")
}

#[test]
fn a_refused_link_or_rename_gets_a_grant_that_lifts_it() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside("mkdir .git ~/.aws; touch own .git/config ~/.netrc ~/.aws/key $OUTSIDE/{file,moved}");
        // In the namespace tier, both ends must come to lie on one mount.
        for (line, target, with_mounts, with_broker) in [
            ("ln ../outside/file a", "outside/file", "--write ROOT", "--write ROOT/outside/file"),
            ("ln .git/config b", "ws/.git/config", "--write ROOT/ws/.git", "--write ROOT/ws/.git/config"),
            ("ln ~/.netrc c", "home/.netrc", "--write ROOT --write ROOT/home/.netrc", "--write ROOT/home/.netrc"),
            ("ln ~/.aws/key d", "home/.aws/key", "--write ROOT --write ROOT/home/.aws", "--write ROOT/home/.aws/key"),
            ("ln own ../outside/e", "outside/e", "--write ROOT", "--write ROOT/outside"),
            ("call os.rename ../outside/moved f", "outside/moved", "--write ROOT", "--write ROOT/outside"),
            ("mv own ../outside", "outside/own", "--write ROOT/outside", "--write ROOT/outside"),
        ] {
            let expected = if host == PLAIN { with_mounts } else { with_broker };
            assert_eq!(lifted(&fixture, host, "", line, target), expected, "{host} {line}");
        }
        let denials = &report(&fixture, host, "--deny ../outside/file", "! ln ../outside/file g")["denials"];
        assert!(
            denials[0]["target"] == json!(fixture.path("outside/file")) && denials[0]["grant"].is_null(),
            "{denials:#}"
        );
    }
}

#[test]
fn a_move_between_writable_roots_is_a_denial_only_if_the_tool_gives_up() {
    let (fixture, flags) = (Fixture::new(), "--write ../outside");
    fixture.outside("touch a b; mkdir c");
    assert_eq!(report(&fixture, PLAIN, flags, "mv b c ../outside; touch /tmp/d; mv /tmp/d .")["denials"], json!([]));
    assert_eq!(lifted(&fixture, PLAIN, flags, "ln a ../outside/a", "outside/a"), "--write ROOT");
}

#[test]
fn a_link_that_would_fail_anyway_is_no_denial() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside("touch own $OUTSIDE/file; mkdir ~/.aws");
        let pairs = "'../outside a' '../outside/file own' '../outside/absent a' '../home/.aws/absent a' '/sys/kernel/uevent_seqnum a'";
        let script = format!("{CALLS}; for pair in {pairs}; do if call os.link $pair 2>&-; then exit 1; fi; done");
        assert_eq!(report(&fixture, host, "", &script)["denials"], json!([]), "{host}");
        fixture.outside(&script);
    }
}

#[test]
fn a_removal_that_would_fail_anyway_is_no_denial() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside("mkdir own $OUTSIDE/full; touch $OUTSIDE/full/file");
        let calls = "'rmdir ../ws' 'rmdir ../outside/full/file' 'unlink ../outside/full' 'rename own ../outside/full'";
        let script = format!("{CALLS}; for each in {calls}; do if call os.$each 2>&-; then exit 1; fi; done");
        assert_eq!(report(&fixture, host, "", &script)["denials"], json!([]), "{host}");
        fixture.outside(&script);

        let line = "find ../outside/full -delete";
        let report = report(&fixture, host, "", &format!("! {line}"));
        let grants = report["denials"].as_array().unwrap().iter().flat_map(|denial| words(&denial["grant"]));
        run(&fixture, host, &grants.collect::<Vec<_>>().join(" "), line);
    }
}

#[test]
fn what_is_tried_behind_a_mask_is_found() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside(
            "mkdir -p ~/.aws/in; touch ~/.aws/{key,old,moved}; cp /bin/true ~/.aws/tool; ln -s ~/.aws/key link",
        );
        let _server = UnixListener::bind(fixture.path("home/.aws/s")).unwrap();
        for (line, target) in [
            ("cat link", "home/.aws/key"),
            ("call os.unlink ~/.aws/old", "home/.aws/old"),
            ("call os.utime ~/.aws/key", "home/.aws/key"),
            ("mkdir ~/.aws/in/new", "home/.aws/in/new"),
            ("env ~/.aws/tool", "home/.aws/tool"),
        ] {
            lifted(&fixture, host, "", line, target);
        }
        let script = format!(
            "{CALLS}; ! call 'socket.socket(1).connect' ~/.aws/s; ! call os.unlink ~/.aws/absent; ! mkdir ~/.aws/a/b"
        );
        let report = report(&fixture, host, "", &script);
        let [denial] = &report["denials"].as_array().unwrap()[..] else { panic!("{host}: {report:#}") };
        assert_eq!((&denial["operation"], &denial["target"]), (&json!("connect"), &json!(fixture.path("home/.aws/s"))));
    }
}

#[test]
fn a_program_whose_memory_cannot_be_read_can_still_look_for_files() {
    let fixture = Fixture::new();
    fixture.outside("install -m 111 /bin/sh unreadable");
    let line = "./unreadable -c 'cd /usr && test -d bin && echo found'";
    assert_eq!(fixture.inside(&["--report", "/dev/null"], line), "found\n");
}

#[test]
fn a_hidden_file_that_is_only_looked_for_is_found() {
    let fixture = Fixture::new();
    fixture.outside("mkdir -p ~/.aws/in; touch ~/.aws/key; ln -s ~/.aws/key link; echo secret >.env");
    for line in [
        "cp ~/.aws/key .",
        "cp -a ~/.aws/key .",
        "ls -l ../home/.aws/key",
        "test -f link",
        "test -r ~/.aws/key",
        "call os.stat ~/.aws/key",
    ] {
        assert_eq!(lifted(&fixture, PLAIN, "", line, "home/.aws/key"), "--read ROOT/home/.aws/key");
    }
    lifted(&fixture, PLAIN, "", "cd ~/.aws/in", "home/.aws/in");
    assert_eq!(
        report(&fixture, PLAIN, "--deny .env", "! test -r .env")["denials"][0]["target"],
        json!(fixture.path("ws/.env"))
    );
    let script = "test -d ~/.aws; test -e .env; ! cp ~/.aws/absent ~/.aws/in/absent absent /dev/kmsg/absent .; ! test -r ~/.netrc";
    assert_eq!(report(&fixture, PLAIN, "--deny .env", script)["denials"], json!([]));
}

#[test]
fn a_hosts_socket_in_tmp_is_found() {
    let (fixture, folder) = (Fixture::new(), tempfile::tempdir_in("/tmp").unwrap());
    let socket = folder.path().join("s");
    let _server = UnixListener::bind(&socket).unwrap();
    let socket = socket.to_str().unwrap();
    for host in [PLAIN, CONTAINER] {
        lifted(&fixture, host, "", &format!("call 'socket.socket(1).connect' {socket}"), socket);
    }
}

#[test]
fn nothing_is_invented_and_an_explicit_deny_gets_no_grant() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside("echo secret >.env");
        let script = "echo 'touch: /etc/a: Permission denied'; mkdir -p /usr/bin; cat ~/.aws/absent absent || ls / /dev ~ >/dev/null";
        assert_eq!(report(&fixture, host, "", script)["denials"], json!([]), "{host}");
        let denials = &report(&fixture, host, "--deny '**/.env'", "! cat .env")["denials"];
        assert!(
            denials[0]["rule"].as_str().unwrap().contains("--deny") && denials[0]["grant"].is_null(),
            "{denials:#}"
        );
    }
}

#[test]
fn a_new_match_of_a_glob_is_a_denial_only_where_it_is_stopped() {
    for (host, count) in [(PLAIN, 0), (CONTAINER, 1)] {
        let fixture = Fixture::new();
        let report = report(&fixture, host, "--deny '**/.env'", "cat .env || echo new >.env && cat .env || true");
        assert_eq!(
            (report["denials"].as_array().unwrap().len(), fixture.list("ws").len()),
            (count, 1 - count),
            "{host}"
        );
    }
}

#[test]
fn a_folder_that_cannot_be_moved_is_explained() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        fixture.outside("mkdir -p a/keep");
        let denial = &report(&fixture, host, "--read a/keep", "! mv a b")["denials"][0];
        assert_eq!(denial["target"], json!(fixture.path("ws/a")), "{host}");
        assert!(denial["rule"].as_str().unwrap().contains("cannot be moved"), "{denial}");
        fixture.outside("mv a b");
    }
    let fixture = Fixture::new();
    fixture.outside("mkdir app src; touch app/.env");
    let denials =
        &report(&fixture, CONTAINER, "--deny '**/.env'", &format!("{CALLS}; ! call os.rename app src/app"))["denials"];
    assert_eq!(denials[0]["target"], json!(fixture.path("ws/app")));
}

#[test]
fn an_inner_run_tells_what_the_outer_one_denied() {
    for host in [PLAIN, CONTAINER] {
        let fixture = Fixture::new();
        report(&fixture, host, "", "! hedgerow run --report report --write $OUTSIDE -- touch $OUTSIDE/new");
        let report: Value = serde_json::from_str(&fixture.read("ws/report")).unwrap();
        let denial = &report["denials"][0];
        assert_eq!(
            (&denial["target"], &denial["grant"]),
            (&json!(fixture.path("outside/new")), &Value::Null),
            "{host}"
        );
        assert!(denial["rule"].as_str().unwrap().contains("outer sandbox"), "{denial}");
    }
}

#[test]
fn the_list_is_bounded_and_says_so() {
    let fixture = Fixture::new();
    let report = report(&fixture, PLAIN, "", "for n in {1..1100}; do echo >$OUTSIDE/$n || true; done 2>/dev/null");
    assert_eq!((report["denials"].as_array().unwrap().len(), &report["denials_complete"]), (1000, &json!(false)));
}

#[test]
fn names_reach_neither_the_terminal_nor_a_shell() {
    let fixture = Fixture::new();
    fixture.outside(r#"mkdir "$OUTSIDE/a;b""#);
    let line = r#"--why -- bash -c 'touch "$OUTSIDE"/{$(printf "\033c"),a\;b/c} 2>&-' 2>&1 || true"#;
    let printed = fixture.outside(&format!("{} {line}", on(&fixture, PLAIN)));
    assert!(printed.contains(r"\u{1b}c") && !printed.contains('\x1b') && printed.ends_with("/a;b'\n"), "{printed}");
}

#[test]
fn a_report_cannot_be_steered_and_tells_how_the_command_ended() {
    let fixture = Fixture::new();
    fixture.outside("echo kept >$OUTSIDE/file; hedgerow run --report report -- ln -sf $OUTSIDE/file report");
    assert!(fixture.refused(&["run", "--report", "report", "true"]).contains("symbolic link"));
    assert_eq!(fixture.read("outside/file"), "kept\n");
    for profile in [":workspace", ":danger-full-access"] {
        let line =
            format!("hedgerow run -p {profile} --report ended -- sh -c 'echo junk >ended; kill $$' || cat ended");
        let report: Value = serde_json::from_str(&fixture.outside(&line)).unwrap();
        assert_eq!((&report["signal"], &report["exit_code"]), (&json!(15), &Value::Null));
    }
}
