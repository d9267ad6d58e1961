//! One run, from the user's side. It needs a process of its own: it takes over the standard streams and Ctrl-C.

use std::cell::Cell;
use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use hedgerow_policy::{AbsPath, Limits, Policy, RealDisk};
use serde::{Deserialize, Serialize};

use super::lookup::search_path;
use super::streams::Relay;
use super::{Canary, Connection, Exit, Order, Reply, Request, Size, find_program, repositories};
use crate::error::Step;
use crate::grants::Notice;
use crate::host::show;
use crate::plan::{discourage_network, is_within, repository_roots};
use crate::setup::Login;
use crate::sys::changes::NewFolders;
use crate::sys::console;
use crate::sys::files::Volumes;
use crate::text::{Environment, Wide, command_line, wide};
use crate::{Error, Facts, Host, Level, Plan, Result};

/// `CreateProcess` takes no longer working folder, with or without the `\\?\` prefix.
const MAX_FOLDER: usize = 258;

/// A command with its plan: all that a launcher process needs.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invocation {
    /// What confines it.
    pub plan: Plan,
    /// How long it may run.
    pub timeout: Option<Duration>,
    /// Whether it may run even if the network block is found not to work.
    pub may_lack_network_block: bool,
    /// The size of a new terminal for it, whose keys and screen are the launcher's standard input and output.
    pub terminal: Option<Size>,
    /// Whether what it leaves running stays, unless it is on a console or a terminal.
    pub may_linger: bool,
    limits: Limits,
    repository_roots: Vec<AbsPath>,
    executable: Wide,
    command_line: Wide,
    folder: AbsPath,
    environment: Wide,
}

fn host_wide(path: &Path) -> Wide {
    path.as_os_str().encode_wide().collect()
}

impl Host {
    /// Plans `policy` for `argv` in `folder`, and finds the program. It changes no permissions.
    pub fn invocation(&self, policy: &Policy, level: Level, argv: &[Wide], folder: &AbsPath) -> Result<Invocation> {
        let [name, arguments @ ..] = argv else { return Err(Error::new("start a command", "none was given")) };
        // This also resolves `subst` and mapped drives, which exist only for this logon.
        let real = fs::canonicalize(folder.to_host()).step(format_args!("enter {folder}"))?;
        let folder = AbsPath::from_host(&real).unwrap_or_else(|| folder.clone());
        if host_wide(&folder.to_host()).len() > MAX_FOLDER {
            let error =
                Error::new(format!("enter {folder}"), "Windows starts no process in a folder with so long a path");
            return Err(error.remedy("start in a folder above it"));
        }
        let variable = |(name, value): (&std::ffi::OsString, &std::ffi::OsString)| {
            (host_wide(name.as_ref()), host_wide(value.as_ref()))
        };
        let mut environment: Environment = policy.variables.iter().map(variable).collect();
        if level == Level::Unelevated && !policy.network.is_open() {
            discourage_network(&mut environment, &host_wide(&self.ssh_stubs()?.to_host()));
        }
        let program = find_program(&String::from_utf16_lossy(name), &folder, &environment, level, &RealDisk)?;
        let shell = host_wide(&self.shell().to_host());
        let (executable, command_line) = command_line(&host_wide(&program.to_host()), arguments, &shell)?;

        let real = |path: &AbsPath| policy.follow(&folder, path.as_bytes(), &RealDisk);
        let tools = search_path(&environment).into_iter().filter(|path| is_within(path, &self.home));
        let needed = tools.map(|path| real(&path)).chain(real(&program).parent()).chain([folder.clone()]).collect();
        let plan = Plan::new(policy, level, &Facts { needed, ..self.facts(policy, level)? }, &RealDisk)?;
        plan.variables.iter().for_each(|(name, value)| environment.set(name, wide(value)));
        let environment = environment.block()?;
        Ok(Invocation {
            plan,
            timeout: None,
            may_lack_network_block: false,
            terminal: None,
            may_linger: false,
            limits: policy.limits,
            repository_roots: repository_roots(policy),
            executable,
            command_line,
            folder,
            environment,
        })
    }

    /// Confines and runs the command on this process's standard streams. Nothing of it is left running afterwards.
    ///
    /// `orders` can resize or end it. `tell` is as in [`Connection::run`].
    pub fn run(&self, mut invocation: Invocation, orders: Receiver<Order>, tell: &dyn Fn(Reply)) -> Result<Exit> {
        let account = invocation.plan.account.clone();
        let login = account.as_ref().map(|(account, _)| Ok(self.credentials()?.login(*account).clone())).transpose()?;
        // First, so that a system which keeps no lists is found out before any of the user's files is touched.
        let outside = self.canary_file(account.as_ref().map(|(_, group)| group))?;
        let warn = |outcome: Result<()>| outcome.unwrap_or_else(|error| show(Notice::Narrowed(error.to_string())));

        let grants = self.grants(&show);
        let lease = grants.apply(&mut invocation.plan)?;
        warn(self.start_background_grant(&invocation.plan));
        let watch = |root: &AbsPath| Some((root.clone(), login.as_ref()?, NewFolders::watch(root).ok()?));
        let watch_all = || invocation.repository_roots.iter().filter_map(watch).collect::<Vec<_>>();
        let watches = Cell::new(watch_all());
        let hand_back = |next_watches| {
            for (root, login, new_folders) in watches.replace(next_watches) {
                hand_back_repositories(&root, new_folders, login, &invocation.plan);
            }
        };
        let outcome = self.supervise(&invocation, login.as_ref(), outside, orders, &|reply| {
            if let Reply::Exited(_) = reply {
                hand_back(watch_all());
            }
            tell(reply);
        });
        hand_back(Vec::new());
        warn(grants.release(lease));
        outcome
    }

    fn supervise(
        &self,
        invocation: &Invocation,
        login: Option<&Login>,
        outside: AbsPath,
        orders: Receiver<Order>,
        tell: &dyn Fn(Reply),
    ) -> Result<Exit> {
        let Invocation { plan, may_lack_network_block, .. } = invocation;
        let interrupted = console::catch_interrupts().step("catch Ctrl-C")?;
        let listen = |_| {
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| Ok((socket.local_addr()?.port(), socket)))
        };
        let listener = plan.network_rules.as_ref().map(listen).transpose().step("test the network block")?;
        let canary = Canary::new(plan, outside, listener.as_ref().map(|(port, _)| *port));
        let runner = Connection::open(&self.runner(plan.level)?, login, &self.state.to_host().join("session.lock"))?;
        let (relay, streams) =
            Relay::start(&runner.process, invocation.terminal).step("pass on the standard streams")?;
        let request = Request {
            level: plan.level,
            restricting: plan.restricting.clone(),
            canary: Canary { may_lack_network_block: *may_lack_network_block, ..canary },
            executable: invocation.executable.clone(),
            command_line: invocation.command_line.clone(),
            folder: host_wide(&invocation.folder.to_host()),
            environment: invocation.environment.clone(),
            desktop: runner.desktop.name.clone(),
            streams,
            limits: invocation.limits,
            may_linger: invocation.may_linger && relay.is_idle,
        };
        let (console, mut size) = (&relay, relay.console_size());
        let next_order = move || {
            let resized = || console.console_size().filter(|now| size.replace(*now) != Some(*now)).map(Order::Resize);
            let interrupt = interrupted.load(Ordering::Relaxed).then_some(Order::Terminate);
            interrupt.or_else(|| orders.try_recv().ok()).or_else(resized)
        };
        let outcome = runner.run(request, invocation.timeout, next_order, tell);
        drop(runner);
        relay.finish();
        outcome
    }
}

/// The user's git distrusts a repository that the account owns. If this fails, git's own message says what to do.
fn hand_back_repositories(root: &AbsPath, new_folders: NewFolders, login: &Login, plan: &Plan) {
    let everything = || vec![root.to_host().into_owned()];
    for path in repositories::owned_parts(new_folders.list().unwrap_or_else(|_| everything())) {
        let _ = AbsPath::from_host(&path).map(|path| Volumes.take_over(&path, &login.sid, &plan.user));
    }
}
