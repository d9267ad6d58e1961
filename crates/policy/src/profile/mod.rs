//! Intent, with symbolic paths.

mod builtin;
mod entry;
mod json;

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

pub use entry::{Access, Entry, EntryPath, Special};

use crate::Origin;

/// What a command may do, before any path is resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Profile {
    /// Hedgerow enforces it.
    Managed { file_system: FileSystem, network: NetworkAccess },
    /// Nothing is restricted.
    Disabled,
    /// Something else, such as a container, is the sandbox.
    External { network: NetworkAccess },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileSystem {
    Unrestricted,
    /// The deepest entry above a path decides. On a tie, deny beats write and write beats read. No entry means deny.
    Restricted {
        entries: Vec<Entry>,
        glob_scan_max_depth: Option<NonZeroUsize>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkAccess {
    Restricted,
    Enabled,
}

/// No access at all.
impl Default for Profile {
    fn default() -> Self {
        Self::restricted(Vec::new())
    }
}

impl Profile {
    /// A managed profile with these entries and no network.
    pub fn restricted(entries: Vec<Entry>) -> Self {
        let file_system = FileSystem::Restricted { entries, glob_scan_max_depth: None };
        Self::Managed { file_system, network: NetworkAccess::Restricted }
    }

    pub fn network(&self) -> NetworkAccess {
        match self {
            Self::Managed { network, .. } | Self::External { network } => *network,
            Self::Disabled => NetworkAccess::Enabled,
        }
    }

    pub fn enable_network(&mut self) {
        if let Self::Managed { network, .. } | Self::External { network } = self {
            *network = NetworkAccess::Enabled;
        }
    }

    /// The entries, or `None` where the file system is unrestricted or external.
    pub fn entries(&self) -> Option<&[Entry]> {
        match self {
            Self::Managed { file_system: FileSystem::Restricted { entries, .. }, .. } => Some(entries),
            _ => None,
        }
    }

    /// Adds an entry. One that narrows a profile without entries makes it managed, so that it is never ignored.
    pub fn add(&mut self, entry: Entry) {
        if let Self::Managed { file_system: FileSystem::Restricted { entries, .. }, .. } = self {
            entries.push(entry);
        } else if entry.access != Access::Write {
            let entries = vec![Entry::new(Special::Root, Access::Write).with_origin(Origin::Profile), entry];
            let file_system = FileSystem::Restricted { entries, glob_scan_max_depth: None };
            *self = Self::Managed { file_system, network: self.network() };
        }
    }

    /// Whether the profile leaves the whole file system writable.
    pub(crate) fn has_full_write(&self) -> bool {
        let Some(entries) = self.entries() else { return true };
        let writes =
            |path: &EntryPath| entries.iter().any(|entry| entry.access == Access::Write && entry.path == *path);
        let narrows = |entry: &Entry| match entry.access {
            Access::Deny => true,
            Access::Read => entry.path != Special::Minimal.into() && !writes(&entry.path),
            Access::Write => false,
        };
        writes(&Special::Root.into()) && !entries.iter().any(narrows)
    }
}
