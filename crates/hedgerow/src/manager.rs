use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hedgerow_linux::HostDisk;
use hedgerow_policy::{AbsPath, Permissions, Policy, Site};

use crate::helper::Helper;
use crate::last_policy::LastPolicy;
use crate::{Backend, Command, Result, site};

/// One workspace and the permissions that its commands get. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Manager {
    pub(crate) permissions: Arc<Permissions>,
    pub(crate) site: Arc<Site>,
    helper: Option<PathBuf>,
    /// Only a session has one.
    pub(crate) last_policy: Option<Arc<LastPolicy>>,
}

impl Manager {
    /// Takes the home folder, and the environment that commands inherit, from this process as it is now.
    pub fn new(workspace: impl AsRef<Path>, permissions: impl Into<Permissions>) -> Result<Self> {
        Self::with_environment(workspace, permissions, std::env::vars_os())
    }

    /// As [`Manager::new`], with `variables` in place of this process's environment.
    pub fn with_environment(
        workspace: impl AsRef<Path>,
        permissions: impl Into<Permissions>,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let site = site::of_this_host(workspace.as_ref(), variables)?;
        Ok(Self { permissions: Arc::new(permissions.into()), site: Arc::new(site), helper: None, last_policy: None })
    }

    /// The same workspace with other permissions.
    #[must_use]
    pub fn with_permissions(&self, permissions: impl Into<Permissions>) -> Self {
        Self { permissions: Arc::new(permissions.into()), ..self.clone() }
    }

    /// Names the helper executable, for a program that does not call [`crate::init`] and does not have Hedgerow's
    /// executables beside it or on `PATH`.
    #[must_use]
    pub fn with_helper(self, executable: impl Into<PathBuf>) -> Self {
        Self { helper: Some(executable.into()), ..self }
    }

    pub fn workspace(&self) -> &AbsPath {
        &self.site.workspace
    }

    pub fn permissions(&self) -> &Permissions {
        &self.permissions
    }

    /// The rules that a command started now would get.
    pub fn policy(&self) -> Result<Policy> {
        Ok(Policy::resolve(&self.permissions, &self.site, &HostDisk)?)
    }

    /// The same for the site of one command. `is_likely` is as for [`LastPolicy::resolve`].
    pub(crate) fn policy_at(&self, site: &Site, is_likely: impl FnOnce(&Arc<Policy>)) -> Result<Arc<Policy>> {
        Ok(match &self.last_policy {
            Some(last) => last.resolve(&self.permissions, site, &HostDisk, is_likely)?,
            None => Arc::new(Policy::resolve(&self.permissions, site, &HostDisk)?),
        })
    }

    /// Whether the permissions call for a sandbox. It does not depend on the host.
    pub fn should_sandbox(&self) -> bool {
        self.permissions.should_sandbox()
    }

    /// The back end that this host has, needed or not.
    pub fn host_backend(&self) -> Option<Backend> {
        Backend::of(self.site.os, self.permissions.windows_level)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::new(self.clone(), program.as_ref())
    }

    /// A helper that takes a command line, which the calling program's own executable does not.
    pub(crate) fn installed_helper(&self) -> Option<Helper> {
        if self.helper.is_some() { self.find_helper() } else { Helper::search(&self.site) }
    }

    pub(crate) fn find_helper(&self) -> Option<Helper> {
        Helper::find(self.helper.as_deref(), &self.site)
    }
}
