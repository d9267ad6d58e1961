//! The parts of the private folders that a sandbox is built on. They come first and are never replaced, so the rest can be
//! brought in step while it is being built.

use std::io::{self, Write};

use hedgerow_policy::git::GitFolder;
use hedgerow_policy::{Access, Node, Origin, Policy, Rule};

use super::folder::Folder;
use crate::private_folders::make_private;

const COMMON: &str = "commondir";

/// Returns whether that is all that the sandbox needs.
pub(super) fn lay_out(policy: &Policy) -> bool {
    let lay_out_one = |folder: &GitFolder| {
        let is_new = !folder.state.to_host().exists();
        make_private(&folder.private())?;
        if is_new { furnish(folder, &Folder::open(&folder.private())?, policy) } else { Ok(()) }
    };
    let is_laid_out = |folder: &GitFolder| {
        lay_out_one(folder).is_ok()
            && (folder.is_common() || Folder::open(&folder.private()).is_ok_and(|it| has_common(folder, &it)))
    };
    match &policy.git_detour {
        _ if !policy.git.iter().all(is_laid_out) => false,
        Some(detour) => make_private(&detour.programs).is_ok(),
        // A mount on a file would go when that is replaced.
        None => policy.globs.is_empty() && !policy.rules().any(|rule| needs_more(rule, policy)),
    }
}

/// Whether the rule's mount would be on something in a private folder other than these parts.
fn needs_more(rule: &Rule, policy: &Policy) -> bool {
    policy.git.iter().filter(|folder| rule.path.starts_with(&folder.path)).any(|folder| {
        let mut parts = mount_points(folder, policy).chain((!folder.is_common()).then_some(COMMON));
        let is_whole = rule.origin == Origin::PrivateGit && rule.path == folder.path;
        !is_whole && !parts.any(|name| rule.path.starts_with(&folder.path.join(name)))
    })
}

/// Leaves only these parts.
pub(super) fn clear(folder: &GitFolder, private: &Folder, policy: &Policy) -> io::Result<()> {
    for entry in private.dir.entries()? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let is_empty = || entry.open_dir().and_then(|it| it.entries()).is_ok_and(|mut it| it.next().is_none());
        // A running command may have other mounts than ours, which removing their folders would undo.
        let is_kept = (entry.file_type()?.is_dir() && mount_points(folder, policy).any(|point| point == name))
            || (name == COMMON && has_common(folder, private))
            || (!private.breaks_locks && is_empty());
        if !is_kept {
            private.remove(&name)?;
        }
    }
    furnish(folder, private, policy)
}

fn furnish(folder: &GitFolder, private: &Folder, policy: &Policy) -> io::Result<()> {
    // The launch would make them, which would look like a command's change.
    mount_points(folder, policy).for_each(|name| _ = private.dir.create_dir(name));
    if folder.is_common() || has_common(folder, private) {
        return Ok(());
    }
    private.create(COMMON)?.write_all(folder.common_folder().private().as_bytes())
}

fn has_common(folder: &GitFolder, private: &Folder) -> bool {
    let named = private.read(COMMON).ok().flatten();
    !folder.is_common() && named.as_deref() == Some(folder.common_folder().private().as_bytes())
}

/// The folders in the private one that something of the real one is mounted on.
fn mount_points<'a>(folder: &'a GitFolder, policy: &'a Policy) -> impl Iterator<Item = &'a str> {
    let is_shown =
        |rule: &&Rule| rule.origin == Origin::PrivateGit && rule.access == Access::Read && rule.node == Node::Folder;
    let names =
        policy.rules().filter(is_shown).filter_map(|rule| str::from_utf8(rule.path.strip_prefix(&folder.path)?).ok());
    names.filter(|name| !name.is_empty() && !name.contains('/'))
}
