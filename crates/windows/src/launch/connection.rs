//! The launcher's side of one runner.

use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::AsHandle;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::runner::only_for;
use super::{Exit, Order, Reply, Request, receive, send};
use crate::acl::rights::GENERIC_ALL;
use crate::acl::{Ace, Reach, Sid};
use crate::digest::random_name;
use crate::error::Step;
use crate::setup::Login;
use crate::sys::desktop::{self, Desktop, Station};
use crate::sys::job::Job;
use crate::sys::pipe::{Flow, Listener};
use crate::sys::process::Process;
use crate::sys::security;
use crate::sys::shell::{Known, known_folder};
use crate::sys::spawn::{Image, Suspended};
use crate::sys::token::Token;
use crate::text::{Wide, command_line, wide};
use crate::{Error, Result, state_file};

/// Antivirus may hold a new executable back for a long time.
pub(super) const CONNECT_LIMIT: Duration = Duration::from_secs(60);
/// How often the launcher looks at the clock, for Ctrl-C and for a resized window.
const POLL: Duration = Duration::from_millis(50);
/// Every specific right to a window station, and `READ_CONTROL`, without which a process hangs as it starts.
const STATION_RIGHTS: u32 = 0x2_037F;
/// Every specific right to a desktop except switching to it, and `READ_CONTROL`.
const DESKTOP_RIGHTS: u32 = 0x2_00FF;
/// Looking up and creating objects and folders. MSYS2 and Cygwin do not start without it.
const NAMED_OBJECT_RIGHTS: u32 = 0xF;

/// A runner that has proved who it is. Dropping this ends it, and everything that it started.
#[derive(Debug)]
pub struct Connection {
    /// The runner.
    pub process: Process,
    /// The desktop for the command.
    pub desktop: Desktop,
    orders: File,
    replies: File,
    _job: Job,
    _runner_desktop: Desktop,
    _station: Station,
}

impl Connection {
    /// Starts `runner`: as `login`, or else as this user.
    ///
    /// `lock` is a file that all the user's launchers share.
    pub fn open(runner: &Path, login: Option<&Login>, lock: &Path) -> Result<Self> {
        let identity = Token::current().and_then(|token| Ok((token.user()?, token.logon_sids()?)));
        let (user, logon) = identity.step("read this process's token")?;
        if logon.is_empty() {
            return Err(
                Error::new("start the runner", "this process has no logon session").remedy("do not run as SYSTEM")
            );
        }
        let account = login.map(|login| &login.sid);
        // An elevated-level runner has the logon SID and its command does not. An unelevated command does.
        let closed = only_for(logon.iter().filter(|_| login.is_some()).chain([&user]));
        let station = admit_to_session(&logon, account, lock)?;
        let runner_desktop = station.desktop(&closed).step("create the runner's desktop")?;
        let desktop = command_desktop(&station, &user, account.map_or(&logon, std::slice::from_ref))?;

        let name = random_name().step("name the runner's pipes")?;
        let mut admitted = only_for([&user]);
        admitted.entries.extend(account.map(|account| Ace::allow(account, GENERIC_ALL, Reach::Object)));
        let listen = |flow| Listener::new(&name, flow, &admitted).step("create the runner's pipes");
        let (orders, replies) = (listen(Flow::ToClient)?, listen(Flow::ToServer)?);

        let arguments = ["serve", &name, &std::process::id().to_string()].map(wide);
        let (executable, line) = command_line(&runner.as_os_str().encode_wide().collect::<Wide>(), &arguments, &[])?;
        // A mapped drive does not exist for another account, so the runner starts in a folder that always does.
        let folder: Wide = known_folder(Known::System).step("find System32")?.as_os_str().encode_wide().collect();
        let image =
            Image { executable: &executable, command_line: &line, folder: &folder, desktop: &runner_desktop.name };
        let job = Job::new().step("create the runner's job")?;
        let who = login.map_or("this user", |login| &login.name);
        // One attempt only: retrying a wrong password would lock the account out.
        let started =
            Suspended::new(image, login).step(format_args!("start the runner {} as {who}", runner.display()))?;
        let release = || {
            security::set_dacl(started.process.as_handle(), &closed)?;
            security::set_dacl(started.thread.as_handle(), &closed)?;
            job.add(&started.process)?;
            started.resume()
        };
        release().inspect_err(|_| drop(started.process.terminate(125))).step("secure the runner")?;

        let process = started.process;
        let accept =
            |pipe: Listener| pipe.accept(&process, Some(CONNECT_LIMIT)).map_err(|error| lost(&process, &error));
        let (orders, replies) = (accept(orders)?, accept(replies)?);
        Ok(Self { process, desktop, orders, replies, _job: job, _runner_desktop: runner_desktop, _station: station })
    }

    /// Sends an order.
    pub fn send(&self, order: &Order) -> Result<()> {
        send(&mut &self.orders, order).map_err(|error| lost(&self.process, &error))
    }

    /// Runs `request` to its end. It passes on whatever `next_order` yields, and ends the command after `timeout`.
    ///
    /// `tell` hears of the start and, if processes remain after the command, of its end. The timeout does not bind those.
    pub fn run(
        &self,
        request: Request,
        timeout: Option<Duration>,
        mut next_order: impl FnMut() -> Option<Order> + Send,
        tell: &dyn Fn(Reply),
    ) -> Result<Exit> {
        self.send(&Order::Run(Box::new(request)))?;
        let started @ Reply::Started(_) = self.receive()? else { return Err(out_of_turn()) };
        tell(started);
        let has_ended = &AtomicBool::new(false);
        let (since, (finished, waiting), mut orders) = (Instant::now(), mpsc::channel::<()>(), &self.orders);
        // A failure to send means that the runner is gone, which the waiting thread reports.
        let watch = move || {
            while waiting.recv_timeout(POLL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if timeout.is_some_and(|timeout| since.elapsed() >= timeout) && !has_ended.load(Ordering::SeqCst) {
                    drop(send(&mut orders, &Order::Terminate));
                    return true;
                }
                while let Some(order) = next_order() {
                    drop(send(&mut orders, &order));
                    if order == Order::Terminate {
                        return false;
                    }
                }
            }
            false
        };
        std::thread::scope(|scope| {
            let (watcher, mut reply) = (scope.spawn(watch), self.receive());
            if let Ok(ended @ Reply::Exited(Exit { left_running: true, .. })) = reply {
                has_ended.store(true, Ordering::SeqCst);
                tell(ended);
                reply = self.receive();
            }
            drop(finished);
            let Reply::Exited(exit) = reply? else { return Err(out_of_turn()) };
            Ok(Exit { timed_out: watcher.join().unwrap_or(false), ..exit })
        })
    }

    /// Waits for the next reply. A failure that the runner reports becomes an error.
    pub fn receive(&self) -> Result<Reply> {
        match receive(&mut &self.replies).map_err(|error| lost(&self.process, &error))? {
            Reply::Failed(error) => Err(error),
            reply => Ok(reply),
        }
    }
}

pub(super) fn out_of_turn() -> Error {
    Error::new("follow the launch protocol", "a reply came out of turn")
}

fn command_desktop(station: &Station, user: &Sid, command: &[Sid]) -> Result<Desktop> {
    let mut dacl = only_for([user]);
    dacl.entries.extend(command.iter().map(|sid| Ace::allow(sid, DESKTOP_RIGHTS, Reach::Object)));
    station.desktop(&dacl).step("create the command's desktop")
}

/// A service's window station has no entry for the logon SID. And with that SID deny-only, the account needs entries
/// of its own. All of them end with the user's session.
fn admit_to_session(logon: &[Sid], account: Option<&Sid>, lock: &Path) -> Result<Station> {
    // A list is read and written back whole, so two launchers at once would lose an entry.
    let turn = state_file::lock_file(lock).and_then(|file| file.lock().map(|()| file));
    let _turn = turn.step(format_args!("lock {}", lock.display()))?;
    let station = Station::hidden().step("create a window station")?;
    for sid in logon.iter().chain(account) {
        station.add(&Ace::allow(sid, STATION_RIGHTS, Reach::Object)).step("open the window station")?;
    }
    if let Some(account) = account {
        desktop::add_to_named_objects(&Ace::allow(account, NAMED_OBJECT_RIGHTS, Reach::Object))
            .step("open BaseNamedObjects")?;
    }
    Ok(station)
}

/// If the runner has died, its exit code says more than the broken pipe does.
fn lost(runner: &Process, error: &io::Error) -> Error {
    match runner.wait(Some(Duration::from_millis(200))) {
        Ok(Some(code @ 1..)) => {
            Error::new("talk to the runner", format!("it ended with code {code:#x}")).remedy(match code {
                0xC000_0142 => "it could not reach a desktop: run Hedgerow in a session of a logged-on user",
                _ => "check that antivirus is not ending hedgerow-runner.exe, then run `hedgerow setup`",
            })
        }
        _ => Error::new("talk to the runner", error),
    }
}
