//! Most folders have no subfolder. Asking one for a few names takes a fraction of the time that listing it does.

use std::time::SystemTime;

use hedgerow_policy::{AbsPath, DenyGlob, DenyGlobs};
use rustix::fs::{FileType, lstat, stat, statfs};
use rustix::io::Errno;

use super::listing::{EXT4, Stamp, TMPFS};

const MOST_NAMES: usize = 6;

pub(super) struct Leaves<'a> {
    /// Every match has one of these.
    names: Vec<&'a str>,
    /// Those whose link counts can be relied on.
    devices: Vec<u64>,
}

impl<'a> Leaves<'a> {
    pub fn new(globs: &'a DenyGlobs) -> Option<Self> {
        let mut names: Vec<_> = globs.iter().map(DenyGlob::only_name).collect::<Option<_>>()?;
        names.sort_unstable();
        names.dedup();
        let device = |glob: &DenyGlob| {
            let kind = u32::try_from(statfs(glob.base.as_bytes()).ok()?.f_type).ok()?;
            Some(stat(glob.base.as_bytes()).ok()?.st_dev).filter(|_| matches!(kind, EXT4 | TMPFS))
        };
        let leaves = |names| Self { names, devices: globs.iter().filter_map(device).collect() };
        Some(names).filter(|names| names.len() <= MOST_NAMES).map(leaves).filter(|leaves| !leaves.devices.is_empty())
    }

    /// The folder's stamp as of `now`, and those of the names that it has. `None` if it has to be listed.
    pub fn look_in(&self, folder: &AbsPath, now: Option<SystemTime>) -> Option<(Option<Stamp>, Vec<&'a str>)> {
        let status = stat(folder.as_bytes()).ok().filter(|status| self.devices.contains(&status.st_dev))?;
        // Two links are its own entry and its `.`, with no subfolder's `..`. On ext4 a count that overflowed stays at 1.
        if !FileType::from_raw_mode(status.st_mode).is_dir() || status.st_nlink != 2 {
            return None;
        }
        let mut present = Vec::new();
        for name in &self.names {
            match lstat(folder.join(name).as_bytes()) {
                Ok(_) => present.push(*name),
                Err(Errno::NOENT) => {}
                Err(_) => return None,
            }
        }
        Some((now.and_then(|now| Stamp::of(&status, now, true)), present))
    }
}
