//! Symbolic links show the real folder's parts, and a script is called `git`.

use std::io;

use hedgerow_policy::AbsPath;
use hedgerow_policy::git::GitFolder;

use super::{Folder, Furnisher, requests, write_if_changed};

/// A login shell sets `PATH` anew or, on macOS, puts the system's folders first.
pub(super) const FOR_BASH: &[u8] = br#"[[ $PATH == "${BASH_SOURCE%/*}":* ]] || PATH=${BASH_SOURCE%/*}:$PATH"#;
const FOR_ZSH: &[u8] = include_bytes!("start-up.zsh");
const ZSH_FILES: [&str; 5] = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"];

impl Furnisher<'_> {
    pub(super) fn show_real_parts(&self, folder: &GitFolder, private: &Folder, names: &[String]) -> io::Result<()> {
        link(private, GitFolder::REAL_OBJECTS, &folder.path.join("objects"))?;
        names.iter().try_for_each(|name| link(private, name, &folder.path.join(name)))
    }

    pub(super) fn place_git(&self, programs: &Folder, checked_out: &[&GitFolder]) -> io::Result<()> {
        ZSH_FILES.iter().try_for_each(|name| write_if_changed(programs, name, FOR_ZSH))?;
        let mut script = [b"#!/bin/sh\nhedgerow_shared=\n", &*assign("git", &self.git)].concat();
        if let [top, _, ..] = checked_out {
            // If this fails, so does attending to it, and the user is told then.
            let _ = requests::hang_bell(top);
            script.extend(assign("shared", &top.private().join(requests::SHARED)));
            script.extend(self.policy.git_detour.iter().flat_map(|it| assign("self", &it.programs.join("git"))));
        }
        script.extend(b"route() { case $1 in\n");
        for folder in checked_out {
            let places = [assign("private", &folder.private()), assign("work_tree", &folder.work_tree)].concat();
            script.extend([&*quote(&folder.path), b")\n", &places, b";;\n"].concat());
        }
        script.extend([b"*) false ;;\nesac; }\n\n", &include_bytes!("git.sh")[..]].concat());
        if programs.read("git")?.as_ref() != Some(&script) {
            let lock = programs.lock("git")?;
            programs.dir.set_permissions("git.lock", cap_std::fs::PermissionsExt::from_mode(0o700))?;
            lock.replace(&script, None)?;
        }
        Ok(())
    }
}

fn assign(name: &str, path: &AbsPath) -> Vec<u8> {
    [b"hedgerow_", name.as_bytes(), b"=", &quote(path), b"\n"].concat()
}

fn quote(path: &AbsPath) -> Vec<u8> {
    let parts: Vec<_> = path.as_bytes().split(|&byte| byte == b'\'').collect();
    [b"'", &*parts.join(&br"'\''"[..]), b"'"].concat()
}

fn link(private: &Folder, name: &str, target: &AbsPath) -> io::Result<()> {
    if private.dir.read_link_contents(name).is_ok_and(|present| present == target.to_host()) {
        return Ok(());
    }
    private.remove(name)?;
    private.make_parent(name)?;
    private.dir.symlink_contents(target.to_host(), name)
}
