//! Keeps a readable file readable when it is saved again from outside, as `git config --global` does.
//!
//! Beside a hidden path, Landlock has a rule for each file, and saving makes a new file that has none. A file of a name
//! that was granted at launch is therefore shown through `/dev`, which is granted whole.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use hedgerow_policy::AbsPath;
use rustix::fs::{FileType, Mode, OFlags, mknodat, symlinkat};
use rustix::io::Result;

use super::handles::{self, READ_ONLY, attach};
use super::stage::Stage;
use crate::{Grant, Plan, entries};

#[derive(Debug)]
pub(super) struct Resaved<'a> {
    /// Each folder whose entries were granted, with its files just after the launch.
    granted: Vec<(&'a AbsPath, Files)>,
    shown: usize,
}

/// Inode numbers, by name.
type Files = BTreeMap<Vec<u8>, u64>;

impl<'a> Resaved<'a> {
    pub fn take_stock(plan: &'a Plan) -> Self {
        let stock = |grant: &'a Grant| {
            let Grant::ReadEntries { folder, except } = grant else { return None };
            let mut files = files_in(folder).ok()?;
            // A lock file may be a secret on its way into place.
            files.retain(|name, _| !name.ends_with(b".lock") && except.binary_search(&folder.join(name)).is_err());
            Some((folder, files))
        };
        Self { granted: plan.grants.iter().filter_map(stock).collect(), shown: 0 }
    }

    /// A failure only leaves a file unreadable.
    pub fn show_again(&mut self, stage: &Stage<'_>) {
        for (folder, at_launch) in self.granted.iter().filter(|(_, at_launch)| !at_launch.is_empty()) {
            let is_new = |(name, inode): &(Vec<u8>, u64)| at_launch.get(name).is_some_and(|granted| granted != inode);
            for (name, _) in files_in(folder).into_iter().flatten().filter(is_new) {
                let file = handles::open_path(&folder.join(name)).ok();
                let is_bare = |file: &OwnedFd| {
                    handles::kind(file) == Ok(FileType::RegularFile) && handles::is_mount_root(file, b"") == Ok(false)
                };
                if let Some(file) = file.filter(is_bare) {
                    self.shown += 1;
                    let _ = show(&file, &format!(".resaved-{}", self.shown), stage);
                }
            }
        }
    }
}

fn files_in(folder: &AbsPath) -> Result<Files> {
    let mut files = Files::new();
    entries::for_each(handles::open(folder, OFlags::RDONLY | OFlags::DIRECTORY)?, |entry| {
        if matches!(entry.file_type(), FileType::RegularFile | FileType::Unknown) {
            files.insert(entry.file_name().to_bytes().to_vec(), entry.ino());
        }
        Ok(())
    })?;
    Ok(files)
}

/// Mounts `file` as `name` in `/dev`, and a link to that over the file's own name.
fn show(file: &OwnedFd, name: &str, stage: &Stage<'_>) -> Result<()> {
    let Some(dev) = stage.writable_dev()? else { return Ok(()) };
    let (in_dev, link) = (AbsPath::unix_root().join("dev").join(name), format!("{name}-link"));
    mknodat(&dev, name, FileType::RegularFile, Mode::empty(), 0)?;
    attach(handles::restricted_copy(file, b"", READ_ONLY)?, handles::open_path(&in_dev)?, b"")?;
    symlinkat(in_dev.as_bytes(), &dev, &link)?;
    attach(handles::restricted_copy(&dev, link.as_bytes(), READ_ONLY)?, file, b"")
}
