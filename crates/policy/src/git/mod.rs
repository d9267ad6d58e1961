//! What Hedgerow knows about git's files. It parses them and never runs git here.

mod config;

use std::collections::BTreeMap;

pub use config::{Setting, settings};
use serde::{Deserialize, Serialize};

use crate::{AbsPath, Site};

/// `path` as git writes it: with forward slashes on Windows too.
pub fn spelling(path: &AbsPath) -> Vec<u8> {
    path.as_bytes().iter().map(|&byte| if byte == b'\\' && path.is_windows() { b'/' } else { byte }).collect()
}

/// A git folder that the command sees a private copy of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitFolder {
    /// The real one, and where the command sees the copy.
    pub path: AbsPath,
    /// Holds the copy and the launcher's records of it.
    pub state: AbsPath,
    /// The real folder with the objects, refs and config. It differs from `path` for a linked worktree.
    pub common: AbsPath,
    /// The work tree that the command uses it from.
    pub work_tree: AbsPath,
    /// Whether its `HEAD` and index belong to the workspace, and not to another work tree.
    pub is_checked_out: bool,
}

impl GitFolder {
    /// The name, in the copy, at which the real objects can be read.
    pub const REAL_OBJECTS: &str = "real-objects";

    /// Where the copy is stored.
    pub fn private(&self) -> AbsPath {
        self.state.join("private")
    }

    /// The folder with the objects, which may be this one.
    #[must_use]
    pub fn common_folder(&self) -> Self {
        let state = self.state.join("..").join(Site::private_folder_name(&self.common));
        Self {
            path: self.common.clone(),
            state,
            common: self.common.clone(),
            work_tree: self.work_tree.clone(),
            is_checked_out: self.is_common() && self.is_checked_out,
        }
    }

    pub fn is_common(&self) -> bool {
        self.path == self.common
    }

    /// Where the host has what the command sees at exactly `path`, if that is somewhere else.
    pub(crate) fn stored_at(&self, path: &AbsPath) -> Option<AbsPath> {
        match path.strip_prefix(&self.path)? {
            b"" => Some(self.private()),
            name => (name == Self::REAL_OBJECTS.as_bytes()).then(|| self.path.join("objects")),
        }
    }
}

/// How git finds the private folders where they cannot be mounted over the real ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detour {
    /// First on the command's `PATH`. The launcher puts a program called `git` there.
    pub programs: AbsPath,
    /// For each common folder, the config files that git would include only if that were in its usual place.
    pub includes: BTreeMap<AbsPath, Vec<AbsPath>>,
}

impl Detour {
    /// The file in `programs` with which bash puts that folder back on `PATH`.
    pub const START_UP: &str = "start-up";
}
