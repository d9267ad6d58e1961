//! What a host without namespaces shares with the command, and hosts that lack more.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};

use super::{CONTAINER, DOCKER, PLAIN, compile, on, run};
use crate::fixture::{Fixture, as_each_user};

/// The line must fail confined on `host`, and then succeed unconfined.
#[track_caller]
fn assert_stopped(fixture: &Fixture, host: &str, line: &str) {
    assert_eq!(run(fixture, host, "", &format!("({line}) >/dev/null || echo stopped")), "stopped\n", "{host}: {line}");
    fixture.outside(line);
}

#[test]
fn outside_processes_can_be_neither_seen_nor_hindered() {
    as_each_user(|fixture| {
        let mut bystander = fixture.command("sleep").arg("600").spawn().unwrap();
        for line in
            ["cat /proc/ID/cmdline", "ls /proc/ID/root/", "prlimit -p ID --core=0:", "renice -n 19 -p ID", "kill -0 ID"]
        {
            assert_stopped(fixture, CONTAINER, &line.replace("ID", &bystander.id().to_string()));
        }
        bystander.kill().unwrap();
        bystander.wait().unwrap();
        let script = "sleep 600 & grep -q sleep /proc/$!/cmdline || true; prlimit -p $! --core=0:; kill $!
            for file in mem environ fd/0; do head -c0 /proc/$PPID/$file 2>/dev/null && echo $file; done; kill -0 $PPID || echo safe";
        assert_eq!(run(fixture, CONTAINER, "", script), "safe\n");
    });
}

#[test]
fn killing_init_ends_the_commands_processes_and_no_others() {
    let fixture = Fixture::new();
    let run = on(&fixture, CONTAINER);
    let kills_init = "{ read -r init; kill -9 $init; timeout 20 cat && echo ended; }";
    let line = format!("{run} -- sh -c 'setsid sleep 30 & echo $PPID; wait' | {kills_init}");
    assert_eq!(fixture.outside(&line), "ended\n");
    let with_child =
        format!("(sleep 30 >&- 2>&- & echo $! >child; exec {run} -- sh -c 'echo $PPID; exec sleep 1 >&-')");
    assert_eq!(fixture.outside(&format!("{with_child} | {kills_init}; sleep 0.2; kill $(cat child)")), "ended\n");
}

#[test]
fn the_users_other_terminals_are_out_of_reach() {
    let fixture = Fixture::new();
    let with_terminal =
        "python3 -c 'import os, subprocess, sys; subprocess.run([*sys.argv[1:], os.ttyname(os.openpty()[1])])'";
    let opens = r#"sh -c 'true <$0 && echo opened || echo stopped'"#;
    assert_eq!(fixture.outside(&format!("{with_terminal} {} -- {opens}", on(&fixture, CONTAINER))), "stopped\n");
    assert_eq!(run(&fixture, CONTAINER, "", &format!("{with_terminal} {opens}")), "opened\n");
}

#[test]
fn the_hosts_loopback_servers_stay_the_hosts() {
    let fixture = Fixture::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    udp.set_nonblocking(true).unwrap();
    let python = |statements: String| format!("python3 -c 'from socket import *; {statements}'");
    let send = python(format!(r#"socket(AF_INET, SOCK_DGRAM).sendmsg([b"x"], [], 0, ("127.0.0.1", {udp_port}))"#));
    for host in [CONTAINER, DOCKER] {
        for statements in [
            format!(r#"socket().connect(("0.0.0.0", {tcp_port}))"#),
            // A server of its own on the same port of another address is no pass to the host's.
            format!(r#"own = create_server(("127.0.0.2", {tcp_port})); socket().connect(("127.0.0.1", {tcp_port}))"#),
            format!(r#"socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", {tcp_port}))"#),
        ] {
            assert_stopped(&fixture, host, &python(statements));
        }
        assert_eq!(run(&fixture, host, "", &format!("{send} || true; echo tried")), "tried\n");
        assert!(udp.recv(&mut [0]).is_err());
        let device = python(r#"print(create_server(("", 0)).getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16))"#.into());
        assert_eq!(run(&fixture, host, "", &device), "b'lo\\x00'\n");
        run(&fixture, host, &format!("--host-port {tcp_port}"), &format!("exec 3<>/dev/tcp/127.0.0.1/{tcp_port}"));
    }
    fixture.outside(&send);
    assert!(udp.recv(&mut [0]).is_ok());
}

#[test]
fn the_allow_list_is_reached_by_proxy_variables() {
    let fixture = Fixture::new();
    // Not `localhost`, which the variables tell programs to reach directly.
    let (listed, other) = (TcpListener::bind("127.0.0.9:0").unwrap(), TcpListener::bind("127.0.0.9:0").unwrap());
    let (allowed, unlisted) = (listed.local_addr().unwrap(), other.local_addr().unwrap());
    let site = std::thread::spawn(move || {
        for mut client in listed.incoming().take(2).map(Result::unwrap) {
            assert!(client.read(&mut [0; 4096]).unwrap() > 0);
            client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\nhello\n").unwrap();
        }
    });
    let script = format!(
        "curl -fs {allowed}; curl -fs {unlisted} || echo refused; curl -fs --noproxy '*' {unlisted} || echo blocked"
    );
    for host in [CONTAINER, DOCKER] {
        assert_eq!(run(&fixture, host, &format!("--allow-host {allowed}"), &script), "hello\nrefused\nblocked\n");
    }
    site.join().unwrap();
}

#[test]
fn a_host_with_neither_tier_is_refused_with_both_causes() {
    let fixture = Fixture::new();
    let refusal =
        fixture.outside(&format!("{} -- echo started 2>&1 || echo $?", on(&fixture, "container,no-landlock")));
    assert!(["namespaces", "Landlock", "remedy", "\n125\n"].iter().all(|part| refusal.contains(part)), "{refusal}");
    assert!(!refusal.contains("started"));
}

#[test]
fn hedgerow_inside_hedgerow_only_narrows() {
    for (host, flags) in [(PLAIN, ""), (PLAIN, "--report /dev/null"), (CONTAINER, ""), (DOCKER, "")] {
        let fixture = Fixture::new();
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = server.local_addr().unwrap().port();
        fixture.outside("mkdir src; echo secret >src/key");
        let script = format!(
            "hedgerow run --report report --deny src/key --write $OUTSIDE --network -- bash -c '
                 touch made; chmod +x made; ulimit -x 5; cat src/key || echo hidden; chmod 600 src/key || echo unchanged
                 touch $OUTSIDE/a || echo confined; mkdir .git || echo kept; cat /proc/'$$'/cmdline || echo unseen
                 true </dev/tcp/127.0.0.1/{port} || echo offline'
             hedgerow run -p :read-only -- sh -c 'touch second || echo read-only'
             cat src/key; grep -c 'target.*src/key' report"
        );
        let expected = "hidden\nunchanged\nconfined\nkept\nunseen\noffline\nread-only\nsecret\n2\n";
        assert_eq!(run(&fixture, host, flags, &script), expected, "{host} {flags}");
        assert_eq!(fixture.list("ws"), ["made", "report", "src"]);
    }
}

#[test]
fn an_inner_run_keeps_its_registers_signals_and_job_control() {
    let fixture = Fixture::new();
    let program = compile(&fixture, include_str!("forwarded.c"));
    let script = format!(
        "hedgerow run -- bash -ec '{program}; trap \"echo caught\" USR1; kill -USR1 $$
             sleep 600 & kill -STOP $!; until grep -qi \"^State:.t\" /proc/$!/status; do :; done; kill $!; kill -CONT $!
             wait $! || echo $?; hedgerow run -p :read-only -- sh -c \"touch third || echo read-only\"'"
    );
    assert_eq!(run(&fixture, PLAIN, "--report /dev/null", &script), "kept\ncaught\n143\nread-only\n");
    assert_eq!(run(&fixture, PLAIN, "", &script), "kept\ncaught\n143\nread-only\n");
}

#[test]
fn an_inner_run_cannot_reach_its_tracer_or_bring_its_own() {
    let (fixture, traces) = (Fixture::new(), "strace -o /dev/null true");
    let script = format!(
        "{traces}; hedgerow run -- bash -c 'tracer=$(grep -Po \"^TracerPid:.\\K.*\" /proc/$$/status); echo $((tracer > 0))
             head -c0 /proc/$tracer/mem || kill -0 $tracer || {traces} || echo stopped'"
    );
    assert_eq!(run(&fixture, PLAIN, "--report /dev/null", &script), "1\nstopped\n");
}

#[test]
fn an_inner_run_is_no_way_out_of_another_programs_landlock_rules() {
    let fixture = Fixture::new();
    let makes_rules =
        "python3 -c 'import ctypes; assert ctypes.CDLL(None).syscall(444, bytes([2, *[0] * 7]), 8, 0) > 0'";
    let script = format!("hedgerow run -- echo first; {makes_rules}; hedgerow run -- echo second 2>&1 || echo $?");
    let printed = run(&fixture, PLAIN, "--report /dev/null", &script);
    assert!(
        printed.starts_with("first\n") && printed.contains("Landlock") && printed.ends_with("\n125\n"),
        "{printed}"
    );
}

#[test]
fn where_the_listener_is_taken_and_cannot_be_shared_the_run_is_refused() {
    let fixture = Fixture::new();
    let printed =
        fixture.outside(&format!("{} -- echo started 2>&1 || echo $?", on(&fixture, "container,no-listener")));
    assert!(printed.contains("listener") && printed.ends_with("\n125\n") && !printed.contains("started"), "{printed}");
}
