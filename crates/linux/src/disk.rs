//! This host's file system, for resolving a policy.

use std::fs::File;
use std::io::Read;

use hedgerow_policy::{AbsPath, Disk, Entries, Node, RealDisk, SMALL_FILE_LIMIT};
use rustix::fs::{FileType, Mode, OFlags, fstat, lstat, open};
use rustix::io::Errno;

use crate::entries;

/// As [`RealDisk`], but with cheaper calls. The C library maps or allocates a buffer for each folder that it lists.
#[derive(Clone, Copy, Debug)]
pub struct HostDisk;

impl Disk for HostDisk {
    fn node(&self, path: &AbsPath) -> Node {
        match lstat(path.as_bytes()).map(|found| unless_link(FileType::from_raw_mode(found.st_mode))) {
            Ok(Some(node)) => node,
            Err(Errno::NOENT) => Node::Missing,
            _ => RealDisk.node(path),
        }
    }

    fn read_small(&self, path: &AbsPath) -> Option<Vec<u8>> {
        // Without `NONBLOCK`, opening a FIFO would wait for a writer.
        let flags = OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = open(path.as_bytes(), flags, Mode::empty()).ok()?;
        let status = fstat(&file).ok().filter(|status| FileType::from_raw_mode(status.st_mode).is_file())?;
        let size = status.st_size.unsigned_abs().min(SMALL_FILE_LIMIT);
        let mut content = Vec::with_capacity(usize::try_from(size).ok()?);
        File::from(file).take(size).read_to_end(&mut content).ok().map(|_| content)
    }

    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        self.entries(folder).into_iter().map(|(name, _)| name).collect()
    }

    fn entries(&self, folder: &AbsPath) -> Entries {
        let mut found = Vec::with_capacity(16);
        let opened = open(folder.as_bytes(), OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
        let listed = opened.and_then(|folder| {
            entries::for_each(folder, |entry| {
                found.push((entry.file_name().to_bytes().to_vec(), unless_link(entry.file_type())));
                Ok(())
            })
        });
        listed.map(|()| found).unwrap_or_default()
    }
}

fn unless_link(kind: FileType) -> Option<Node> {
    match kind {
        FileType::Symlink | FileType::Unknown => None,
        FileType::Directory => Some(Node::Folder),
        FileType::RegularFile => Some(Node::File),
        _ => Some(Node::Special),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_the_standard_library_does() {
        let folder = tempfile::tempdir().unwrap();
        (0..600).for_each(|number| std::fs::write(folder.path().join(format!("file-{number}")), "text").unwrap());
        std::fs::create_dir(folder.path().join("folder")).unwrap();
        std::os::unix::fs::symlink("folder", folder.path().join("link")).unwrap();
        std::os::unix::net::UnixListener::bind(folder.path().join("socket")).unwrap();
        let path = AbsPath::from_host(folder.path()).unwrap();
        for (path, count) in [(path.join("link"), 0), (path.join("file-0"), 0), (path.join("none"), 0), (path, 603)] {
            assert_eq!(HostDisk.entries(&path), RealDisk.entries(&path));
            assert_eq!(HostDisk.list(&path).len(), count);
            assert_eq!(HostDisk.read_small(&path), RealDisk.read_small(&path));
            assert_eq!(HostDisk.node(&path), RealDisk.node(&path));
        }
    }
}
