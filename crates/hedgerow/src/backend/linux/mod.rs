mod failure;
mod gateway;
mod head_start;
pub(crate) mod session;
mod tier;

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;

use hedgerow_linux::launch::{self, Blueprint, Exit, Launch, Start, Supervised};
use hedgerow_linux::{Host, resolver_files, scan, ssh_config_files};
use hedgerow_policy::{Guarantee, Guarantees, Policy};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::failure::setup_error;
use self::gateway::{Contact, Prepared, lists_whole_loopback};
pub(super) use self::head_start::HeadStart;
use self::tier::{Attempt, in_best_tier};
use super::{Ending, Job, Relay, Running};
use crate::helper::Helper;
use crate::session_runs::Membership;
use crate::{Error, Result, private_folders};

pub(super) fn spawn(job: &Job, streams: &[File; 3]) -> Result<(Arc<dyn Running>, Guarantees)> {
    let streams = streams.each_ref().map(AsFd::as_fd);
    in_best_tier(job, |job, host| {
        let helper = Helper::executable(job.helper.as_ref(), &job.policy)?;
        let has_own_proxy = |member: &Membership| {
            let network = &job.policy.network;
            (member.has_own_hosts && network.needs_proxy()) || (job.host_asker.is_some() && network.list().is_some())
        };
        let run = match &job.session {
            Some(member) if !has_own_proxy(member) => launch_in_session(job, host, &helper, streams, member)?,
            Some(member) if member.runs.linux.has_proxy() => {
                let mut job = job.clone();
                Arc::make_mut(&mut job.policy).network.publish.clear();
                launch_alone(&job, host, &helper, streams)?
            }
            _ => launch_alone(job, host, &helper, streams)?,
        };
        Ok(run.map(|run| Arc::new(Started { run, policy: job.policy.clone(), relay: job.relay.clone() }) as _))
    })
}

fn launch_alone(job: &Job, host: Host, helper: &Path, streams: [BorrowedFd<'_>; 3]) -> Attempt<Supervised> {
    let (launch, proxy) = prepare_with_proxy(job, host)?;
    match Supervised::launch(helper, &launch, streams) {
        Ok((run, gateway)) => proxy.zip(gateway).map_or(Ok(()), |(proxy, way)| proxy.start(job, way)).map(|()| Ok(run)),
        Err(failure) => Ok(Err(failure)),
    }
}

fn launch_in_session(
    job: &Job,
    host: Host,
    helper: &Path,
    streams: [BorrowedFd<'_>; 3],
    member: &Membership,
) -> Attempt<Supervised> {
    let shared = &member.runs.linux;
    Ok(shared.connect(job, host, helper)?.and_then(|contact| {
        let claim = job.head_start.take_claim().unwrap_or_else(|| shared.commons.claim(&job.policy));
        // Only a broker can tell a fellow run's Unix socket from the host's.
        let blueprint = blueprint(job, host, &contact, host.allows_broker);
        let start = Start { may_linger: job.may_linger(), ..start_of(job, &contact) };
        shared.commons.launch(helper, claim, blueprint, &start, streams)
    }))
}

pub(super) fn run_in_place(job: &Job) -> Result<(Ending, Guarantees)> {
    in_best_tier(job, |job, host| {
        let (launch, proxy) = prepare_with_proxy(job, host)?;
        let launch = std::mem::ManuallyDrop::new(launch);
        let mut proxy_started = Ok(());
        let git_failure = std::cell::Cell::new(None);
        let meanwhile = || job.ready_git().map_err(|error| git_failure.set(Some(error))).is_ok();
        let exit = launch::run_here(&launch, &meanwhile, |gateway| {
            // Each connection takes two descriptors. The command has started, so it keeps the limit that it had.
            let most = getrlimit(Resource::Nofile).maximum;
            let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
            proxy_started = proxy.map_or(Ok(()), |proxy| proxy.start(job, gateway));
        });
        git_failure.take().map_or(proxy_started, Err)?;
        Ok(exit.map(|exit| ending(&job.policy, &job.relay, &exit)))
    })
}

pub(super) fn confine_current_process(job: &Job) -> Result<Guarantees> {
    if job.policy.network.needs_proxy() {
        return Err(Error::NoBackend("host lists and forwarded ports need a proxy outside the confined process"));
    }
    if job.git.is_some() || job.policy.limits.for_back_end().is_some() {
        return Err(Error::NoBackend("private git folders and limits need a supervisor outside the confined process"));
    }
    // A broker would have to stay outside.
    let host = Host { allows_broker: false, ..Host::current() };
    let (mut gives, sockets) = (host.gives_current_process(), Guarantee::HostSocketsBlocked);
    let refuses_unix_sockets = job.policy.needs().contains(&sockets)
        && !gives.contains(&sockets)
        && !job.permissions.accept_missing.contains(&sockets)
        && job.policy.network.unix_sockets.is_empty();
    gives.extend([sockets, Guarantee::DnsBlocked].into_iter().filter(|_| refuses_unix_sockets));
    let guarantees = job.settle(&gives, |_| {
        format!("use Linux 7.1 or later with Landlock switched on (this kernel has Landlock ABI {})", host.landlock_abi)
    })?;
    let launch = prepare(job, host, &Contact::default(), false);
    launch::confine_current_process(&launch, refuses_unix_sockets).map_err(setup_error)?;
    Ok(guarantees)
}

fn prepare_with_proxy(job: &Job, host: Host) -> Result<(Launch, Option<Prepared>)> {
    let proxy = job.policy.network.needs_proxy().then(|| Prepared::new(job, host, None)).transpose()?;
    let contact = proxy.as_ref().map(Prepared::contact).unwrap_or_default();
    Ok((prepare(job, host, &contact, host.uses_broker(job.watches)), proxy))
}

fn prepare(job: &Job, host: Host, contact: &Contact, has_broker: bool) -> Launch {
    Launch { sandbox: blueprint(job, host, contact, has_broker).sandbox(), start: start_of(job, contact) }
}

fn blueprint(job: &Job, host: Host, contact: &Contact, has_broker: bool) -> Blueprint {
    let policy = &job.policy;
    Blueprint {
        policy: policy.clone(),
        host,
        matches: job.session.as_ref().map_or_else(|| scan(policy), |member| member.runs.linux.scanner.scan(policy)),
        replaced: [resolver_files(policy), ssh_config_files(policy, host)].concat(),
        has_broker,
        watches: job.watches,
        proxy: contact.on_host.as_ref().map(|door| door.address),
        journal: private_folders::journal(&job.site),
    }
}

fn start_of(job: &Job, contact: &Contact) -> Start {
    let credentials = contact.on_host.as_ref().map(|door| &door.credentials);
    let variables = match contact.port {
        Some(port) => job.variables_for_proxy(port, credentials, !lists_whole_loopback(&job.policy.network)),
        None => job.variables.clone(),
    };
    Start {
        program: job.program.clone(),
        arguments: job.arguments.clone(),
        variables: variables.into_iter().collect(),
        cwd: job.cwd.clone(),
        timeout: job.timeout,
        may_linger: false,
    }
}

fn ending(policy: &Policy, relay: &Relay, exit: &Exit) -> Ending {
    if let Some(attempts) = &exit.attempts {
        relay.note_watched(|| (hedgerow_linux::denials(policy, attempts), !attempts.overflowed));
    }
    Ending { status: ExitStatus::from_raw(exit.wait_status), timed_out: exit.timed_out, limit_hit: exit.limit_hit }
}

#[derive(Debug)]
struct Started {
    run: Supervised,
    policy: Arc<Policy>,
    relay: Arc<Relay>,
}

impl Running for Started {
    fn id(&self) -> u32 {
        self.run.id()
    }

    fn kill(&self) {
        self.run.signal(rustix::process::Signal::KILL.as_raw());
    }

    fn signal(&self, signal: i32) {
        self.run.signal(signal);
    }

    fn wait(&self) -> Result<Ending> {
        self.run.wait().map(|exit| ending(&self.policy, &self.relay, &exit)).map_err(setup_error)
    }

    fn has_ended(&self) -> bool {
        self.run.has_ended()
    }

    fn has_processes(&self) -> bool {
        self.run.has_processes()
    }

    fn end_all(&self) {
        self.run.end_all();
    }

    fn end_notice(&self) -> Option<BorrowedFd<'_>> {
        Some(self.run.end_notice())
    }
}
