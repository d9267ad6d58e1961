//! Commands that go through a runner process.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write, pipe};
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::time::Duration;

use hedgerow_policy::{AbsPath, Limit, Limits};
use hedgerow_windows::Level;
use hedgerow_windows::launch::{Canary, Connection, Order, Reply, Request, Size, Streams};
use hedgerow_windows::sys::shell::{Known, known_folder};
use hedgerow_windows::text::{Environment, Wide, command_line, wide};
use proptest::prelude::*;
use proptest::strategy::ValueTree;

pub const TESTS: [(&str, fn()); 13] = [
    ("a timeout ends the command", timeout),
    ("an open network stops the command, unless that was accepted", open_network),
    ("streams, variables, folder and exit code pass through", passes_through),
    ("any arguments arrive as they were", arguments_arrive),
    ("batch arguments run nothing", batch_arguments_run_nothing),
    ("nothing outlives the command, an order, or the launcher", nothing_outlives),
    ("only the three streams are inherited", only_streams_are_inherited),
    ("a missing program is reported", missing_program),
    ("a terminal carries keys and output", terminal),
    ("a console that is open only for writing is known as one", write_only_console),
    ("a limit ends the command and is named", process_limit),
    ("the command is on a window station without a screen", station),
    ("a runner that dies is reported at once", dead_runner),
];

pub struct Session {
    pub connection: Connection,
    pub request: Request,
    input: PipeWriter,
    output: PipeReader,
    errors: PipeReader,
}

fn host(path: &Path) -> Wide {
    path.as_os_str().encode_wide().collect()
}

pub fn connect(runner: &Path) -> hedgerow_windows::Result<Connection> {
    Connection::open(runner, None, &Path::new(env!("CARGO_TARGET_TMPDIR")).join("session.lock"))
}

fn session(program: &Path, arguments: &[Wide]) -> Session {
    let connection = connect(&std::env::current_exe().unwrap()).unwrap();
    let [(keys, input), (output, screen), (errors, log)] = [(); 3].map(|()| pipe().unwrap());
    let numbers =
        [keys.as_handle(), screen.as_handle(), log.as_handle()].map(|end| connection.process.give(end).unwrap());
    let system = known_folder(Known::System).unwrap();
    let (executable, command_line) = command_line(&host(program), arguments, &host(&system.join("cmd.exe"))).unwrap();
    let mut environment: Environment = std::env::vars().map(|(name, value)| (wide(&name), wide(&value))).collect();
    environment.set("greeting", wide("안녕"));
    let request = Request {
        level: Level::Unelevated,
        restricting: Vec::new(),
        canary: Canary {
            outside: AbsPath::from_host(&system).unwrap(),
            probes: Vec::new(),
            closed_port: None,
            may_lack_network_block: false,
        },
        executable,
        command_line,
        folder: host(&system),
        environment: environment.block().unwrap(),
        desktop: connection.desktop.name.clone(),
        streams: Streams::Handles(numbers),
        limits: Limits::default(),
        may_linger: false,
    };
    Session { connection, request, input, output, errors }
}

pub fn own(role: &str, arguments: &[Wide]) -> Session {
    session(&std::env::current_exe().unwrap(), &[&[wide(role)], arguments].concat())
}

pub fn text(mut pipe: impl Read) -> String {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The exit code, the output and the errors.
fn finish(
    Session { connection, request, input, output, errors }: Session,
) -> hedgerow_windows::Result<(u32, String, String)> {
    drop(input);
    let readers = [output, errors].map(|pipe| std::thread::spawn(|| text(pipe)));
    let code = connection.run(request, None, || None, &drop)?.code;
    drop(connection);
    let [output, errors] = readers.map(|reader| reader.join().unwrap());
    Ok((code, output, errors))
}

fn passes_through() {
    let mut session = own("print-surroundings", &[]);
    session.input.write_all(b"a\0\r\nb").unwrap();
    let folder = String::from_utf16_lossy(&session.request.folder);
    assert_eq!(finish(session).unwrap(), (0x1234_5678, "a\0\r\nb".to_owned(), format!("안녕|{folder}")));
}

fn arguments_arrive() {
    let unit = prop::sample::select([wide("a \t\n\"\\\\%^&*'한"), vec![0xD800]].concat());
    let arguments = prop::collection::vec(prop::collection::vec(unit, 0..7), 1500);
    let arguments = arguments.new_tree(&mut proptest::test_runner::TestRunner::deterministic()).unwrap().current();
    let (_, output, _) = finish(own("print-arguments", &arguments)).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Wide>>(&output).unwrap(), arguments);
}

fn batch_arguments_run_nothing() {
    let folder = tempfile::Builder::new().prefix("a b").tempdir().unwrap();
    let script = folder.path().join("forward.cmd");
    std::fs::write(&script, format!("@\"{}\" print-arguments %*\r\n", std::env::current_exe().unwrap().display()))
        .unwrap();
    let arguments = ["plain", "", "b c", "&echo ran", "|more", ">x", "!GREETING!", r"end\", "(a)"].map(wide);
    let (_, output, _) = finish(session(&script, &arguments)).unwrap();
    assert_eq!(serde_json::from_str::<Vec<Wide>>(&output).unwrap(), arguments);
}

/// The grandchild holds the output pipe, so reading to its end shows that it has gone.
fn nothing_outlives() {
    for ending in ["exit", "order", "launcher"] {
        let Session { connection, request, input, output, .. } = own("leave-a-child", &[]);
        connection.send(&Order::Run(Box::new(request))).unwrap();
        assert_eq!(connection.receive().unwrap(), Reply::Started([].into()));
        let (mut output, mut line) = (BufReader::new(output), String::new());
        output.read_line(&mut line).unwrap();
        assert_eq!(line, "started\n");
        match ending {
            "exit" => {
                drop(input);
                assert_eq!(connection.receive().unwrap(), Reply::Exited(0.into()));
            }
            "order" => {
                connection.send(&Order::Terminate).unwrap();
                assert_eq!(connection.receive().unwrap(), Reply::Exited(0xC000_013A.into()));
            }
            _ => drop(connection),
        }
        assert_eq!(text(output), "");
    }
}

fn timeout() {
    let Session { connection, request, .. } = own("linger", &[]);
    assert!(connection.run(request, Some(Duration::ZERO), || None, &drop).unwrap().timed_out);
}

/// The count may or may not include a console host. Wine counts processes, but neither memory nor time.
fn process_limit() {
    let run = |most, ends_by_itself: bool| {
        let Session { connection, mut request, input, output, .. } = own("leave-a-child", &[]);
        request.limits.processes = std::num::NonZeroU64::new(most);
        let _input = (!ends_by_itself).then_some(input);
        let exit = connection.run(request, None, || None, &drop).unwrap();
        text(output);
        (exit.limit_hit, exit.code == 0)
    };
    assert_eq!([run(3, true), run(1, false)], [(None, true), (Some(Limit::Processes), false)]);
}

fn station() {
    let (code, inside, _) = finish(own("print-station", &[])).unwrap();
    assert!(code == 0 && inside.starts_with("Service-"), "{code} {inside}");
}

fn open_network() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let attempt = |accepted| {
        let Session { connection, mut request, output: _output, .. } = own("print-arguments", &[]);
        request.canary.closed_port = Some(listener.local_addr().unwrap().port());
        request.canary.may_lack_network_block = accepted;
        let told = std::cell::Cell::default();
        connection.run(request, None, || None, &|reply| told.set(Some(reply))).map(|exit| (exit.code, told.take()))
    };
    assert!(attempt(false).unwrap_err().cause.contains("can connect"));
    assert_eq!(attempt(true).unwrap(), (0, Some(Reply::Started([hedgerow_policy::Guarantee::NetworkBlocked].into()))));
}

/// The runner holds both handles, and both are inheritable.
fn only_streams_are_inherited() {
    let (mut session, file) = (own("write-to-handles", &[]), tempfile::tempfile().unwrap());
    let Streams::Handles([_, listed, _]) = session.request.streams else { unreachable!() };
    writeln!(session.input, "{listed}\n{}", session.connection.process.give(file.as_handle()).unwrap()).unwrap();
    assert_eq!((finish(session).unwrap().1.as_str(), file.metadata().unwrap().len()), ("x", 0));
}

fn missing_program() {
    let error = finish(session(&std::env::temp_dir().join("no such program.exe"), &[])).unwrap_err();
    assert!(error.exit_code() == 127 && error.step.contains("no such program.exe"), "{error}");
}

fn in_terminal(role: &str) -> (u32, String) {
    let mut session = own(role, &[]);
    let Streams::Handles([keys, screen, _]) = session.request.streams else { unreachable!() };
    session.request.streams =
        Streams::Terminal { pipes: [keys, screen], size: Size { columns: 80, rows: 24 }, inherits_cursor: false };
    session.input.write_all(b"typed\r").unwrap();
    let _keyboard = session.input.try_clone().unwrap();
    let (code, output, _) = finish(session).unwrap();
    (code, output)
}

fn terminal() {
    let (code, output) = in_terminal("echo-a-line");
    assert!(code == 0 && output.contains("TYPED"), "{code} {output:?}");
}

fn write_only_console() {
    assert_eq!(in_terminal("judge-consoles").0, 1);
}

fn dead_runner() {
    let not_a_runner = known_folder(Known::System).unwrap().join("reg.exe");
    let error = connect(&not_a_runner).unwrap_err();
    assert!(error.cause.contains("ended with code 0x1"), "{error}");
}
