use super::{Access, Entry, Profile, Special};

impl Profile {
    pub(crate) const BUILTIN_NAMES: [&str; 3] = [":read-only", ":workspace", ":danger-full-access"];

    /// The built-in profile of this name.
    pub(crate) fn builtin(name: &str) -> Option<Self> {
        match name {
            ":read-only" => Some(Self::read_only()),
            ":workspace" => Some(Self::workspace()),
            ":danger-full-access" => Some(Self::Disabled),
            _ => None,
        }
    }

    /// `:read-only`: read everything but secrets, write nothing, no network.
    pub fn read_only() -> Self {
        Self::restricted(vec![Entry::new(Special::Root, Access::Read)])
    }

    /// `:workspace`: as `:read-only`, and write the workspace and its private temp folder.
    pub fn workspace() -> Self {
        Self::restricted(vec![
            Entry::new(Special::Root, Access::Read),
            Entry::new(Special::WorkspaceRoots { subpath: None }, Access::Write),
            Entry::new(Special::PrivateTemp, Access::Write),
        ])
    }
}
