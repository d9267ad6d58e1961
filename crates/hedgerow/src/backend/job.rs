use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hedgerow_policy::{AbsPath, Guarantee, Guarantees, Permissions, Policy, Site, Variables, printable};

use super::{HostAsker, Relay};
use crate::git::PrivateGit;
use crate::helper::Helper;
use crate::session_runs::Membership;
use crate::{Backend, Command, Error, Result, private_folders, site};

/// A command with its policy resolved: all that a back end needs in order to start it.
#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub backend: Backend,
    pub permissions: Arc<Permissions>,
    pub site: Site,
    pub policy: Arc<Policy>,
    pub helper: Option<Helper>,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Variables,
    pub cwd: AbsPath,
    pub timeout: Option<Duration>,
    pub host_asker: Option<HostAsker>,
    /// Whether to watch for denials.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can watch"))]
    pub watches: bool,
    #[cfg(target_os = "linux")]
    pub head_start: super::linux::HeadStart,
    #[cfg(windows)]
    pub terminal: Option<crate::TerminalSize>,
    pub session: Option<Membership>,
    pub relay: Arc<Relay>,
    pub git: Option<Arc<PrivateGit>>,
}

impl Job {
    pub fn prepare(command: &Command, helper: Option<Helper>) -> Result<Self> {
        let job = Self::prepare_but_for_git(command, helper)?;
        job.git.iter().try_for_each(|git| git.begin(&job.policy)).map(|()| job)
    }

    /// [`Self::ready_git`] must follow before the command starts.
    pub fn prepare_but_for_git(command: &Command, helper: Option<Helper>) -> Result<Self> {
        let manager = &command.manager;
        let backend = match (manager.should_sandbox(), manager.host_backend()) {
            (false, _) => Backend::None,
            (true, Some(backend)) => backend,
            (true, None) => return Err(super::WINDOWS_IS_OFF),
        };
        let mut site = Site::clone(&manager.site);
        let cwd = site::working_folder(&site, command.cwd.as_deref())?;
        // Usually it is this program itself, whose files the site has already.
        let other_helper = helper.as_ref().filter(|helper| site.own_paths.last() != Some(&helper.path));
        site.own_paths.extend(other_helper.into_iter().flat_map(|helper| site::with_siblings(&helper.path)));
        site.needed_paths.push(cwd.clone());
        site.needed_paths.extend(program_in_host_tmp(command, &site));
        site.can_replace_tmp &= backend == Backend::Linux;
        #[cfg(target_os = "linux")]
        let head_start = super::linux::HeadStart::new(&mut site);
        let policy = manager.policy_at(&site, |_likely| {
            #[cfg(target_os = "linux")]
            head_start.claim_spare(command.session.as_ref(), _likely);
        })?;
        if let Some(limit) =
            policy.limits.for_back_end().filter(|_| !matches!(backend, Backend::Linux | Backend::Windows))
        {
            return Err(Error::UnenforceableLimit(limit));
        }
        if backend != Backend::None || policy.temp.is_some() {
            private_folders::prepare(&site, &policy)?;
        }
        let git = PrivateGit::new(
            &policy,
            &site,
            #[cfg(windows)]
            || Helper::executable(manager.find_helper().as_ref(), &policy),
        )?
        .map(Arc::new);

        let mut variables = policy.variables.clone();
        if let Some(pwd) = variables.get_mut(std::ffi::OsStr::new("PWD")).filter(|pwd| Path::new(pwd) != cwd.to_host())
        {
            // A name for the same folder through a link is kept, as a shell would keep it.
            if command.cwd.is_some() || site::real_path(Path::new(pwd)).ok().as_ref() != Some(&cwd) {
                *pwd = cwd.to_host().into_owned().into();
            }
        }
        variables.retain(|name, _| !command.removed_variables.contains(name));
        variables.extend(command.variables.clone());
        Ok(Self {
            backend,
            permissions: manager.permissions.clone(),
            site,
            policy,
            helper,
            program: command.program.clone(),
            arguments: command.arguments.clone(),
            variables,
            cwd,
            timeout: command.timeout,
            host_asker: command.host_asker.clone(),
            watches: command.watches,
            #[cfg(target_os = "linux")]
            head_start,
            #[cfg(windows)]
            terminal: command.terminal,
            session: command.session.clone(),
            relay: Arc::default(),
            git,
        })
    }

    /// It may start a thread.
    pub fn ready_git(&self) -> Result<()> {
        self.git.iter().try_for_each(|git| git.begin(&self.policy).map(|()| git.attend()))
    }

    /// The same job for a host where the private temp folder cannot be shown as `/tmp`.
    #[cfg(target_os = "linux")]
    pub fn with_host_tmp(&self) -> Result<Self> {
        let site = Site { can_replace_tmp: false, ..self.site.clone() };
        let policy = Arc::new(Policy::resolve(&self.permissions, &site, &hedgerow_linux::HostDisk)?);
        self.git.as_ref().map_or(Ok(()), |git| git.begin(&policy))?;
        let mut variables = self.variables.clone();
        // Those that the caller has set or removed stay so.
        for (name, value) in
            variables.iter_mut().filter(|(name, value)| self.policy.variables.get(*name) == Some(value))
        {
            value.clone_from(policy.variables.get(name).unwrap_or(&value.clone()));
        }
        for (name, value) in policy.variables.iter().filter(|(name, _)| !self.policy.variables.contains_key(*name)) {
            variables.entry(name.clone()).or_insert_with(|| value.clone());
        }
        Ok(Self { site, policy, variables, ..self.clone() })
    }

    /// Checks what the host `gives` against what the policy needs, and returns what will be enforced.
    pub fn settle(&self, gives: &Guarantees, remedy: impl Fn(Guarantee) -> String) -> Result<Guarantees> {
        let needs = self.policy.needs();
        let is_unmet =
            |guarantee: &&Guarantee| !gives.contains(guarantee) && !self.permissions.accept_missing.contains(guarantee);
        if let Some(&guarantee) = needs.iter().find(is_unmet) {
            return Err(Error::MissingGuarantee { guarantee, remedy: remedy(guarantee) });
        }
        Ok(super::enforced(&self.policy, gives))
    }

    /// Whether what the command leaves running may stay. It must have no access that its session lacks.
    pub fn may_linger(&self) -> bool {
        let can_ask = self.host_asker.is_some() && self.policy.network.list().is_some();
        self.session.as_ref().is_some_and(|member| !member.has_own_grant && !can_ask)
    }

    /// The command as it is, with no confinement.
    pub fn unconfined(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(&self.variables).current_dir(self.cwd.to_host());
        command
    }

    pub fn exec_error(program: &std::ffi::OsStr, cause: io::Error) -> Error {
        Error::Exec { program: printable(program.as_encoded_bytes()), cause }
    }
}

/// A program named by a path in `/tmp` means the host's, unless an earlier command made it in the private one.
fn program_in_host_tmp(command: &Command, site: &Site) -> Option<AbsPath> {
    let program = AbsPath::from_host(Path::new(&command.program))?;
    let private = site.private_folder.join("tmp").join(program.strip_prefix(&AbsPath::unix_root().join("tmp"))?);
    (!private.to_host().metadata().is_ok_and(|found| found.len() > 0)).then_some(program)
}
