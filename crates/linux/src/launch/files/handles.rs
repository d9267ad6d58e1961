//! Opening and mounting by handle. No link is ever followed, so nothing in a workspace can redirect a step.

use std::os::fd::{AsFd, OwnedFd};

use hedgerow_policy::AbsPath;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, fstat, openat2, statx,
};
use rustix::io::Result;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create, fsconfig_set_string,
    fsmount, fsopen, move_mount, open_tree,
};

use crate::launch::sys;

/// No set-user-ID programs and no devices: the least that every mount of files has.
pub const INERT: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
pub const READ_ONLY: MountAttrFlags = INERT.union(MountAttrFlags::MOUNT_ATTR_RDONLY);
/// A device can be written through a read-only mount, but its mode and times cannot.
pub const DEVICE: MountAttrFlags = READ_ONLY.difference(MountAttrFlags::MOUNT_ATTR_NODEV);

pub fn open_in(folder: impl AsFd, path: &[u8], flags: OFlags) -> Result<OwnedFd> {
    openat2(folder, path, flags | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub fn open(path: &AbsPath, flags: OFlags) -> Result<OwnedFd> {
    open_in(CWD, path.as_bytes(), flags)
}

/// A handle that only names the file. If the last name is a link, it names the link.
pub fn open_path(path: &AbsPath) -> Result<OwnedFd> {
    open(path, OFlags::PATH)
}

pub fn kind(handle: impl AsFd) -> Result<FileType> {
    Ok(FileType::from_raw_mode(fstat(handle)?.st_mode))
}

/// Whether a mount is on `name` in `folder`, or on `folder` itself if `name` is empty.
pub fn is_mount_root(folder: impl AsFd, name: &[u8]) -> Result<bool> {
    let how = AtFlags::EMPTY_PATH | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    Ok(statx(folder, name, how, StatxFlags::empty())?.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// A detached mount of `name` in `folder`, or of `folder` itself if `name` is empty, with the mounts below it.
pub fn copy_tree(folder: impl AsFd, name: &[u8]) -> Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    open_tree(folder, name, how | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)
}

/// As [`copy_tree`], with `flags` set throughout.
pub fn restricted_copy(folder: impl AsFd, name: &[u8], flags: MountAttrFlags) -> Result<OwnedFd> {
    let tree = copy_tree(folder, name)?;
    sys::mount::restrict(&tree, flags, true)?;
    Ok(tree)
}

/// A detached mount of a new file system.
pub fn new_file_system(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> Result<OwnedFd> {
    let context = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| fsconfig_set_string(&context, *key, *value))?;
    fsconfig_create(&context)?;
    fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)
}

/// Attaches `tree` on `name` in `folder`, or on `folder` itself if `name` is empty.
pub fn attach(tree: impl AsFd, folder: impl AsFd, name: &[u8]) -> Result<()> {
    move_mount(
        tree,
        c"",
        folder,
        name,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH,
    )
}

/// Polling it for `PRI` tells of a change to this namespace's mounts.
pub fn watch_mounts() -> Result<OwnedFd> {
    rustix::fs::open("/proc/self/mountinfo", OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())
}
