//! What a command leaves running in a session, through a helper and a runner.

use std::fs::File;
use std::io::{Read, Write, pipe};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::sync::mpsc::Receiver;

use hedgerow_policy::{AbsPath, Os, Permissions, Policy, RealDisk, Site};
use hedgerow_windows::launch::helper::Launched;
use hedgerow_windows::launch::{Exit, Invocation, Order, Reply, Request, Streams};
use hedgerow_windows::text::wide;
use hedgerow_windows::{Host, Level, Result};

use crate::runner::{Session, own, text};

pub const TESTS: [(&str, fn()); 3] = [
    ("a server stays after its command, until it is stopped, dropped or done", server_stays),
    ("a command that leaves nothing is over when it ends", nothing_left),
    ("a command that is killed leaves nothing", killed),
];

/// Stands in for `Host::run`, which refuses under Wine. The first line of the input names the command's role.
pub fn launch(invocation: Invocation, orders: Receiver<Order>, tell: &dyn Fn(Reply)) -> Result<Exit> {
    let Session { connection, request, .. } = own(std::io::stdin().lines().next().unwrap().unwrap().as_str(), &[]);
    let (input, output, error) = (std::io::stdin(), std::io::stdout(), std::io::stderr());
    let numbers =
        [input.as_handle(), output.as_handle(), error.as_handle()].map(|end| connection.process.give(end).unwrap());
    let request = Request { streams: Streams::Handles(numbers), may_linger: invocation.may_linger, ..request };
    connection.run(request, None, move || orders.try_recv().ok(), tell)
}

/// The command, its input and its output.
fn start(role: &str) -> (Launched, File, File) {
    let (host, folder) = (Host::current().unwrap(), tempfile::tempdir().unwrap());
    let workspace = AbsPath::from_host(folder.path()).unwrap();
    let site = Site::new(Os::Windows, workspace.join("workspace"), workspace.join("home"));
    let mut permissions = Permissions::default();
    permissions.profile.enable_network();
    let policy = Policy::resolve(&permissions, &site, &RealDisk).unwrap();
    let mut invocation =
        host.invocation(&policy, Level::Unelevated, &[wide(&host.shell().to_string())], &workspace).unwrap();
    invocation.may_linger = true;
    let [(keys, mut input), (output, screen)] = [(); 2]
        .map(|()| pipe().unwrap())
        .map(|(reader, writer)| (File::from(OwnedHandle::from(reader)), File::from(OwnedHandle::from(writer))));
    input.write_all(format!("{role}\n").as_bytes()).unwrap();
    let streams = [keys, screen, tempfile::tempfile().unwrap()];
    (host.spawn(&invocation, &std::env::current_exe().unwrap(), streams).unwrap().0, input, output)
}

/// Reads what the command itself wrote.
fn own_output(launched: &Launched, mut output: &File) -> String {
    let mut bytes = Vec::new();
    loop {
        let rest = launched.await_output(output).unwrap();
        if (&mut output).take(rest.unwrap_or(1)).read_to_end(&mut bytes).unwrap() == 0 || rest.is_some() {
            return String::from_utf8(bytes).unwrap();
        }
    }
}

/// The server holds the output pipe, so reading to its end shows that it has gone.
fn server_stays() {
    for ending in ["stopped", "dropped", "done"] {
        let (launched, mut input, mut output) = start("leave-a-server");
        assert_eq!(own_output(&launched, &output), "launched");
        assert_eq!(launched.wait().unwrap(), Exit { left_running: true, ..7.into() });
        launched.kill();
        let mut answer = [0; 5];
        input.write_all(b"ping\n").and_then(|()| output.read_exact(&mut answer)).unwrap();
        assert!(&answer == b"PING\n" && launched.has_ended() && launched.has_processes());
        match ending {
            "stopped" => {
                launched.end_all();
                assert!(!launched.has_processes());
            }
            "dropped" => drop(launched),
            _ => drop(input),
        }
        assert_eq!(text(output), "");
    }
}

fn nothing_left() {
    let (launched, _input, output) = start("print-arguments");
    assert_eq!((own_output(&launched, &output).as_str(), launched.wait().unwrap()), ("[]", 0.into()));
    assert!(!launched.has_processes());
}

fn killed() {
    let (launched, _input, mut output) = start("leave-a-child");
    output.read_exact(&mut [0; b"started\n".len()]).unwrap();
    launched.kill();
    assert_eq!((launched.wait().unwrap(), text(output).as_str()), (0xC000_013A.into(), ""));
}
