//! Where nothing can be mounted, git is led to the private folder by a script that comes first on `PATH`.

use std::io;

use hedgerow_policy::AbsPath;
use hedgerow_policy::git::{Detour, GitFolder};

use super::config::INCLUDES;
use super::folder::Folder;

/// A login shell sets `PATH` anew or, on macOS, puts the system's folders first.
const FOR_BASH: &[u8] = br#"[[ $PATH == "${BASH_SOURCE%/*}":* ]] || PATH=${BASH_SOURCE%/*}:$PATH"#;
const FOR_ZSH: &[u8] = include_bytes!("detour.zsh");
const ZSH_FILES: [&str; 5] = [".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout"];

pub(super) fn furnish(detour: &Detour, folders: &[GitFolder], git: &AbsPath) -> io::Result<()> {
    let Some(own) = folders.iter().find(|folder| folder.is_checked_out) else { return Ok(()) };
    for folder in folders.iter().filter(|folder| folder.is_common()) {
        let private = Folder::open(&folder.private())?;
        link(&private, GitFolder::REAL_OBJECTS, &folder.path.join("objects"))?;
        for name in ["hooks", "info"] {
            link(&private, name, &folder.path.join(name))?;
        }
        // Git looks here so as not to move a branch that another work tree has checked out.
        for name in std::fs::read_dir(folder.path.join("worktrees").to_host()).into_iter().flatten().flatten() {
            let name = format!("worktrees/{}", name.file_name().to_string_lossy());
            let real = folder.path.join(&name);
            if real != own.path {
                link(&private, &name, &real)?;
            }
        }
        let include = |file: &AbsPath| {
            let escaped = file.as_bytes().iter().flat_map(|&byte| match byte {
                b'\n' => vec![b'\\', b'n'],
                b'"' | b'\\' => vec![b'\\', byte],
                _ => vec![byte],
            });
            [b"[include]\n\tpath = \"".to_vec(), escaped.collect(), b"\"\n".to_vec()].concat()
        };
        let includes: Vec<_> = detour.includes.iter().flat_map(include).collect();
        if private.read(INCLUDES)?.unwrap_or_default() != includes {
            private.write(INCLUDES, &includes)?;
        }
    }
    let values = [("git", git), ("real", &own.path), ("private", &own.private()), ("work_tree", &own.work_tree)];
    let assignments = values.iter().flat_map(|(name, path)| {
        let parts: Vec<_> = path.as_bytes().split(|&byte| byte == b'\'').collect();
        [b"hedgerow_", name.as_bytes(), b"='", &parts.join(&br"'\''"[..]), b"'\n"].concat()
    });
    let script = [b"#!/bin/sh\n".to_vec(), assignments.collect(), include_bytes!("detour.sh").to_vec()].concat();
    std::fs::create_dir_all(detour.programs.to_host())?;
    let programs = Folder { breaks_locks: true, ..Folder::open(&detour.programs)? };
    for (name, content) in ZSH_FILES.map(|name| (name, FOR_ZSH)).into_iter().chain([(Detour::START_UP, FOR_BASH)]) {
        if programs.read(name)?.as_deref() != Some(content) {
            programs.write(name, content)?;
        }
    }
    if programs.read("git")?.as_ref() != Some(&script) {
        let lock = programs.lock("git")?;
        programs.dir.set_permissions("git.lock", cap_std::fs::PermissionsExt::from_mode(0o700))?;
        lock.replace(&script, None)?;
    }
    Ok(())
}

fn link(private: &Folder, name: &str, target: &AbsPath) -> io::Result<()> {
    if private.dir.read_link_contents(name).is_ok_and(|present| present == target.to_host()) {
        return Ok(());
    }
    private.remove(name)?;
    private.make_parent(name)?;
    private.dir.symlink_contents(target.to_host(), name)
}
