//! `hedgerow-runner.exe`: derives the restricted token from its own, tests it, and starts the command with it.

use std::fs::File;
use std::os::windows::io::AsHandle;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::meter::{self, Meter};
use super::{Exit, Order, Reply, Request, Streams, receive, send};
use crate::acl::rights::{GENERIC_ALL, READ_CONTROL, WRITE_DATA};
use crate::acl::{Ace, Dacl, Reach, Sid};
use crate::error::Step;
use crate::sys::console::{self, PseudoConsole};
use crate::sys::job::Job;
use crate::sys::pipe::{self, Flow};
use crate::sys::process::Process;
use crate::sys::spawn::{self, Image};
use crate::sys::token::Token;
use crate::sys::{files, process, security};
use crate::{Error, Host, Level, Result};

/// `STATUS_CONTROL_C_EXIT`, the code of a process that was interrupted.
const INTERRUPTED: u32 = 0xC000_013A;
/// A process that waits in a driver can take any time to end. It runs no more code of its own.
const ENDING_LIMIT: Duration = Duration::from_secs(5);

/// The runner's `main`.
pub fn main() -> ExitCode {
    let arguments: Vec<_> =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", pipe, launcher] => serve(pipe, launcher, confine),
        ["grant-reads"] => Host::current().and_then(|host| host.grant_reads_in_background()),
        _ => Err(Error::new("start", "it is started by hedgerow, not by hand")),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("hedgerow-runner: {error}");
            ExitCode::from(125)
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Runs one command for the process whose ID is `launcher`, with the token that `confine` makes and in the job
/// that it restricts.
pub fn serve(pipe: &str, launcher: &str, confine: fn(&Request, &Job) -> Result<Token>) -> Result<()> {
    process::suppress_dialogs();
    console::heed_interrupts();
    let launcher = launcher.parse().map_err(|error| Error::new("read the launcher's process ID", error))?;
    let mut orders = pipe::connect(pipe, Flow::ToClient, launcher).step("connect to the launcher")?;
    let mut replies = pipe::connect(pipe, Flow::ToServer, launcher).step("connect to the launcher")?;
    let outcome = receive(&mut orders).step("read the launcher's request").and_then(|order| match order {
        Order::Run(request) => {
            let job = Arc::new(Job::new().step("create the command's job")?);
            run(&request, &confine(&request, &job)?, &job, orders, &mut replies)
        }
        _ => Err(Error::new("read the launcher's request", "it sent something else first")),
    });
    send(&mut replies, &outcome.map_or_else(Reply::Failed, Reply::Exited)).step("answer the launcher")
}

/// A list that admits only the system and `sids`. An owner gets no right to change it.
pub(super) fn only_for<'a>(sids: impl IntoIterator<Item = &'a Sid>) -> Dacl {
    let all = |sid: &Sid| Ace::allow(sid, GENERIC_ALL, Reach::Object);
    let rest = [all(&Sid::SYSTEM), Ace::allow(&Sid::OWNER_RIGHTS, READ_CONTROL, Reach::Object)];
    Dacl::only(sids.into_iter().map(all).chain(rest))
}

fn confine(request: &Request, job: &Job) -> Result<Token> {
    meter::restrict(job, request.limits).step("set the limits")?;
    let own = Token::current_for_change().step("open the runner's token")?;
    let user = own.user().step("read the runner's token")?;
    let logon = own.logon_sids().step("read the runner's token")?;
    // Secondary Logon gives the runner the real user's logon SID, which may read that user's processes. So at the
    // elevated level it becomes deny-only, and the account's SID takes its place wherever a process needs one.
    let (deny_only, identity) = match request.level {
        Level::Elevated => (logon.clone(), vec![user.clone()]),
        Level::Unelevated => (Vec::new(), logon.clone()),
    };
    let mut restricting = [&request.restricting[..], &identity].concat();
    let token = own.restricted(&deny_only, &restricting).step("restrict the token")?;
    let mut stored = token.restricting_sids().unwrap_or_default();
    stored.sort();
    restricting.sort();
    if stored != restricting {
        return Err(Error::new("restrict the token", "this system accepts restricting SIDs and does not keep them"));
    }

    // The command must pass both checks on its own token, and on the pipes and processes that it creates.
    let own_objects = only_for(identity.iter().chain([&user]));
    token.set_default_dacl(&own_objects).step("set the token's default permissions")?;
    security::set_dacl(token.as_handle(), &own_objects).step("set the token's permissions")?;
    if request.level == Level::Elevated {
        // The runner is unrestricted and shares the command's account. Only the logon SID tells them apart.
        let closed = only_for(&logon);
        let close = || {
            own.set_default_dacl(&closed)?;
            process::own_threads()?.iter().try_for_each(|thread| security::set_dacl(thread.as_handle(), &closed))
        };
        close().step("close the runner to the command")?;
    }

    let (canary, open) = (&request.canary, |path: &_, right| files::open_for(path, right).map(drop));
    open(&canary.outside, WRITE_DATA).step("open the canary file without restrictions")?;
    token.impersonating(|| canary.check_files(open)).step("try the restricted token")??;

    Ok(token)
}

fn run(request: &Request, token: &Token, job: &Arc<Job>, mut orders: File, replies: &mut File) -> Result<Exit> {
    let missing = request.canary.check_network()?;
    let mut meter = Meter::new(job, request.limits).step("watch the limits")?;
    let Request { executable, command_line, folder, desktop, environment, .. } = request;
    let start = |streams: spawn::Streams<'_>| {
        let started =
            spawn::in_job(Image { executable, command_line, folder, desktop }, environment, token, job, streams);
        let (program, folder) = (String::from_utf16_lossy(executable), String::from_utf16_lossy(folder));
        started.step(format_args!("{}{program} in {folder}", Error::STARTING))
    };
    let accept = |numbers: &[usize]| {
        let handles: std::io::Result<Vec<_>> = numbers.iter().map(|number| process::accept_given(*number)).collect();
        handles.step("take over the command's streams")
    };
    // The handles close at the end of each arm, so that the command holds the only copies.
    let (command, console) = match &request.streams {
        Streams::Handles(numbers) => {
            let handles = accept(numbers)?;
            (start(spawn::Streams::Handles([0, 1, 2].map(|index| handles[index].as_handle())))?, None)
        }
        Streams::Terminal { pipes, size, inherits_cursor } => {
            let pipes = accept(pipes)?;
            let console = PseudoConsole::new(*size, pipes[0].as_handle(), pipes[1].as_handle(), *inherits_cursor)
                .step("create a terminal")?;
            (start(spawn::Streams::Console(&console))?, Some(console))
        }
    };
    send(replies, &Reply::Started(missing)).step("answer the launcher")?;

    let (console, is_stopped) = (Arc::new(Mutex::new(console)), Arc::new(AtomicBool::new(false)));
    let (shared_job, shared_console, stop) = (Arc::clone(job), Arc::clone(&console), Arc::clone(&is_stopped));
    std::thread::spawn(move || {
        while let Ok(Order::Resize(size)) = receive(&mut orders) {
            // A terminal of the wrong size is no reason to stop the command.
            let _ = shared_console
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .as_ref()
                .map(|console| console.resize(size));
        }
        stop.store(true, Ordering::SeqCst);
        if shared_job.terminate(INTERRUPTED).is_err() {
            // Closing the job has the same effect.
            std::process::exit(125);
        }
    });
    let exit = meter.wait(command).step("wait for the command")?;
    if request.may_linger && exit.limit_hit.is_none() && !is_stopped.load(Ordering::SeqCst) {
        linger(job, meter, || send(replies, &Reply::Exited(Exit { left_running: true, ..exit })))
            .step("watch what the command left running")?;
    }
    empty(job).step("end what the command left running")?;
    drop(console.lock().unwrap_or_else(PoisonError::into_inner).take());
    Ok(exit)
}

/// If the command has left processes running, calls `announce` and waits until they have ended or hit a limit.
fn linger(job: &Job, mut meter: Meter<'_>, announce: impl FnOnce() -> std::io::Result<()>) -> std::io::Result<()> {
    // The host of the command's console is in the job too, and outlives its last client by a moment.
    let is_console_host = |process: &Process| {
        process
            .executable()
            .is_ok_and(|path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("conhost.exe")))
    };
    let mut announce = Some(announce);
    while let Some(process) =
        job.members()?.into_iter().find(|process| !process.has_ended() && !is_console_host(process))
    {
        announce.take().map_or(Ok(()), |announce| announce())?;
        if meter.wait(process)?.limit_hit.is_some() {
            break;
        }
    }
    Ok(())
}

/// Ends the job's processes and waits for that, so that the caller finds their files closed.
fn empty(job: &Job) -> std::io::Result<()> {
    job.terminate(INTERRUPTED)?;
    let since = Instant::now();
    while job.usage()?.processes > 0 && since.elapsed() < ENDING_LIMIT {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
