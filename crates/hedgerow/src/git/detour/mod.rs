//! Where nothing can be mounted, git is led to the private folder by a program of its name that comes first on `PATH`.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(unix)]
pub(super) mod requests;
#[cfg(windows)]
pub(crate) mod stand_in;

use std::io;

use hedgerow_policy::git::Detour;
use hedgerow_policy::{AbsPath, Policy};

use super::config::INCLUDES;
use super::folder::Folder;

pub(super) struct Furnisher<'a> {
    pub policy: &'a Policy,
    /// The real one.
    pub git: AbsPath,
    /// The executable whose copy stands in for it.
    #[cfg(windows)]
    pub helper: &'a std::path::Path,
}

impl Furnisher<'_> {
    pub fn furnish(&self, detour: &Detour) -> io::Result<()> {
        let checked_out = Vec::from_iter(self.policy.git.iter().filter(|folder| folder.is_checked_out));
        for folder in self.policy.git.iter().filter(|folder| folder.is_common()) {
            let private = Folder::open(&folder.private())?;
            // Git looks at the other work trees so as not to move a branch that one has checked out.
            let others = std::fs::read_dir(folder.path.join("worktrees").to_host()).into_iter().flatten().flatten();
            let others = others.map(|entry| format!("worktrees/{}", entry.file_name().to_string_lossy()));
            let mut names = Vec::from(["hooks", "info"].map(String::from));
            names.extend(others.filter(|name| checked_out.iter().all(|own| own.path != folder.path.join(name))));
            self.show_real_parts(folder, &private, &names)?;
            let includes = detour.includes.get(&folder.path).into_iter().flatten();
            write_if_changed(&private, INCLUDES, &Vec::from_iter(includes.flat_map(include)))?;
        }
        std::fs::create_dir_all(detour.programs.to_host())?;
        let programs = Folder { breaks_locks: true, ..Folder::open(&detour.programs)? };
        write_if_changed(&programs, Detour::START_UP, os::FOR_BASH)?;
        self.place_git(&programs, &checked_out)
    }
}

fn include(file: &AbsPath) -> Vec<u8> {
    let escaped = file.as_bytes().iter().flat_map(|&byte| match byte {
        b'\n' => vec![b'\\', b'n'],
        b'"' | b'\\' => vec![b'\\', byte],
        _ => vec![byte],
    });
    [b"[include]\n\tpath = \"".to_vec(), escaped.collect(), b"\"\n".to_vec()].concat()
}

/// A missing file counts as an empty one.
fn write_if_changed(folder: &Folder, name: &str, content: &[u8]) -> io::Result<()> {
    if folder.holds(name, content)? { Ok(()) } else { folder.write(name, content) }
}
