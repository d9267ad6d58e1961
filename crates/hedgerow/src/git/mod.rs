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
mod keeper;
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
#[cfg(windows)]
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use hedgerow_policy::{Policy, Site};

use crate::Result;
use crate::error::Step;
use crate::mutex::lock;
#[cfg(windows)]
pub(crate) use detour::stand_in;
use keeper::{Keeper, WAITS_FOR_IDLE};
use plumbing::Plumbing;

const REMEDY: &str = "correct that, or run without --git";

/// One run's use of the private git folders.
#[derive(Debug)]
pub(crate) struct PrivateGit {
    keeper: Arc<Keeper>,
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
    has_detour: bool,
    #[cfg(unix)]
    attendant: Option<detour::requests::Attendant>,
}

impl PrivateGit {
    /// Makes what a sandbox needs in order to be set up. `None` if the policy has no private git folders.
    pub fn new(
        policy: &Policy,
        site: &Site,
        #[cfg(windows)] helper: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Option<Self>> {
        let Some(path) = policy.git.first().and_then(|folder| folder.state.parent()) else { return Ok(None) };
        let git = Self {
            keeper: Arc::new(Keeper {
                folders: policy.git.clone(),
                plumbing: Plumbing::new(policy, site, &path),
                path,
            }),
            #[cfg(windows)]
            helper: helper()?,
            progress: Mutex::default(),
        };
        // During the set-up, no signal could end the wait for the turn.
        if cfg!(target_os = "linux") && (!layout::lay_out(policy) || git.keeper.is_busy()) {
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
        let (_turn, users, is_idle) =
            self.keeper.take_turn().step(format_args!("lock {}", self.keeper.path), REMEDY)?;
        if is_idle || !WAITS_FOR_IDLE {
            for folder in self.keeper.folders.iter().filter(|_| progress.users.is_none()) {
                sync::bring_in_step(folder, &self.keeper.plumbing, is_idle, &mut progress.warnings)
                    .step(format_args!("make a private copy of {}", folder.path), REMEDY)?;
            }
            self.lead_git(policy)?;
            progress.has_detour = policy.git_detour.is_some();
        }
        if progress.users.is_none() {
            users.lock_shared().step(format_args!("lock {}", self.keeper.path), REMEDY)?;
            progress.users = Some(users);
        }
        Ok(())
    }

    /// Prepares the way to the private folders, if `policy` cannot have them mounted.
    fn lead_git(&self, policy: &Policy) -> Result<()> {
        let Some(detour) = &policy.git_detour else { return Ok(()) };
        let furnished = self.keeper.plumbing.find_git().and_then(|git| {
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

    /// Lets a git that takes the detour see its submodules' new commits. It may start a thread, so no fork may follow.
    pub fn attend(&self) {
        #[cfg(unix)]
        if let progress @ Progress { has_detour: true, attendant: None, .. } = &mut *lock(&self.progress) {
            match detour::requests::Attendant::start(&self.keeper) {
                Ok(attendant) => progress.attendant = attendant,
                Err(cause) => progress.warnings.push(format!("git could not see new commits in submodules: {cause}")),
            }
        }
    }

    /// Carries the command's work over, and returns what the user should be told. May be called again.
    ///
    /// If it has `left_processes`, they can go on using git, and their work is carried over when this is dropped.
    pub fn finish(&self, left_processes: bool) -> Vec<String> {
        let progress = &mut *lock(&self.progress);
        if progress.users.is_some() {
            // Closing it would not do while a helper that shares the file is still exiting.
            progress.users.take_if(|_| !left_processes).map(|users| users.unlock());
            #[cfg(unix)]
            if progress.has_detour && !left_processes {
                progress.warnings.extend(progress.attendant.take().into_iter().flat_map(|it| it.dismiss()));
                detour::requests::take_down_bell(&self.keeper);
            }
            self.keeper.carry_over(|_| true, &mut progress.warnings);
            let mut seen = std::collections::HashSet::new();
            progress.warnings.retain(|warning| seen.insert(warning.clone()));
        }
        progress.warnings.clone()
    }
}

/// A child that is dropped without being waited for may have committed too.
impl Drop for PrivateGit {
    fn drop(&mut self) {
        self.finish(false);
    }
}
