use crate::{AbsPath, Os, Variables};

/// The facts about one host and workspace that symbolic paths resolve against.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub os: Os,
    /// Has no symbolic link in it.
    pub workspace: AbsPath,
    /// The user's home folders, the one that `~` means first. Secrets are hidden in each.
    pub homes: Vec<AbsPath>,
    /// The launcher's environment.
    pub variables: Variables,
    /// Holds every workspace's private folders, and is hidden.
    pub private_root: AbsPath,
    /// This workspace's part of `private_root`.
    pub private_folder: AbsPath,
    /// Whether the back end can show the private temp folder as `/tmp`.
    pub can_replace_tmp: bool,
    /// Paths that the command needs to see even if they lie in the host's `/tmp`, such as its working folder.
    pub needed_paths: Vec<AbsPath>,
    /// Hedgerow's own config, state and executables, which are never writable.
    pub own_paths: Vec<AbsPath>,
}

impl Site {
    /// A site with no environment, whose private folders are in `home`.
    pub fn new(os: Os, workspace: AbsPath, home: AbsPath) -> Self {
        let private_root = home.join(Self::private_root_in_home(os));
        Self {
            os,
            private_folder: private_root.join(Self::private_folder_name(&workspace)),
            private_root,
            workspace,
            homes: vec![home],
            variables: Variables::new(),
            can_replace_tmp: os == Os::Linux,
            needed_paths: Vec::new(),
            own_paths: Vec::new(),
        }
    }

    /// Where the private folders usually are, relative to the home folder.
    pub fn private_root_in_home(os: Os) -> &'static str {
        match os {
            Os::Linux => ".cache/hedgerow",
            Os::Macos => "Library/Caches/hedgerow",
            Os::Windows => "AppData/Local/hedgerow/cache",
        }
    }

    /// A name that no other workspace has. It is short because socket paths in the temp folder have a length limit.
    pub fn private_folder_name(workspace: &AbsPath) -> String {
        let digest = <sha2::Sha256 as sha2::Digest>::digest(workspace.as_bytes());
        digest[..10].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The absolute paths in the launcher's variable `name`, taken both whole and as a list like `PATH`.
    pub(crate) fn path_list_variable(&self, name: &str) -> Vec<AbsPath> {
        let Some(value) = self.variables.get(std::ffi::OsStr::new(name)) else { return Vec::new() };
        let (value, separator) = (value.as_encoded_bytes(), if self.os == Os::Windows { b';' } else { b':' });
        let parts = value.split(|&byte| byte == separator).filter(|part| part.len() < value.len());
        parts.chain([value]).filter_map(|path| AbsPath::parse(self.os, path)).collect()
    }

    /// The absolute path in the launcher's variable `name`.
    pub fn path_variable(&self, name: &str) -> Option<AbsPath> {
        AbsPath::parse(self.os, self.variables.get(std::ffi::OsStr::new(name))?.as_encoded_bytes())
    }
}
