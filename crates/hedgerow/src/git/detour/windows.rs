//! Symbolic links take a privilege, so the real folder's parts are copied. A copy of the helper is called `git.exe`.

use std::collections::BTreeMap;
use std::io;

use hedgerow_policy::Access;
use hedgerow_policy::git::{GitFolder, spelling};

use super::stand_in::{EXECUTABLE, ROUTE, Route};
use super::{Folder, Furnisher, write_if_changed};

/// Git Bash puts its own folders first, and a drive letter's colon would split its `PATH`.
pub(super) const FOR_BASH: &[u8] = br#"PATH=$(cd -- "${BASH_SOURCE%/*}" && pwd):$PATH"#;
const COPIED: [&str; 3] = ["hooks", "info", "worktrees"];
/// What git reads of another work tree.
const OF_WORK_TREES: [&str; 4] = ["HEAD", "commondir", "gitdir", "locked"];

impl Furnisher<'_> {
    pub(super) fn show_real_parts(&self, folder: &GitFolder, private: &Folder, names: &[String]) -> io::Result<()> {
        let objects = [spelling(&folder.path.join("objects")), b"\n".into()].concat();
        write_if_changed(private, "objects/info/alternates", &objects)?;

        let (real, mut files) = (Folder::open(&folder.path)?, Vec::new());
        for name in names {
            match name.starts_with("worktrees/") {
                true => files.extend(OF_WORK_TREES.map(|file| format!("{name}/{file}"))),
                false => files.extend(real.list(name)?.files),
            }
        }
        // A copy would show what the profile hides.
        let is_readable = |name: &str| self.policy.decide(&folder.path.join(name)).access > Access::Deny;
        let wanted = contents(&real, files.into_iter().filter(|name| !name.ends_with(".sample") && is_readable(name)))?;
        let listings: io::Result<Vec<_>> = COPIED.iter().map(|name| private.list(name)).collect();
        let present = listings.and_then(|all| contents(private, all.into_iter().flat_map(|listing| listing.files)));
        if present.is_ok_and(|present| present == wanted) {
            return Ok(());
        }
        COPIED.iter().try_for_each(|name| private.remove(name))?;
        wanted.iter().try_for_each(|(name, content)| private.write(name, content))
    }

    pub(super) fn place_git(&self, programs: &Folder, checked_out: &[&GitFolder]) -> io::Result<()> {
        let route = Route { git: self.git.clone(), folders: checked_out.iter().copied().cloned().collect() };
        write_if_changed(programs, ROUTE, &serde_json::to_vec(&route)?)?;
        let version = |file: std::fs::Metadata| Ok::<_, io::Error>((file.len(), file.modified()?));
        let wanted = version(self.helper.metadata()?)?;
        if programs.path.join(EXECUTABLE).metadata().and_then(version).ok() == Some(wanted) {
            return Ok(());
        }
        programs.lock(EXECUTABLE)?.replace(&std::fs::read(self.helper)?, Some(wanted.1))
    }
}

/// Of those that exist.
fn contents(folder: &Folder, names: impl Iterator<Item = String>) -> io::Result<BTreeMap<String, Vec<u8>>> {
    names.filter_map(|name| folder.read(&name).map(|found| Some((name, found?))).transpose()).collect()
}
