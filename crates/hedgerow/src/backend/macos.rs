//! It is built on every Unix, so that Linux's tests and lints cover it too.

use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use hedgerow_macos::launch::{self, Refusal};
use hedgerow_macos::{Facts, Plan, SANDBOX_EXEC};
use hedgerow_policy::{Guarantees, RealDisk};
use hedgerow_proxy::{Credentials, Entrance, RunningProxy};

use super::{Ending, Job, Running, plain};
use crate::error::{FREE_RESOURCES, Step};
use crate::mutex::lock;
use crate::{Error, Result};

pub(super) fn spawn(job: &Job, streams: [File; 3]) -> Result<(Arc<dyn Running>, Guarantees)> {
    let (run, command, guarantees) = Run::prepare(job)?;
    Ok((Arc::new(Started::new(run, command, streams)?), guarantees))
}

pub(super) fn run_in_place(job: &Job) -> Result<(Ending, Guarantees)> {
    let (run, command, guarantees) = Run::prepare(job)?;
    // An inherited socket or file would reach past the policy.
    close_fds::set_fds_cloexec(3, &[]);
    let must_return = job.watches || job.policy.network.list().is_some() || job.git.is_some();
    let ending = plain::run_tree_in_place(command, job.timeout, must_return).map_err(launcher_error)?;
    Ok((run.finish(ending)?, guarantees))
}

/// The launcher's command line, up to the program.
pub(crate) fn wrapper(job: &Job) -> Result<Vec<OsString>> {
    if job.policy.network.list().is_some() {
        return Err(Error::NoBackend(
            "a host list needs a proxy, and a wrapped command line has none; spawn it instead",
        ));
    }
    settle(job)?;
    Ok(Plan::new(&job.policy, &super::seatbelt_facts(&job.policy))?
        .wrap(launch::loader_prefix(&job.program, &job.variables)))
}

fn settle(job: &Job) -> Result<Guarantees> {
    job.settle(&hedgerow_macos::gives(&job.policy), |_| "macOS cannot offer it, so take it out of `require`".to_owned())
}

/// The program was found beforehand, so what could not be executed is the launcher.
fn launcher_error(error: Error) -> Error {
    let Error::Exec { cause, .. } = error else { return error };
    let remedy = "check that it exists, and that the command line and environment fit in 1 MiB".to_owned();
    Error::Setup { step: format!("start {SANDBOX_EXEC}"), cause: cause.to_string(), remedy }
}

#[derive(Debug)]
struct Run {
    job: Job,
    plan: Plan,
    log_tag: Option<u64>,
    /// Reading the log is slow, and a session watches every command.
    explains_success: bool,
    started: Instant,
    refusal: OnceLock<Option<Refusal>>,
    /// A proxy that lasts as long as what the command leaves running, so that nothing else can take its port.
    lasting_proxy: Mutex<Option<Arc<RunningProxy>>>,
}

impl Run {
    /// Starts the proxy, if there is a host list.
    fn prepare(job: &Job) -> Result<(Self, Command, Guarantees)> {
        let guarantees = settle(job)?;
        launch::check_program(&job.program, &job.variables, &job.cwd, &job.policy)
            .map_err(|cause| Job::exec_error(&job.program, cause))?;
        let log_tag = job.watches.then(|| RandomState::new().hash_one(std::process::id()));
        let mut facts = Facts { log_tag, ..super::seatbelt_facts(&job.policy) };
        let (mut variables, mut lasting_proxy) = (job.variables.clone(), None);
        if job.policy.network.list().is_some() {
            // Every program on the machine can reach the listener, so only this command is told the password.
            let credentials = Credentials::random().step("start the proxy", FREE_RESOURCES)?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).step("start the proxy", FREE_RESOURCES)?;
            let port = listener.local_addr().step("start the proxy", FREE_RESOURCES)?.port();
            let is_direct = !job.policy.network.publish.is_empty();
            (facts.proxy_port, variables) = (Some(port), job.variables_for_proxy(port, Some(&credentials), is_direct));
            let (proxy, entrances) = (job.proxy()?.credentials(credentials), vec![Entrance::Proxy(listener)]);
            match job.may_linger() {
                true => lasting_proxy = Some(job.relay.start_lasting(proxy, entrances)?),
                false => job.relay.start(proxy, entrances)?,
            }
        }
        let plan = Plan::new(&job.policy, &facts)?;
        let argv = [&job.program].into_iter().chain(&job.arguments).cloned();
        let mut command =
            launch::command(&plan, launch::loader_prefix(&job.program, &variables).into_iter().chain(argv));
        command.env_clear().envs(variables).current_dir(job.cwd.to_host());
        let (started, refusal, lasting_proxy) = (Instant::now(), OnceLock::new(), Mutex::new(lasting_proxy));
        let explains_success = job.session.is_none();
        Ok((
            Self { job: job.clone(), plan, log_tag, explains_success, started, refusal, lasting_proxy },
            command,
            guarantees,
        ))
    }

    fn finish(&self, ending: Ending) -> Result<Ending> {
        if let Some(Refusal { cause, remedy }) = self.refusal.get_or_init(|| launch::refusal(&self.plan, ending.status))
        {
            return Err(Error::Setup {
                step: "apply the Seatbelt policy".into(),
                cause: cause.clone(),
                remedy: (*remedy).into(),
            });
        }
        if let Some(tag) = self.log_tag.filter(|_| self.explains_success || !ending.status.success()) {
            let attempts = || hedgerow_macos::log::attempts(tag, self.started.elapsed());
            self.job.relay.note_watched(|| (self.job.policy.denials(&attempts(), &RealDisk), false));
        }
        Ok(ending)
    }
}

#[derive(Debug)]
struct Started {
    run: Run,
    process: Arc<dyn Running>,
}

impl Started {
    fn new(mut run: Run, command: Command, streams: [File; 3]) -> Result<Self> {
        let spawn = if run.job.may_linger() { plain::spawn_lingering } else { plain::spawn_tree };
        let process = spawn(command, streams, run.job.timeout).map_err(launcher_error)?;
        // The session holds this, and could never be dropped if this held the session.
        (run.job.session, run.job.host_asker, run.job.git) = (None, None, None);
        Ok(Self { run, process })
    }

    fn close_proxy_if_unused(&self) {
        let proxy = lock(&self.run.lasting_proxy).take_if(|_| !self.process.has_processes());
        proxy.and_then(Arc::into_inner).map(RunningProxy::finish);
    }
}

impl Running for Started {
    fn id(&self) -> u32 {
        self.process.id()
    }

    fn kill(&self) {
        self.process.kill();
    }

    fn signal(&self, signal: i32) {
        self.process.signal(signal);
    }

    fn wait(&self) -> Result<Ending> {
        let ending = self.process.wait()?;
        self.close_proxy_if_unused();
        self.run.finish(ending)
    }

    fn has_ended(&self) -> bool {
        self.process.has_ended()
    }

    fn has_processes(&self) -> bool {
        self.process.has_processes()
    }

    fn end_all(&self) {
        self.process.end_all();
        self.close_proxy_if_unused();
    }

    fn end_notice(&self) -> Option<BorrowedFd<'_>> {
        self.process.end_notice()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, pipe};
    use std::os::fd::OwnedFd;
    use std::os::unix::process::ExitStatusExt;
    use std::time::Duration;

    use hedgerow_policy::{Os, Permissions};

    use super::*;
    use crate::allowance::Allowance;
    use crate::{ChildOutput, Manager, Session};

    struct Mac {
        manager: Manager,
        _folders: [tempfile::TempDir; 2],
    }

    impl Mac {
        fn new(permissions: Permissions) -> Self {
            let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let variables = [("HOME".into(), folders[1].path().into()), ("PATH".into(), "/usr/bin:/bin".into())];
            let mut manager = Manager::with_environment(folders[0].path(), permissions, variables).unwrap();
            Arc::make_mut(&mut manager.site).os = Os::Macos;
            Self { manager, _folders: folders }
        }
    }

    /// Starts what the back end would have `sandbox-exec` run, as it would: in its place. Also returns its output.
    fn start_without_seatbelt(command: &crate::Command) -> (Arc<dyn Running>, File) {
        let job = Job::prepare(command, None).unwrap();
        let (run, launcher, _) = Run::prepare(&job).unwrap();
        assert_eq!(launcher.get_program(), SANDBOX_EXEC);

        let mut argv = launcher.get_args().skip_while(|word| *word != "--").skip(1);
        let mut command = Command::new(argv.next().unwrap());
        command.args(argv).env_clear().envs(launcher.get_envs().map(|(name, value)| (name, value.unwrap())));
        let (reader, writer) = pipe().unwrap();
        let streams =
            [File::open("/dev/null").unwrap(), OwnedFd::from(writer).into(), File::create("/dev/null").unwrap()];
        let started = Arc::new(Started::new(run, command, streams).unwrap());
        job.session.inspect(|member| member.runs.add(vec![job.program], started.clone(), None));
        (started, OwnedFd::from(reader).into())
    }

    /// A bare pipe ends only when no process holds it.
    fn read_all(mut output: impl Read) -> String {
        let mut printed = String::new();
        output.read_to_string(&mut printed).unwrap();
        printed
    }

    fn run_without_seatbelt(permissions: Permissions, line: &str, timeout: Option<Duration>) -> (Ending, String) {
        let mac = Mac::new(permissions);
        let mut command = mac.manager.command("sh");
        command.args(["-c", line]).timeout = timeout;
        let (started, output) = start_without_seatbelt(&command);
        (started.wait().unwrap(), read_all(output))
    }

    const SERVER: &str = "(sleep 30; echo survived) & echo $HTTPS_PROXY";

    #[test]
    fn what_a_sessions_command_leaves_stays_with_its_proxy_until_it_is_stopped_or_the_session_ends() {
        let mut permissions = Permissions::default();
        permissions.network.allow = Some(Vec::new());
        let mac = Mac::new(permissions);
        let mut session = Session::new(mac.manager.clone());
        let [(first, first_pipe, port), (second, second_pipe, _)] = [(); 2].map(|()| {
            let (started, pipe) = start_without_seatbelt(session.command("sh").unwrap().args(["-c", SERVER]));
            let mut output = ChildOutput::new(pipe, started.clone(), Allowance::new(None, started.clone()));
            let (later, sink) = std::io::pipe().unwrap();
            output.send_later_output_to(sink);
            let port: u16 = read_all(output).trim().rsplit(':').next().unwrap().parse().unwrap();
            assert!(started.wait().unwrap().status.success());
            // As dropping a `Child` does.
            started.kill();
            (started, later, port)
        });
        let listed = |session: &Session| Vec::from_iter(session.live_commands().iter().map(|it| (it.id, it.has_ended)));
        assert_eq!(listed(&session), [(first.id(), true), (second.id(), true)]);
        assert!(std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok());

        assert!(session.stop(first.id()));
        assert_eq!((read_all(first_pipe), listed(&session)), (String::new(), vec![(second.id(), true)]));
        drop(session);
        assert_eq!((read_all(second_pipe), second.has_processes()), (String::new(), false));
    }

    #[test]
    fn nothing_stays_of_a_command_that_is_killed_times_out_or_has_a_grant_of_its_own() {
        let mac = Mac::new(Permissions::default());
        let mut session = Session::new(mac.manager.clone());
        let line = format!("trap '' TERM; {SERVER}; trap - TERM; [ $0 = exit ] || wait");
        for ending in ["kill", "timeout", "exit"] {
            let mut command = session.command("sh").unwrap();
            command.args(["-c", &line, ending]).timeout = (ending == "timeout").then(|| Duration::from_millis(200));
            command.session.as_mut().unwrap().has_own_grant = ending == "exit";
            let (started, mut output) = start_without_seatbelt(&command);
            if ending == "kill" {
                output.read_exact(&mut [0]).unwrap();
                started.kill();
            }
            assert_eq!(started.wait().unwrap().timed_out, ending == "timeout");
            assert_eq!((session.live_commands(), read_all(output).trim()), (Vec::new(), ""), "{ending}");
        }
    }

    #[test]
    fn the_commands_ending_is_its_own_and_its_group_ends_with_it() {
        let run = |line, timeout| run_without_seatbelt(Permissions::default(), line, timeout);
        let (ending, printed) = run("(sleep 30; echo survived) & test -d $TMPDIR && echo $TMPDIR; exit 3", None);
        assert_eq!(ending.status.code(), Some(3));
        assert!(printed.contains("hedgerow") && printed.ends_with("/tmp\n"), "{printed}");
        assert_eq!(run("kill -USR1 $$", None).0.status.signal(), Some(signal_hook::consts::SIGUSR1));
        assert!(run("sleep 30", Some(Duration::from_millis(50))).0.timed_out);
    }

    #[test]
    fn a_host_list_points_the_command_at_a_proxy_with_a_password() {
        let mut permissions = Permissions::default();
        permissions.network.allow = Some(Vec::new());
        let (_, printed) = run_without_seatbelt(permissions, "echo $HTTPS_PROXY", None);
        assert!(printed.starts_with("http://") && printed.contains("@127.0.0.1:"), "{printed}");
    }
}
