use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};

use hedgerow_policy::{Guarantee, Guarantees, Variables};
use hedgerow_proxy::{Credentials, Entrance};
use hedgerow_windows::launch::helper::Launched;
use hedgerow_windows::launch::{Exit, Invocation, Size};
use hedgerow_windows::{Host, Level};

use super::{Ending, Job, Running};
use crate::error::{FREE_RESOURCES, Step};
use crate::helper::Helper;
use crate::{Error, Result, TerminalSize};

pub(super) fn spawn(job: &Job, streams: [File; 3]) -> Result<(Arc<dyn Running>, Guarantees)> {
    let (host, invocation, guarantees) = prepare(job)?;
    let helper = Helper::executable(job.helper.as_ref(), &job.policy)?;
    let (launched, missing) = host.spawn(&invocation, &helper, streams).map_err(|error| start_error(job, error))?;
    Ok((Arc::new(launched), &guarantees - &missing))
}

pub(super) fn run_in_place(job: &Job) -> Result<(Ending, Guarantees)> {
    let (host, invocation, guarantees) = prepare(job)?;
    let missing = std::cell::Cell::default();
    let exit = host.run(invocation, mpsc::channel().1, &|found| missing.set(found));
    Ok((ending(exit.map_err(|error| start_error(job, error))?), &guarantees - &missing.take()))
}

/// Starts the job's proxy, if it has one, and plans it.
fn prepare(job: &Job) -> Result<(Host, Invocation, Guarantees)> {
    let host = Host::current()?;
    let mut variables = job.variables.clone();
    if super::windows_level(&job.permissions) == Level::Elevated && job.policy.network.list().is_some() {
        // Every offline command can reach the proxy's ports, so only this one is told the password.
        let (listener, credentials) =
            (host.listen_for_proxy()?, Credentials::random().step("start the proxy", FREE_RESOURCES)?);
        let port = listener.local_addr().step("start the proxy", FREE_RESOURCES)?.port();
        variables = job.variables_for_proxy(port, Some(&credentials), false);
        job.relay.start(job.proxy()?.credentials(credentials), vec![Entrance::Proxy(listener)])?;
    }
    plan(job, variables, &host).map(|(invocation, guarantees)| (host, invocation, guarantees))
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

impl Running for Launched {
    fn id(&self) -> u32 {
        Launched::id(self)
    }

    fn kill(&self) {
        Launched::kill(self);
    }

    fn resize(&self, size: TerminalSize) {
        Launched::resize(self, console_size(size));
    }

    fn wait(&self) -> Result<Ending> {
        Ok(ending(Launched::wait(self)?))
    }

    fn has_ended(&self) -> bool {
        Launched::has_ended(self)
    }
}
