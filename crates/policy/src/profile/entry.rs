use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Origin, PolicyError};

/// What may be done with a path. Each level includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[serde(alias = "none")]
    Deny,
    Read,
    Write,
}

impl Access {
    /// Between two entries for one path, deny beats write and write beats read.
    pub(crate) fn beats(self, other: Self) -> bool {
        other != Self::Deny && (self == Self::Deny || self > other)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Deny => "deny",
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

/// One line of a profile.
#[derive(Clone, Debug, Eq)]
pub struct Entry {
    pub path: EntryPath,
    pub access: Access,
    /// Leave the entry out when its path does not exist.
    pub skip_if_missing: bool,
    /// For messages only: entries that differ in nothing else are equal.
    pub origin: Origin,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        (&self.path, self.access, self.skip_if_missing) == (&other.path, other.access, other.skip_if_missing)
    }
}

impl Entry {
    pub fn new(path: impl Into<EntryPath>, access: Access) -> Self {
        Self { path: path.into(), access, skip_if_missing: false, origin: Origin::Profile }
    }

    #[must_use]
    pub fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    /// Catches the mistakes that need no look at the host.
    pub(crate) fn validate(&self) -> Result<(), PolicyError> {
        match &self.path {
            // An empty path is usually an unset variable, and must not come to mean the workspace.
            EntryPath::Path(text) | EntryPath::Glob(text) if text.is_empty() || text.contains('\0') => {
                Err(PolicyError::BadPath(text.clone()))
            }
            EntryPath::Glob(pattern) if self.access != Access::Deny => Err(PolicyError::GrantingGlob(pattern.clone())),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EntryPath {
    /// Absolute, starting with `~`, or relative to the workspace.
    Path(String),
    /// Denies only. `*` and `?` stay within one name, and `**` crosses folders. It starts where a `Path` does, or at
    /// each workspace root after [`EntryPath::EACH_ROOT`].
    Glob(String),
    Special(Special),
}

impl EntryPath {
    /// The prefix of a glob that applies in every workspace root.
    pub(crate) const EACH_ROOT: &str = "codex-project-roots://";

    /// Whether `text` has a character with a meaning in globs.
    pub fn looks_like_glob(text: &str) -> bool {
        text.strip_prefix(r"\\?\").unwrap_or(text).contains(['*', '?', '[', ']', '{', '}'])
    }
}

/// A path that depends on where the command runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    /// The file system root; on Windows, the workspace's drive.
    Root,
    /// The system folders that programs need in order to start.
    Minimal,
    WorkspaceRoots {
        subpath: Option<String>,
    },
    /// The launcher's `TMPDIR`; on Windows, `TEMP` and `TMP`.
    Tmpdir,
    /// The host's `/tmp`.
    SlashTmp,
    /// A temp folder that belongs to this workspace alone.
    PrivateTemp,
    /// A name from a newer format.
    Unknown {
        name: String,
        subpath: Option<String>,
    },
}

impl Special {
    /// Every special path that Hedgerow knows.
    pub(crate) const KNOWN: [Self; 6] = [
        Self::Root,
        Self::Minimal,
        Self::WorkspaceRoots { subpath: None },
        Self::Tmpdir,
        Self::SlashTmp,
        Self::PrivateTemp,
    ];

    /// The spelling in TOML and XML, without any subpath.
    pub fn name(&self) -> &str {
        match self {
            Self::Root => ":root",
            Self::Minimal => ":minimal",
            Self::WorkspaceRoots { .. } => ":workspace_roots",
            Self::Tmpdir => ":tmpdir",
            Self::SlashTmp => ":slash_tmp",
            Self::PrivateTemp => ":private_tmp",
            Self::Unknown { name, .. } => name,
        }
    }

    /// The special path that is spelt `name`.
    pub fn named(name: &str) -> Self {
        let known = Self::KNOWN.into_iter().find(|special| special.name() == name);
        known.unwrap_or_else(|| Self::Unknown { name: name.to_owned(), subpath: None })
    }
}

impl From<Special> for EntryPath {
    fn from(special: Special) -> Self {
        Self::Special(special)
    }
}
