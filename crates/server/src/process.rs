//! One command, from its start to the end of its output.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Duration;

use hedgerow::{Child, Command, Stdio, Terminal, TerminalSize};

use crate::fault::{Code, Fault, Result};
use crate::input::{self, Feeder, Input};
use crate::outbox::{Outbox, Reply};
use crate::output::Window;
use crate::protocol::{CommandLine, Notification, OfStream, Report, Size, Spawn, Spawned, Stream};
use crate::sessions::Entry;
use crate::shell::shell;
use crate::{lock, signals};

/// A command that ends this soon needs no threads for its output, which leaves in one write with its outcome.
const BRIEF: Duration = Duration::from_millis(5);

/// What the client can do to a command.
pub(crate) struct Process {
    pub session: u64,
    pub windows: [Window; 2],
    input: Mutex<Option<Input>>,
    state: Mutex<State>,
    terminal: OnceLock<Option<Arc<Terminal>>>,
    waiting: Mutex<Vec<Reply>>,
}

enum State {
    /// With the signals that came early.
    Starting(Vec<String>),
    Running(Arc<Child>),
    Ended(Option<Report>),
}

/// What the command's own thread does.
pub(crate) struct Task {
    pub process: Arc<Process>,
    params: Spawn,
    command: Command,
    feeder: Option<Feeder>,
}

struct Started {
    child: Child,
    terminal: Option<Arc<Terminal>>,
}

impl Task {
    pub fn new(session: &mut Entry, params: Spawn) -> Result<Self> {
        let command = command(session, &params)?;
        let (input, feeder) = (params.stdin || params.pty.is_some()).then(input::channel).unzip();
        let process = Process {
            session: params.session,
            windows: [Window::new(params.window), Window::new(params.window)],
            input: Mutex::new(input),
            state: Mutex::new(State::Starting(Vec::new())),
            terminal: OnceLock::new(),
            waiting: Mutex::default(),
        };
        Ok(Self { process: Arc::new(process), params, command, feeder })
    }

    /// Returns once the command has ended and its output has been sent.
    pub fn run(self, outbox: &Outbox, mut reply: Reply) {
        let Self { process, params, command, feeder } = self;
        let Started { mut child, terminal } = match start(command, &params) {
            Ok(started) => started,
            Err(fault) => {
                process.end(None);
                reply.fail(fault);
                return feeder.map_or((), Feeder::refuse);
            }
        };
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let child = Arc::new(child);
        let terminal = process.terminal.get_or_init(|| terminal).as_deref();
        process.begin(&child);
        reply.send(Ok(Spawned { pid: child.id() }));
        let (id, process) = (params.process, &*process);
        let is_over = feeder.is_none() && child.output_ends_within(BRIEF);
        std::thread::scope(|scope| {
            let keyboard = terminal.map(|terminal| Box::new(terminal) as Box<dyn Write + Send>);
            if let Some((feeder, pipe)) = feeder.zip(keyboard.or(stdin.map(|pipe| Box::new(pipe) as _))) {
                assist(scope, &child, || feeder.feed(pipe));
            }
            let (screen, mut bundle, mut pumps) = (terminal.map(boxed).or(stdout.map(boxed)), outbox.bundle(), vec![]);
            // Closing them can wait until the client has heard.
            let mut drained = Vec::new();
            for (stream, source) in [(Stream::Stdout, screen), (Stream::Stderr, stderr.map(boxed))] {
                let Some(mut source) = source else { continue };
                let (window, eof) = (&process.windows[stream as usize], OfStream { process: id, stream });
                if is_over {
                    let (bytes, is_all) = window.gather(&mut source);
                    if !bytes.is_empty() {
                        bundle.output(id, stream, &bytes);
                    }
                    if is_all {
                        bundle.notify(&Notification::Eof(eof));
                        drained.push(source);
                        continue;
                    }
                    bundle.send();
                }
                let pump = move || {
                    window.pump(source, |bytes| outbox.output(id, stream, bytes));
                    outbox.bundle().notify(&Notification::Eof(OfStream { process: id, stream })).send();
                };
                match assist(scope, &child, pump) {
                    Some(pump) => pumps.push(pump),
                    None => _ = bundle.notify(&Notification::Eof(eof)),
                }
            }
            // Waiting can be what ends the processes that hold the output. What is still in it counts towards the limit.
            let _ = child.wait();
            pumps.into_iter().filter(|_| child.output_limit().is_some()).for_each(|pump| drop(pump.join()));
            let outcome = Report::from(child.wait());
            for denial in &outcome.denials {
                bundle.notify(&Notification::Denial { process: id, denial: denial.clone() });
            }
            bundle.notify(&Notification::Exit { process: id, outcome: outcome.clone() }).send();
            process.end(Some(outcome));
        });
    }
}

fn boxed<'a>(source: impl Read + Send + 'a) -> Box<dyn Read + Send + 'a> {
    Box::new(source)
}

/// Starts a thread. Without it the command would lose input or output, so then it is killed.
fn assist<'a>(
    scope: &'a Scope<'a, '_>,
    child: &Child,
    work: impl FnOnce() + Send + 'a,
) -> Option<ScopedJoinHandle<'a, ()>> {
    std::thread::Builder::new().spawn_scoped(scope, work).inspect_err(|_| child.kill()).ok()
}

fn command(Entry { session, cwd, .. }: &mut Entry, params: &Spawn) -> Result<Command> {
    let mut command = match &params.command {
        CommandLine::Shell(line) => shell(session, line)?,
        CommandLine::Arguments(words) => {
            let (program, arguments) = words.split_first().ok_or_else(|| Fault::invalid("the command is empty"))?;
            let mut command = session.command(program)?;
            command.args(arguments);
            command
        }
    };
    for (name, value) in &params.env {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(Fault::invalid(format_args!("{name:?} cannot name a variable")));
        }
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.current_dir(params.cwd.as_ref().unwrap_or(cwd));
    if let Some(seconds) = params.timeout {
        command.timeout(
            Duration::try_from_secs_f64(seconds).map_err(|error| Fault::invalid(format!("timeout: {error}")))?,
        );
    }
    command.watch_denials(params.watch.unwrap_or(true));
    Ok(command)
}

fn start(mut command: Command, params: &Spawn) -> Result<Started> {
    if let Some(Size { rows, columns }) = params.pty {
        let (child, terminal) = command.spawn_in_terminal(TerminalSize { rows, columns })?;
        return Ok(Started { child, terminal: Some(Arc::new(terminal)) });
    }
    command
        .stdin(if params.stdin { Stdio::piped() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .merge_stderr(params.merge_stderr);
    Ok(Started { child: command.spawn()?, terminal: None })
}

impl Process {
    fn begin(&self, child: &Arc<Child>) {
        if let State::Starting(early) = std::mem::replace(&mut *lock(&self.state), State::Running(child.clone())) {
            early.iter().for_each(|name| drop(signals::send(Some(child), name)));
        }
    }

    /// `None` if it never started.
    pub fn end(&self, report: Option<Report>) {
        *lock(&self.state) = State::Ended(report);
        self.terminal.get_or_init(|| None);
        drop(lock(&self.input).take());
        let waiting = std::mem::take(&mut *lock(&self.waiting));
        waiting.into_iter().for_each(|mut reply| self.wait(&mut reply));
    }

    pub fn report(&self) -> Option<Report> {
        if let State::Ended(report) = &*lock(&self.state) { report.clone() } else { None }
    }

    pub fn wait(&self, reply: &mut Reply) {
        let report = match &*lock(&self.state) {
            State::Ended(report) => report.clone(),
            _ => return lock(&self.waiting).push(std::mem::take(reply)),
        };
        reply.send(report.ok_or_else(|| Fault::invalid("the command did not start")));
    }

    pub fn write(&self, bytes: Vec<u8>, close: bool, reply: &mut Reply) -> Result<()> {
        let mut input = lock(&self.input);
        input.as_ref().ok_or_else(input::closed)?.write(bytes, reply)?;
        input.take_if(|_| close);
        Ok(())
    }

    pub fn signal(&self, name: &str) -> Result<()> {
        match &mut *lock(&self.state) {
            State::Running(child) => signals::send(Some(child), name),
            State::Starting(early) => signals::send(None, name).map(|()| early.push(name.to_owned())),
            State::Ended(_) => signals::send(None, name),
        }
    }

    pub fn resize(&self, size: TerminalSize) -> Result<()> {
        let terminal = self.terminal.wait().as_ref().ok_or_else(|| Fault::invalid("the command has no terminal"))?;
        terminal.resize(size).map_err(|error| Fault::new(Code::Refused, error))
    }

    /// Kills the command, and drops the rest of its output.
    pub fn abandon(&self) {
        let _ = self.signal("SIGKILL");
        self.windows.iter().for_each(Window::close);
    }
}
