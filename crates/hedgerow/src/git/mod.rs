//! `--git`: the command works in private git folders, and only what is known to be data reaches the real ones.
//!
//! Each private folder is brought in step with its real one before a command starts and after it ends. It lasts, so
//! the next run finishes what an interrupted one left. Commands may be changing it at any moment, so each file is read
//! once, checked in memory and written from there.

mod config;
mod data;
mod detour;
mod exchange;
mod folder;
#[cfg(windows)]
mod folder_windows;
mod history;
mod index;
mod items;
mod layout;
mod ledger;
mod loose;
mod mirror;
mod names;
mod obeyed;
mod objects;
mod packed;
mod plumbing;
mod record;
mod reflog;
mod staging;
mod stamps;
mod sync;

use std::fs::File;
use std::io;
#[cfg(windows)]
use std::path::PathBuf;
use std::sync::Mutex;

use hedgerow_policy::git::GitFolder;
use hedgerow_policy::{AbsPath, Policy, Site};

use crate::Result;
use crate::error::Step;
use crate::mutex::lock;
#[cfg(windows)]
pub(crate) use detour::stand_in;
use plumbing::Plumbing;

const REMEDY: &str = "correct that, or run without --git";

/// Windows removes and renames by path, so a running command could turn those steps on other files with a junction.
const WAITS_FOR_IDLE: bool = cfg!(windows);
const WAITING: &str = "any commits stay in the sandbox until no command with --git is running in this workspace";

/// One run's use of the private git folders.
#[derive(Debug)]
pub(crate) struct PrivateGit {
    folders: Vec<GitFolder>,
    /// Holds the state of every folder.
    store: AbsPath,
    plumbing: Plumbing,
    /// The executable whose copy stands in for git.
    #[cfg(windows)]
    helper: PathBuf,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default)]
struct Progress {
    /// A shared lock, from when the folders are in step until the command's processes are gone.
    users: Option<File>,
    /// What the user should be told.
    warnings: Vec<String>,
}

impl PrivateGit {
    /// Makes what a sandbox needs in order to be set up. `None` if the policy has no private git folders.
    pub fn new(
        policy: &Policy,
        site: &Site,
        #[cfg(windows)] helper: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Option<Self>> {
        let Some(store) = policy.git.first().and_then(|folder| folder.state.parent()) else { return Ok(None) };
        let git = Self {
            folders: policy.git.clone(),
            plumbing: Plumbing::new(policy, site, &store),
            store,
            #[cfg(windows)]
            helper: helper()?,
            progress: Mutex::default(),
        };
        if cfg!(target_os = "linux") && !layout::lay_out(policy) {
            git.begin(policy)?;
        }
        Ok(Some(git))
    }

    /// Must come before the command starts, and again if it gets another `policy`.
    pub fn begin(&self, policy: &Policy) -> Result<()> {
        let progress = &mut *lock(&self.progress);
        if progress.users.is_some() && policy.git_detour.is_none() {
            return Ok(());
        }
        let (_turn, users, is_idle) = self.take_turn().step(format_args!("lock {}", self.store), REMEDY)?;
        if is_idle || !WAITS_FOR_IDLE {
            for folder in self.folders.iter().filter(|_| progress.users.is_none()) {
                sync::bring_in_step(folder, &self.plumbing, is_idle, &mut progress.warnings)
                    .step(format_args!("make a private copy of {}", folder.path), REMEDY)?;
            }
            self.lead_git(policy)?;
        }
        if progress.users.is_none() {
            users.lock_shared().step(format_args!("lock {}", self.store), REMEDY)?;
            progress.users = Some(users);
        }
        Ok(())
    }

    /// Prepares the way to the private folders, if `policy` cannot have them mounted.
    fn lead_git(&self, policy: &Policy) -> Result<()> {
        let Some(detour) = &policy.git_detour else { return Ok(()) };
        let furnished = self.plumbing.find_git().and_then(|git| {
            detour::Furnisher {
                policy,
                git,
                #[cfg(windows)]
                helper: &self.helper,
            }
            .furnish(detour)
        });
        furnished.step("lead git to its private folder", REMEDY)
    }

    pub fn attend(&self) {}

    /// Carries the command's work over, and returns what the user should be told. May be called again.
    ///
    /// If it has `left_processes`, they can go on using git, and their work is carried over when this is dropped.
    pub fn finish(&self, left_processes: bool) -> Vec<String> {
        let Progress { users, warnings } = &mut *lock(&self.progress);
        if users.is_some() {
            // Closing it would not do while a helper that shares the file is still exiting.
            users.take_if(|_| !left_processes).map(|users| users.unlock());
            let turn = self.take_turn();
            // What has changed outside can wait for the next command.
            for folder in self.folders.iter().filter(|folder| !sync::is_untouched(folder)) {
                let is_idle = turn.as_ref().map(|turn| turn.2).map_err(|error| io::Error::other(error.to_string()));
                if WAITS_FOR_IDLE && matches!(is_idle, Ok(false)) {
                    warnings.push(WAITING.into());
                } else if let Err(cause) =
                    is_idle.and_then(|idle| sync::bring_in_step(folder, &self.plumbing, idle, warnings))
                {
                    let path = &folder.path;
                    warnings.push(format!("cannot update {path}: {cause}; the next run with --git tries again"));
                }
            }
            let mut seen = std::collections::HashSet::new();
            warnings.retain(|warning| seen.insert(warning.clone()));
        }
        warnings.clone()
    }

    /// The right to change the folders, the file that running commands lock, and whether there are none.
    fn take_turn(&self) -> io::Result<(File, File, bool)> {
        let open = |name| File::options().read(true).append(true).create(true).open(self.store.join(name).to_host());
        let turn =
            open("turn").or_else(|_| std::fs::create_dir_all(self.store.to_host()).and_then(|()| open("turn")))?;
        turn.lock()?;
        let users = open("users")?;
        let is_idle = users.try_lock().is_ok();
        // On Windows it is an error if no lock was held.
        let _ = users.unlock();
        Ok((turn, users, is_idle))
    }
}

/// A child that is dropped without being waited for may have committed too.
impl Drop for PrivateGit {
    fn drop(&mut self) {
        self.finish(false);
    }
}
