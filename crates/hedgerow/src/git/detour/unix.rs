//! Symbolic links show the real folder's parts, and a script is called `git`.

use std::io;

use hedgerow_policy::AbsPath;
use hedgerow_policy::git::GitFolder;

use super::{Folder, Furnisher, write_if_changed};

/// A login shell sets `PATH` anew or, on macOS, puts the system's folders first.
pub(super) const FOR_BASH: &[u8] = br#"[[ $PATH == "${BASH_SOURCE%/*}":* ]] || PATH=${BASH_SOURCE%/*}:$PATH"#;
const FOR_ZSH: &[u8] = include_bytes!("start-up.zsh");
const ZSH_FILES: [&str; 5] = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"];

impl Furnisher<'_> {
    pub(super) fn show_real_parts(&self, folder: &GitFolder, private: &Folder, names: &[String]) -> io::Result<()> {
        link(private, GitFolder::REAL_OBJECTS, &folder.path.join("objects"))?;
        names.iter().try_for_each(|name| link(private, name, &folder.path.join(name)))
    }

    pub(super) fn place_git(&self, programs: &Folder, own: &GitFolder) -> io::Result<()> {
        ZSH_FILES.iter().try_for_each(|name| write_if_changed(programs, name, FOR_ZSH))?;
        let values =
            [("git", &self.git), ("real", &own.path), ("private", &own.private()), ("work_tree", &own.work_tree)];
        let assignments = values.iter().flat_map(|(name, path)| {
            let parts: Vec<_> = path.as_bytes().split(|&byte| byte == b'\'').collect();
            [b"hedgerow_", name.as_bytes(), b"='", &parts.join(&br"'\''"[..]), b"'\n"].concat()
        });
        let script = [b"#!/bin/sh\n".to_vec(), assignments.collect(), include_bytes!("git.sh").to_vec()].concat();
        if programs.read("git")?.as_ref() != Some(&script) {
            let lock = programs.lock("git")?;
            programs.dir.set_permissions("git.lock", cap_std::fs::PermissionsExt::from_mode(0o700))?;
            lock.replace(&script, None)?;
        }
        Ok(())
    }
}

fn link(private: &Folder, name: &str, target: &AbsPath) -> io::Result<()> {
    if private.dir.read_link_contents(name).is_ok_and(|present| present == target.to_host()) {
        return Ok(());
    }
    private.remove(name)?;
    private.make_parent(name)?;
    private.dir.symlink_contents(target.to_host(), name)
}
