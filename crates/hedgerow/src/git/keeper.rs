//! A workspace's private git folders together, and the locks by which its runs take turns with them.

use std::fs::File;
use std::io;

use hedgerow_policy::AbsPath;
use hedgerow_policy::git::GitFolder;

use super::plumbing::Plumbing;
use super::sync;

/// Windows removes and renames by path, so a running command could turn those steps on other files with a junction.
pub(super) const WAITS_FOR_IDLE: bool = cfg!(windows);
const WAITING: &str = "any commits stay in the sandbox until no command with --git is running in this workspace";

#[derive(Debug)]
pub(super) struct Keeper {
    pub folders: Vec<GitFolder>,
    /// Holds the state of every folder.
    pub path: AbsPath,
    pub plumbing: Plumbing,
}

impl Keeper {
    /// The right to change the folders, the file that running commands lock, and whether there are none.
    pub fn take_turn(&self) -> io::Result<(File, File, bool)> {
        let open = |name| File::options().read(true).append(true).create(true).open(self.path.join(name).to_host());
        let turn =
            open("turn").or_else(|_| std::fs::create_dir_all(self.path.to_host()).and_then(|()| open("turn")))?;
        turn.lock()?;
        let users = open("users")?;
        let is_idle = users.try_lock().is_ok();
        // On Windows it is an error if no lock was held.
        let _ = users.unlock();
        Ok((turn, users, is_idle))
    }

    /// Whether another run has the turn just now.
    pub fn is_busy(&self) -> bool {
        File::open(self.path.join("turn").to_host()).is_ok_and(|turn| turn.try_lock().is_err())
    }

    /// Brings in step those that a command has changed. What has changed only outside can wait for the next command.
    pub fn carry_over(&self, is_wanted: impl Fn(&GitFolder) -> bool, warnings: &mut Vec<String>) {
        let turn = self.take_turn();
        for folder in self.folders.iter().filter(|folder| is_wanted(folder) && !sync::is_untouched(folder)) {
            let is_idle = turn.as_ref().map(|turn| turn.2).map_err(|error| io::Error::other(error.to_string()));
            if WAITS_FOR_IDLE && matches!(is_idle, Ok(false)) {
                warnings.push(WAITING.into());
            } else if let Err(cause) =
                is_idle.and_then(|idle| sync::bring_in_step(folder, &self.plumbing, idle, warnings))
            {
                warnings.push(format!("cannot update {}: {cause}; the next run with --git tries again", folder.path));
            }
        }
    }
}
