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
mod ledger;
mod mirror;
mod names;
mod obeyed;
mod objects;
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
use std::sync::{Mutex, PoisonError};

use hedgerow_policy::git::GitFolder;
use hedgerow_policy::{AbsPath, Policy, Site};

use crate::Result;
use crate::error::Step;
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
    /// A shared lock until the command's processes are gone, and what the user should be told.
    progress: Mutex<(Option<File>, Vec<String>)>,
}

impl PrivateGit {
    /// `None` if the policy has no private git folders. A copy of the `helper` stands in for git on Windows.
    pub fn begin(
        policy: &Policy,
        site: &Site,
        #[cfg(windows)] helper: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Option<Self>> {
        let Some(store) = policy.git.first().and_then(|folder| folder.state.parent()) else { return Ok(None) };
        let plumbing = Plumbing::new(policy, site, &store);
        let mut git = Self { folders: policy.git.clone(), store, plumbing, progress: Mutex::default() };
        let (turn, users, is_idle) = git.take_turn().step(format_args!("lock {}", git.store), REMEDY)?;
        let mut warnings = Vec::new();
        if is_idle || !WAITS_FOR_IDLE {
            for folder in &git.folders {
                sync::bring_in_step(folder, &git.plumbing, is_idle, &mut warnings)
                    .step(format_args!("make a private copy of {}", folder.path), REMEDY)?;
            }
            git.lead_git(
                policy,
                #[cfg(windows)]
                helper()?,
            )?;
        }
        users.lock_shared().step(format_args!("lock {}", git.store), REMEDY)?;
        drop(turn);
        git.progress = Mutex::new((Some(users), warnings));
        Ok(Some(git))
    }

    /// Prepares for another `policy` than the run began with.
    #[cfg(target_os = "linux")]
    pub fn furnish(&self, policy: &Policy) -> Result<()> {
        let _turn = self.take_turn().step(format_args!("lock {}", self.store), REMEDY)?;
        self.lead_git(policy)
    }

    /// Prepares the way to the private folders, if `policy` cannot have them mounted.
    fn lead_git(&self, policy: &Policy, #[cfg(windows)] helper: PathBuf) -> Result<()> {
        let Some(detour) = &policy.git_detour else { return Ok(()) };
        let furnished = self.plumbing.find_git().and_then(|git| {
            detour::Furnisher {
                policy,
                git,
                #[cfg(windows)]
                helper,
            }
            .furnish(detour)
        });
        furnished.step("lead git to its private folder", REMEDY)
    }

    /// Carries the command's work over, and returns what the user should be told. May be called again.
    ///
    /// If it has `left_processes`, they can go on using git, and their work is carried over when this is dropped.
    pub fn finish(&self, left_processes: bool) -> Vec<String> {
        let (users, warnings) = &mut *self.progress.lock().unwrap_or_else(PoisonError::into_inner);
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
