use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, mpsc};

use hedgerow_policy::{Guarantee, Guarantees, Variables};
use hedgerow_proxy::{Credentials, Entrance, RunningProxy};
use hedgerow_windows::launch::helper::Launched;
use hedgerow_windows::launch::{Exit, Invocation, Reply, Size};
use hedgerow_windows::{Host, Level};

use super::{Ending, Job, Running};
use crate::error::{FREE_RESOURCES, Step};
use crate::helper::Helper;
use crate::mutex::lock;
use crate::{Error, Result, TerminalSize};

pub(super) fn spawn(job: &Job, streams: [File; 3]) -> Result<(Arc<dyn Running>, Guarantees)> {
    let host = Host::current()?;
    let (proxy, variables) = start_proxy(job, &host)?;
    let (mut invocation, guarantees) = plan(job, variables, &host)?;
    invocation.may_linger = job.may_linger();
    let helper = Helper::executable(job.helper.as_ref(), &job.policy)?;
    let (launched, missing) = host.spawn(&invocation, &helper, streams).map_err(|error| start_error(job, error))?;
    Ok((Arc::new(Started { launched, proxy: Mutex::new(proxy) }), &guarantees - &missing))
}

pub(super) fn run_in_place(job: &Job) -> Result<(Ending, Guarantees)> {
    let host = Host::current()?;
    let (proxy, variables) = start_proxy(job, &host)?;
    let (invocation, guarantees) = plan(job, variables, &host)?;
    let missing = std::cell::Cell::default();
    let exit = host.run(invocation, mpsc::channel().1, &|reply| {
        if let Reply::Started(found) = reply {
            missing.set(found);
        }
    });
    finish(proxy)?;
    Ok((ending(exit.map_err(|error| start_error(job, error))?), &guarantees - &missing.take()))
}

/// Starts the job's proxy, if it has one. Also returns the command's variables.
fn start_proxy(job: &Job, host: &Host) -> Result<(Option<Arc<RunningProxy>>, Variables)> {
    if super::windows_level(&job.permissions) != Level::Elevated || job.policy.network.list().is_none() {
        return Ok((None, job.variables.clone()));
    }
    // Every offline command can reach the proxy's ports, so only this one is told the password.
    let (listener, credentials) =
        (host.listen_for_proxy()?, Credentials::random().step("start the proxy", FREE_RESOURCES)?);
    let port = listener.local_addr().step("start the proxy", FREE_RESOURCES)?.port();
    let variables = job.variables_for_proxy(port, Some(&credentials), false);
    let proxy = job.relay.start_lasting(job.proxy()?.credentials(credentials), vec![Entrance::Proxy(listener)])?;
    Ok((Some(proxy), variables))
}

/// Delivers what the command sent before it ended, and frees the port: there are few.
fn finish(proxy: Option<Arc<RunningProxy>>) -> Result<()> {
    proxy
        .and_then(Arc::into_inner)
        .map(RunningProxy::finish)
        .transpose()
        .map(drop)
        .step("run the proxy", FREE_RESOURCES)
}

/// What a launcher would be given, and what it would enforce.
pub(super) fn plan(job: &Job, variables: Variables, host: &Host) -> Result<(Invocation, Guarantees)> {
    let (level, mut policy) = (super::windows_level(&job.permissions), hedgerow_policy::Policy::clone(&job.policy));
    policy.variables = variables;
    let wide = |word: &OsStr| word.encode_wide().collect();
    let argv: Vec<_> = [&job.program].into_iter().chain(&job.arguments).map(|word| wide(word)).collect();
    let mut invocation = host.invocation(&policy, level, &argv, &job.cwd).map_err(|error| start_error(job, error))?;
    (invocation.timeout, invocation.terminal) = (job.timeout, job.terminal.map(console_size));
    invocation.may_lack_network_block = job.permissions.accept_missing.contains(&Guarantee::NetworkBlocked);

    let remedy = |guarantee| {
        let way_out = if level == Level::Unelevated {
            "run `hedgerow setup` and use the elevated level"
        } else {
            "change the profile"
        };
        format!("{}; {way_out}", invocation.plan.gaps[&guarantee])
    };
    let guarantees = job.settle(&invocation.plan.guarantees(), remedy)?;
    Ok((invocation, guarantees))
}

fn start_error(job: &Job, error: hedgerow_windows::Error) -> Error {
    let kind = match error.exit_code() {
        127 => io::ErrorKind::NotFound,
        126 => io::ErrorKind::Other,
        _ => return error.into(),
    };
    Job::exec_error(&job.program, io::Error::new(kind, error.explanation()))
}

/// A pseudoconsole cannot be empty.
fn console_size(TerminalSize { rows, columns }: TerminalSize) -> Size {
    let [rows, columns] = [rows, columns].map(|cells| cells.max(1).try_into().unwrap_or(i16::MAX));
    Size { columns, rows }
}

fn ending(exit: Exit) -> Ending {
    Ending { status: ExitStatus::from_raw(exit.code), timed_out: exit.timed_out, limit_hit: exit.limit_hit }
}

#[derive(Debug)]
struct Started {
    launched: Launched,
    /// It stays for the processes that the command leaves in its session.
    proxy: Mutex<Option<Arc<RunningProxy>>>,
}

impl Running for Started {
    fn id(&self) -> u32 {
        self.launched.id()
    }

    fn kill(&self) {
        self.launched.kill();
    }

    fn resize(&self, size: TerminalSize) {
        self.launched.resize(console_size(size));
    }

    fn wait(&self) -> Result<Ending> {
        let exit = self.launched.wait();
        finish(lock(&self.proxy).take_if(|_| !self.has_processes()))?;
        Ok(ending(exit?))
    }

    fn has_ended(&self) -> bool {
        self.launched.has_ended()
    }

    fn has_processes(&self) -> bool {
        self.launched.has_processes()
    }

    fn end_all(&self) {
        self.launched.end_all();
        let _ = self.wait();
    }

    fn await_output(&self, output: &File) -> io::Result<Option<u64>> {
        self.launched.await_output(output)
    }
}
