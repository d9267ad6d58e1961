//! What one command of a session leaves running, and who can reach it.

use std::net::TcpListener;

use hedgerow::policy::NetworkRules;
use hedgerow::policy::Target;
use hedgerow::{Grant, Output, Permissions, Scope, Session};

use crate::fixture::{Fixture, eventually, has_namespaces, text};
use crate::library::manager;
use crate::network::library::mock_server;
use crate::standby::alone;

/// Serves HTTP on a port and on a Unix socket, and logs more than a pipe holds for each request.
const SERVER: &str = r#"
import http.server, os, socketserver, threading
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        print("x" * 100_000, flush=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nserved ")
threading.Thread(target=socketserver.UnixStreamServer("socket", Page).serve_forever).start()
server = socketserver.TCPServer(("127.0.0.1", 0), Page)
open("port.new", "w").write(str(server.server_address[1]))
os.rename("port.new", "port")
server.serve_forever()"#;
const FETCH: &str = "echo -n 'started '; curl -s 127.0.0.1:$(cat port); curl -s --unix-socket socket http://x/";

pub fn shell(session: &mut Session, line: &str) -> Output {
    session.command("bash").unwrap().args(["-c", line]).output().unwrap()
}

pub fn printed(session: &mut Session, line: &str) -> String {
    text(&shell(session, line).stdout)
}

/// The server holds a lock for as long as it lives.
fn start_server(fixture: &Fixture, session: &mut Session) {
    std::fs::write(fixture.path("ws/server.py"), SERVER).unwrap();
    let started = shell(session, "flock alive python3 server.py & echo launched");
    assert_eq!((text(&started.stdout).as_str(), started.outcome.left_running), ("launched\n", true));
    eventually("the server listens", || fixture.path("ws/port").exists());
}

fn is_alive(fixture: &Fixture) -> bool {
    fixture.outside("flock -n alive true || echo held") == "held\n"
}

#[test]
fn a_background_server_is_reached_by_its_own_session_until_it_is_stopped() {
    let fixture = Fixture::new();
    let [mut session, mut other] = [(); 2].map(|()| Session::new(manager(&fixture, Permissions::default())));
    start_server(&fixture, &mut session);
    let fetched = shell(&mut session, FETCH);
    assert_eq!((text(&fetched.stdout).as_str(), fetched.outcome.left_running), ("started served served ", false));
    assert_eq!(printed(&mut other, FETCH), "started ");

    let [live] = session.live_commands().try_into().unwrap();
    assert!(live.has_ended && live.command[2].to_str().unwrap().contains("server.py"));
    assert!(is_alive(&fixture) && !other.stop(live.id));
    assert!(session.stop(live.id) && !is_alive(&fixture));
    assert_eq!((printed(&mut session, FETCH).as_str(), session.live_commands()), ("started ", vec![]));
    assert_eq!(fixture.list("ws"), ["alive", "port", "server.py", "socket"]);
}

#[test]
fn what_stays_is_still_confined_and_ends_with_the_session() {
    let fixture = Fixture::new();
    let mut session = Session::new(manager(&fixture, Permissions::default()));
    start_server(&fixture, &mut session);
    shell(&mut session, "(until test -e go; do sleep 0.01; done; touch $OUTSIDE/f .claude/f; touch tried) &");
    fixture.outside("touch go");
    eventually("it has tried", || fixture.path("ws/tried").exists() && session.live_commands().len() == 1);
    assert!(fixture.list("outside").is_empty() && !fixture.path("ws/.claude/f").exists());

    let running = session.command("sleep").unwrap().arg("600").spawn().unwrap();
    assert_eq!(session.live_commands().iter().map(|live| live.has_ended).collect::<Vec<_>>(), [true, false]);
    drop(session);
    assert!(!is_alive(&fixture) && !fixture.path("ws/.claude").exists());
    assert_eq!(running.wait().unwrap().signal(), Some(9));
}

#[test]
fn nothing_keeps_an_approval_for_one_command() {
    let fixture = Fixture::new();
    let mut session = Session::new(manager(&fixture, Permissions::default()));
    let network = Grant { network: true, ..Grant::default() };
    session.approve(&network, &network, Scope::Command).unwrap().unwrap();
    let line = "(flock 9; touch locked; sleep 600) 9>alive & until test -e locked; do sleep 0.01; done";
    assert!(!shell(&mut session, line).outcome.left_running && !is_alive(&fixture));
}

#[test]
fn commands_share_one_proxy_and_its_published_port_across_approvals() {
    let (fixture, first, second) = (Fixture::new(), mock_server(), mock_server());
    let published = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let allowing = |port| NetworkRules {
        allow: Some(vec![format!("127.0.0.1:{port}").parse().unwrap()]),
        ..NetworkRules::default()
    };
    let network = NetworkRules { publish: vec![published.to_string().parse().unwrap()], ..allowing(first) };
    let permissions = Permissions { network, ..Permissions::default() };
    let mut session = Session::new(manager(&fixture, permissions));
    start_server(&fixture, &mut session);
    shell(&mut session, &format!("python3 -m http.server -b 127.0.0.1 {published} &"));
    let is_published = || fixture.outside(&format!("curl -s 127.0.0.1:{published} || true")).contains("server.py");
    eventually("the port is published", is_published);

    let line = format!("curl -fs --noproxy '' 127.0.0.1:{first} 127.0.0.1:{second}");
    let try_both = |session: &mut Session| {
        let output = shell(session, &line);
        let refused = output.outcome.denials.iter().filter(|denial| denial.target == format!("127.0.0.1:{second}"));
        (text(&output.stdout), refused.count())
    };
    assert_eq!(try_both(&mut session), ("hello".into(), 1));
    session.approve_hosts(&allowing(second), &allowing(second), Scope::Command);
    assert_eq!(try_both(&mut session), ("hellohello".into(), 0));
    assert_eq!(try_both(&mut session), ("hello".into(), 1));
    session.approve_hosts(&allowing(second), &allowing(second), Scope::Session);
    assert_eq!(try_both(&mut session), ("hellohello".into(), 0));
    assert_eq!(printed(&mut session, FETCH), "started served served ");
    assert!(is_published());
}

fn listing(allow: Option<&str>, deny: &[&str]) -> NetworkRules {
    NetworkRules {
        allow: allow.map(|host| vec![host.parse().unwrap()]),
        deny: deny.iter().map(|host| host.parse().unwrap()).collect(),
        ..NetworkRules::default()
    }
}

fn session_with(fixture: &Fixture, network: NetworkRules) -> Session {
    Session::new(manager(fixture, Permissions { network, ..Permissions::default() }))
}

fn approve_network(session: &mut Session, scope: Scope) {
    let network = Grant { network: true, ..Grant::default() };
    session.approve(&network, &network, scope).unwrap().unwrap();
}

#[test]
fn the_proxy_for_one_commands_network_is_not_the_sessions() {
    let fixture = Fixture::new();
    let mut session = session_with(&fixture, listing(None, &["denied.example.com"]));
    let knock = "(exec 3<>/dev/tcp/127.0.0.1/$(cat port)) && echo open || echo closed";
    shell(&mut session, &format!("(until test -e go; do sleep 0.01; done; {{ {knock}; }} >new; mv new found) &"));
    approve_network(&mut session, Scope::Command);
    let line = format!("echo ${{ALL_PROXY##*:}} >port; {knock}; touch go; until cat found; do sleep 0.01; done");
    assert_eq!(printed(&mut session, &line), "open\nclosed\n");
}

#[test]
fn an_approved_host_narrows_nothing() {
    let fixture = Fixture::new();
    let mut session = session_with(&fixture, listing(None, &["denied.example.com"]));
    approve_network(&mut session, Scope::Session);
    let approved = listing(Some("localhost:8000"), &[]);
    session.approve_hosts(&approved, &approved, Scope::Session);
    let network = session.manager().unwrap().policy().unwrap().network;
    let allows = |target| network.check(&Target::parse(target, None).unwrap()).is_ok();
    let targets = ["localhost:8000", "other.example.com:5432", "denied.example.com:443"];
    assert_eq!(targets.map(allows), [true, true, false]);
}

#[test]
fn what_runs_keeps_its_proxy_across_an_approval() {
    let (fixture, port) = (Fixture::new(), mock_server());
    let mut session = session_with(&fixture, listing(Some(&format!("127.0.0.1:{port}")), &[]));
    let fetch = format!("curl -fs --noproxy '' 127.0.0.1:{port}");
    shell(&mut session, &format!("(until test -e go; do sleep 0.01; done; {fetch} >new; mv new found) &"));
    let approved = listing(Some("other.example.com"), &[]);
    session.approve_hosts(&approved, &approved, Scope::Session);
    assert_eq!(printed(&mut session, "touch go; until cat found; do sleep 0.01; done"), "hello");
}

#[test]
fn a_sessions_published_port_is_free_once_it_has_ended() {
    // Another test's fork would hold the listener for a moment.
    alone("servers::a_sessions_published_port_is_free_once_it_has_ended", || {
        let (fixture, address) = (Fixture::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        let publish = vec![format!("{}:3000", address.port()).parse().unwrap()];
        let mut session = session_with(&fixture, NetworkRules { publish, ..NetworkRules::default() });
        assert_eq!(printed(&mut session, "echo ran"), "ran\n");
        assert!(TcpListener::bind(address).is_err());
        drop(session);
        TcpListener::bind(address).unwrap();
    });
}

#[test]
fn many_threads_start_commands_of_one_session() {
    let fixture = Fixture::new();
    let session = &std::sync::Mutex::new(session_with(&fixture, listing(Some("example.com"), &[])));
    std::thread::scope(|scope| {
        for number in 0..6 {
            scope.spawn(move || {
                for _ in 0..3 {
                    let mut command = session.lock().unwrap().command("sh").unwrap();
                    let output = command.args(["-c", &format!("echo {number} | tee -a log")]).output().unwrap();
                    assert_eq!(text(&output.stdout), format!("{number}\n"));
                }
            });
        }
    });
    assert_eq!(fixture.read("ws/log").lines().count(), 18);
}

#[test]
fn a_session_goes_on_when_its_idle_helpers_are_killed() {
    alone("servers::a_session_goes_on_when_its_idle_helpers_are_killed", || {
        let (fixture, port) = (Fixture::new(), mock_server());
        let mut session = session_with(&fixture, listing(Some("example.com"), &[]));
        start_server(&fixture, &mut session);
        let idle = || {
            let children = fixture.outside(&format!("cat /proc/{}/task/*/children || true", std::process::id()));
            let children = children.split_whitespace().map(|id| id.parse::<u32>().unwrap());
            let is_running = |id: &u32| std::fs::read_link(format!("/proc/{id}/exe")).is_ok();
            children.filter(is_running).filter(|id| *id != session.live_commands()[0].id).collect::<Vec<_>>()
        };
        let expected = 1 + usize::from(has_namespaces());
        eventually("the next helper waits", || idle().len() >= expected);
        eventually("they have ended", || {
            idle().iter().inspect(|id| drop(fixture.outside(&format!("kill -9 {id} || true")))).count() == 0
        });
        let approved = listing(Some(&format!("127.0.0.1:{port}")), &[]);
        session.approve_hosts(&approved, &approved, Scope::Session);
        let line = format!("{FETCH}; curl -fs --noproxy '' 127.0.0.1:{port}");
        assert_eq!(printed(&mut session, &line), "started served served hello");
    });
}
