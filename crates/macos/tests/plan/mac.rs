//! A Mac, as data.

use hedgerow_policy::{AbsPath, Access, Entry, EntryPath, MemoryDisk, Node, Os, Permissions, Policy, Profile, Site};

pub fn path(text: &str) -> AbsPath {
    AbsPath::unix_root().join(text)
}

pub fn entry(text: &str, access: Access) -> Entry {
    let is_glob = access == Access::Deny && EntryPath::looks_like_glob(text);
    Entry::new(if is_glob { EntryPath::Glob(text.into()) } else { EntryPath::Path(text.into()) }, access)
}

pub fn workspace_with(entries: impl IntoIterator<Item = Entry>) -> Permissions {
    let mut profile = Profile::workspace();
    entries.into_iter().for_each(|entry| profile.add(entry));
    profile.into()
}

/// Resolves for the workspace `/ws`, on a disk that also has `folders`.
pub fn resolve(permissions: &Permissions, folders: &[impl AsRef<str>]) -> Policy {
    let mut disk = MemoryDisk::default();
    for name in ["etc", "tmp", "var"] {
        disk.add(path(name), Node::Link(format!("private/{name}").into()));
        disk.add(path("private").join(name), Node::Folder);
    }
    for folder in ["/ws/.git", "/usr/bin", "/Library/Developer"].into_iter().chain(folders.iter().map(AsRef::as_ref)) {
        disk.add(path(folder), Node::Folder);
    }
    disk.add(path("/dev/cu.serial"), Node::Special);
    disk.add_file(path("/Users/me/.ssh/id"), "").add_file(path("/Users/me/.ssh/id.pub"), "");
    Policy::resolve(permissions, &Site::new(Os::Macos, path("/ws"), path("/Users/me")), &disk).unwrap()
}
