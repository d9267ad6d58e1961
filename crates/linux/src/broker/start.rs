//! Setting the broker up, in the order of the methods here.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use hedgerow_policy::{AbsPath, Access, Policy};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open, set_child_subreaper};
use rustix::rand::{GetRandomFlags, getrandom};

use super::duties::Duty;
use super::grants::{self, Granted};
use super::layout::Layout;
use super::serving::{Server, Serving, Sleeper};
use super::sys::notify::{self, Listener};
use super::sys::{memory, socket};
use super::{Brief, Duties, Run, filter, forwarder, nesting, tree};
use crate::Host;
use crate::launch::channel::Channel;
use crate::launch::error::{Failure, Result, Step};
use crate::launch::messages::Event;
use crate::launch::namespaces;
use crate::launch::ruleset::Ruleset;
use crate::launch::stamps::Stamps;

/// Lies at the same address in init and, until `exec`, in the command's process.
static LANDMARK: u8 = 0;

#[derive(Debug)]
pub(crate) struct Prepared<'a> {
    brief: &'a Brief,
    host: Host,
    duties: Duties,
    ledger: Option<&'a OwnedFd>,
    streams: Vec<((u64, u64), Access)>,
    /// Only the broker tier needs it before the broker's thread starts.
    layout: Option<Layout>,
    granted: Option<Granted>,
    /// In a sandbox that stands by: what the rules were made for.
    stamps: Option<Stamps>,
}

impl<'a> Prepared<'a> {
    /// In init, before it forks the command's process.
    pub fn new(brief: &'a Brief, host: Host, ledger: Option<&'a OwnedFd>, stands_by: bool) -> Result<Self> {
        let own = pidfd_open(getpid(), PidfdFlags::empty());
        let duties = Duties {
            enforces: !host.has_namespaces,
            watches: brief.watches,
            has_signal_scope: host.has_signal_scope(),
            takes_descriptors: own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok(),
        };
        let streams = grants::stream_identities();
        let layout = duties.enforces.then(|| layout_of(brief));
        layout.as_ref().map_or(Ok(()), |layout| confine_init(layout, host))?;
        Ok(Self { brief, host, duties, ledger, streams, layout, granted: None, stamps: stands_by.then(Stamps::new) })
    }

    /// In init, in the broker tier, before the command's process enforces `ruleset`.
    pub fn add_rules(&mut self, ruleset: &Ruleset) -> Result<()> {
        let mut note = |path: &AbsPath, held| self.stamps.iter_mut().for_each(|stamps| stamps.note(path, held));
        let granted = self.layout.as_ref().map(|layout| Granted::for_command(layout, ruleset, &mut note));
        self.granted = granted.transpose().step("add the Landlock rules")?;
        Ok(())
    }

    pub fn take_stamps(&mut self) -> Option<Stamps> {
        self.stamps.take()
    }

    /// In the command's process, once it needs no more sockets or files: traps its calls, and hands init the listener.
    pub fn connect(&self, init: &Channel) -> Result<()> {
        // The filter traps `sendmsg`, and nobody listens yet. It lets one pass that carries this number, which `exec` wipes.
        let mut number = [0; 8];
        getrandom(&mut number, GetRandomFlags::empty()).step("draw a random number")?;
        let number = [0, 1].map(|half| u32::from_ne_bytes(number.as_chunks().0[half]));
        let listener = notify::install(&filter::program(self.duties, number));
        if listener.as_ref().is_err_and(|errno| *errno == Errno::BUSY) && self.duties.enforces {
            // An outer broker takes note of the streams and the files now.
            if self.stamps.is_some() {
                return Err(Failure::Stale);
            }
            match nesting::narrow(self.brief) {
                // What has the listener is not a broker that can take a policy.
                Err(Errno::INVAL) => {}
                Err(Errno::NETUNREACH) => {
                    let cause = io::Error::other("an allow-list inside it needs the outer run to have --network");
                    return Err(cause).step("use the outer sandbox's broker");
                }
                Err(Errno::BUSY) => {
                    let cause = io::Error::other("another program in it has made Landlock rules of its own");
                    return Err(cause).step("use the outer sandbox's broker");
                }
                narrowed => {
                    let (mark, sees_all) = narrowed.step("use the outer sandbox's broker")?;
                    if !sees_all {
                        forwarder::stop_calls(self.duties)?;
                    }
                    init.send(&Event::Narrowed { mark, sees_all }).step("tell init of the outer broker")?;
                    return if sees_all { Ok(()) } else { forwarder::wait_for_tracer(init) };
                }
            }
        }
        let listener = listener.step("install the broker's seccomp filter").map_err(Failure::or_broker_refusal)?;
        hand_over(init, listener, number).step("hand the seccomp listener to the broker")
    }

    /// In init: takes the listener. The command must not start before.
    pub fn start(self, command: Pid, channel: &Channel) -> Result<Serving<'a>> {
        let listener = match channel.receive_with().step("receive the seccomp listener")? {
            Some((Event::Failed(failure), _)) => return Err(failure),
            Some((Event::Narrowed { mark, sees_all }, _)) => {
                if !sees_all {
                    forwarder::start(command, channel)?;
                }
                return Ok(Serving(Server::Outer(mark)));
            }
            other => {
                other.and_then(|(_, mut sent)| sent.pop()).ok_or(Errno::MFILE).step("receive the seccomp listener")?
            }
        };
        let landmark = (&raw const LANDMARK).addr() as u64;
        let readable = memory::read(command.as_raw_pid(), landmark, &mut [0]);
        readable.step("read the command's memory").map_err(Failure::or_broker_refusal)?;

        let is_elsewhere = !self.duties.enforces && !self.brief.policy.network.is_open();
        let open =
            || rustix::fs::open(format!("/proc/{}/ns/net", command.as_raw_pid()), OFlags::CLOEXEC, Mode::empty());
        let network = is_elsewhere.then(open).transpose().step("find the command's network namespace")?;
        let has_work = self.duties.has(Duty::Files);
        let sleeper = Sleeper { prepared: self, listener: Listener::new(listener), network };
        let mut serving = Serving(Server::Asleep(Box::new(sleeper)));
        if has_work {
            serving.wake()?;
        }
        Ok(serving)
    }

    pub(super) fn into_parts(self) -> Result<(Arc<Run>, Option<Granted>)> {
        let layout = self.layout.unwrap_or_else(|| layout_of(self.brief));
        let mut run = Run::new(self.host, self.duties, layout, self.brief.proxy, tree::own_init());
        run.streams = self.streams.into();
        run.ledger.0 = self.ledger.map(OwnedFd::try_clone).transpose().step("open the session's ledger of sockets")?;
        Ok((Arc::new(run), self.granted))
    }
}

fn layout_of(brief: &Brief) -> Layout {
    Layout::new(Policy::clone(&brief.policy), &brief.matches, None)
}

/// The command's Landlock domain will lie inside init's: init can read it and signal it, and not the other way round.
fn confine_init(layout: &Layout, host: Host) -> Result<()> {
    set_child_subreaper(Some(getpid())).step("adopt orphaned processes")?;
    // With no new privileges, the bounding set does not matter. It takes a capability to empty it.
    rustix::thread::set_no_new_privs(true).step("forbid new privileges")?;
    namespaces::drop_capabilities()?;
    let ruleset = Ruleset::new(host.without_socket_rules())?;
    grants::for_broker(layout, &ruleset).step("add the broker's Landlock rules")?;
    ruleset.enforce()
}

fn hand_over(init: &Channel, listener: OwnedFd, number: [u32; 2]) -> io::Result<()> {
    let words = [libc::SOL_SOCKET, libc::SCM_RIGHTS, listener.as_raw_fd()].map(i32::to_ne_bytes);
    let control = [&20u64.to_ne_bytes()[..], words.as_flattened()].concat();
    socket::send(init.as_fd(), [&[], &Channel::frame(&Event::Ready)?, &control], libc::MSG_NOSIGNAL, number)?;
    Ok(())
}
