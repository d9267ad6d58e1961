//! The executable that supervises a command, so that the embedding program is never forked.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hedgerow_policy::{AbsPath, Access, Policy, Site};

use crate::{Error, Result, site};

pub(crate) const LINUX_HELPER: &str = "hedgerow-linux-sandbox";
const INSTALLED: &str = if cfg!(windows) { "hedgerow.exe" } else { LINUX_HELPER };

static SERVES_AS_HELPER: AtomicBool = AtomicBool::new(false);

/// Lets this executable serve as the sandbox's helper, so that nothing else has to be installed. Call it first thing
/// in `main`. When the process was started as a helper, it does that job and never returns.
pub fn init() {
    #[cfg(windows)]
    crate::git::stand_in::act_if_named_git();
    let mut arguments = std::env::args_os().skip(1);
    match arguments.next().as_deref().and_then(|first| first.to_str()) {
        #[cfg(target_os = "linux")]
        Some(hedgerow_linux::launch::helper::ARGUMENT) => hedgerow_linux::launch::helper::main(),
        #[cfg(windows)]
        Some(hedgerow_windows::launch::helper::ARGUMENT) => hedgerow_windows::launch::helper::main(),
        #[cfg(windows)]
        Some(crate::wrap_windows::ARGUMENT) => crate::wrap_windows::main(),
        Some(crate::doctor::PROBE_ARGUMENT) => crate::doctor::attempt(arguments.next()),
        _ => SERVES_AS_HELPER.store(true, Ordering::Relaxed),
    }
}

/// This program's own executable, if it has called [`init`].
pub(crate) fn own_executable() -> Option<PathBuf> {
    static PATH: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::current_exe().ok());
    SERVES_AS_HELPER.load(Ordering::Relaxed).then(|| PATH.clone())?
}

#[derive(Clone, Debug)]
pub(crate) struct Helper {
    pub path: AbsPath,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Named,
    Own,
    /// Found by its name, where a command might have put it.
    Found,
}

impl Helper {
    pub fn find(named: Option<&Path>, site: &Site) -> Option<Self> {
        match named {
            Some(path) => Some(Self { path: site::real_path(path).ok()?, kind: Kind::Named }),
            None => own_executable()
                .and_then(|path| Some(Self { path: AbsPath::from_host(&path)?, kind: Kind::Own }))
                .or_else(|| Self::search(site)),
        }
    }

    /// Looks for the installed helper beside this program and on `PATH`, but never in the workspace.
    pub fn search(site: &Site) -> Option<Self> {
        let beside = std::env::current_exe().ok().and_then(|own| AbsPath::from_host(&own)?.parent());
        let folders = beside.into_iter().chain(site::search_path(site));
        let mut found = folders.filter_map(|folder| {
            let folder =
                site::real_path(&folder.to_host()).ok().filter(|folder| !folder.starts_with(&site.workspace))?;
            site::real_path(&folder.join(INSTALLED).to_host()).ok()
        });
        found.next().map(|path| Self { path, kind: Kind::Found })
    }

    /// What to execute. The helper runs unconfined, so one that a command could have planted is refused.
    pub fn executable(helper: Option<&Self>, policy: &Policy) -> Result<PathBuf> {
        let refuse = |cause: String| Error::Setup {
            step: "find the sandbox's helper".into(),
            cause,
            remedy: format!(
                "install {INSTALLED} on PATH, call hedgerow::init() in main, or name it with Manager::with_helper"
            ),
        };
        let Self { path, kind, .. } = helper.ok_or_else(|| refuse(format!("there is no {INSTALLED}")))?;
        let is_writable = |folder: AbsPath| policy.decide(&folder).access == Access::Write;
        match kind {
            // This still works after the file has been replaced by an upgrade.
            Kind::Own if cfg!(target_os = "linux") => Ok("/proc/self/exe".into()),
            Kind::Found if path.parent().is_some_and(is_writable) && !is_writable(path.root()) => {
                Err(refuse(format!("{path} is in a folder that commands can write")))
            }
            _ => Ok(path.to_host().into_owned()),
        }
    }
}
