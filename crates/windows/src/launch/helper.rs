//! The launcher as a process of its own, for programs that embed the library.
//!
//! Its command line names only a pipe. The command, its plan and its environment arrive through that.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::time::Duration;

use hedgerow_policy::Guarantees;
use windows_sys::Win32::System::Threading::DETACHED_PROCESS;

use super::connection::{CONNECT_LIMIT, out_of_turn};
use super::runner::only_for;
use super::{Exit, Invocation, Order, Reply, Size, receive, send};
use crate::digest::random_name;
use crate::error::Step;
use crate::sys::console::is_console;
use crate::sys::pipe::{self, Flow, Listener};
use crate::sys::process::Process;
use crate::{Host, Result};

/// The first argument of a process that is to call [`main`].
pub const ARGUMENT: &str = "--hedgerow-windows-launcher";

/// How much longer each look at an empty pipe waits than the last, and the longest wait.
const PAUSES: [Duration; 2] = [Duration::from_micros(100), Duration::from_millis(10)];

/// The helper's `main`.
pub fn main() -> ! {
    serve(|invocation, orders, tell| Host::current()?.run(invocation, orders, tell))
}

/// Has `run` run one command, and orders its end if the program that asked for it goes away.
pub fn serve(run: impl FnOnce(Invocation, mpsc::Receiver<Order>, &dyn Fn(Reply)) -> Result<Exit>) -> ! {
    let mut arguments = std::env::args_os().skip(2).map(|argument| argument.to_string_lossy().into_owned());
    let (name, parent) =
        (arguments.next().unwrap_or_default(), arguments.next().and_then(|id| id.parse().ok()).unwrap_or(0));
    let serve = || {
        let (mut orders, replies) =
            (pipe::connect(&name, Flow::ToClient, parent)?, pipe::connect(&name, Flow::ToServer, parent)?);
        let (invocation, (forward, forwarded)) = (receive(&mut orders)?, mpsc::channel());
        std::thread::spawn(move || {
            let received = std::iter::from_fn(|| receive(&mut orders).ok());
            received.chain([Order::Terminate]).try_for_each(|order| forward.send(order))
        });
        // If the parent is gone, the other thread finds out.
        let outcome = run(invocation, forwarded, &|reply| drop(send(&mut &replies, &reply)));
        send(&mut &replies, &outcome.map_or_else(Reply::Failed, Reply::Exited))
    };
    std::process::exit(if serve().is_ok() { 0 } else { 125 })
}

/// A command that runs under a helper. Dropping this ends the command, and what it has left running.
#[derive(Debug)]
pub struct Launched {
    process: Process,
    orders: Mutex<Option<File>>,
    exit: Arc<OnceLock<Result<Exit>>>,
    may_linger: bool,
}

impl Host {
    /// Starts `invocation` on `streams`, under the executable `helper`, and waits until the command is running.
    /// Also returns the guarantees that the canary found missing and that the user had agreed to go without.
    pub fn spawn(&self, invocation: &Invocation, helper: &Path, streams: [File; 3]) -> Result<(Launched, Guarantees)> {
        let start = || {
            // With no console to relay, the helper needs none, and must not flash one up for a windowed program.
            let flags = if streams.iter().any(|stream| is_console(stream.as_handle())) { 0 } else { DETACHED_PROCESS };
            let (name, admitted, [input, output, error]) = (random_name()?, only_for([&self.owner.0]), streams);
            let (orders, replies) =
                (Listener::new(&name, Flow::ToClient, &admitted)?, Listener::new(&name, Flow::ToServer, &admitted)?);
            let mut command = Command::new(helper);
            command.args([ARGUMENT, &name, &std::process::id().to_string()]).current_dir(self.system.to_host());
            let child = command.creation_flags(flags).stdin(input).stdout(output).stderr(error).spawn()?;
            let process = Process::from(child.as_handle().try_clone_to_owned()?);
            let mut orders = orders.accept(&process, Some(CONNECT_LIMIT))?;
            let replies = replies.accept(&process, Some(CONNECT_LIMIT))?;
            send(&mut orders, invocation)?;
            Ok((process, Mutex::new(Some(orders)), replies))
        };
        let (process, orders, replies) = start().step(format_args!("start the helper {}", helper.display()))?;
        let Reply::Started(missing) = hear(&replies)? else { return Err(out_of_turn()) };
        let launched = Launched { process, orders, exit: Arc::default(), may_linger: invocation.may_linger };
        // A pipe that one thread waits on cannot be looked at by another.
        let exit = Arc::clone(&launched.exit);
        let end = move || if let Reply::Exited(exit) = hear(&replies)? { Ok(exit) } else { Err(out_of_turn()) };
        std::thread::Builder::new().spawn(move || drop(exit.set(end()))).step("wait for the helper")?;
        Ok((launched, missing))
    }
}

fn hear(mut replies: &File) -> Result<Reply> {
    match receive(&mut replies).step("hear from the helper")? {
        Reply::Failed(error) => Err(error),
        reply => Ok(reply),
    }
}

impl Launched {
    /// The helper's process ID.
    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// Ends the command and all that it started. It does nothing if the command has ended.
    pub fn kill(&self) {
        if !self.has_ended() {
            self.hang_up();
        }
    }

    /// Ends what the command has left running too, and waits until the helper has cleaned up.
    pub fn end_all(&self) {
        self.hang_up();
        drop((self.wait(), self.process.wait(None)));
    }

    fn hang_up(&self) {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Changes the size of the command's terminal. It does nothing if the command has ended.
    pub fn resize(&self, size: Size) {
        if let Some(orders) = &mut *self.orders.lock().unwrap_or_else(PoisonError::into_inner) {
            drop(send(orders, &Order::Resize(size)));
        }
    }

    /// Whether [`Launched::wait`] would return at once.
    pub fn has_ended(&self) -> bool {
        self.exit.get().is_some()
    }

    /// Whether the command, or a process that it has left, still runs.
    pub fn has_processes(&self) -> bool {
        self.exit
            .get()
            .is_none_or(|exit| exit.as_ref().is_ok_and(|exit| exit.left_running) && !self.process.has_ended())
    }

    /// Waits for the command's end. It may be called again, and from several threads.
    pub fn wait(&self) -> Result<Exit> {
        self.exit.wait().clone()
    }

    /// Waits until a read of the command's `output` would not. If the command has ended and the pipe may stay open,
    /// returns how much it holds.
    ///
    /// Windows cannot wait for a plain pipe and for something else at once, so this looks again and again.
    pub fn await_output(&self, output: &File) -> io::Result<Option<u64>> {
        let ([step, longest], mut pause) = (PAUSES, Duration::ZERO);
        if !self.may_linger {
            return Ok(None);
        }
        loop {
            // In this order, so that the count takes in all that the command wrote.
            match (self.has_ended(), pipe::unread(output)?) {
                (true, Some(count)) => return Ok(Some(count.into())),
                (false, Some(0)) => std::thread::sleep(pause),
                _ => return Ok(None),
            }
            pause = longest.min(pause + step);
        }
    }
}
