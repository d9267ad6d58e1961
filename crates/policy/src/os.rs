use serde::{Deserialize, Serialize};

/// The operating system whose path rules a policy follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Macos,
    Windows,
}

impl Os {
    /// The OS that this program runs on, if Hedgerow knows it.
    pub fn current() -> Option<Self> {
        match std::env::consts::OS {
            "linux" => Some(Self::Linux),
            "macos" => Some(Self::Macos),
            "windows" => Some(Self::Windows),
            _ => None,
        }
    }

    /// Whether names that differ only in letter case mean the same file, as on this OS's default file system.
    pub(crate) fn ignores_case(self) -> bool {
        self != Self::Linux
    }
}
