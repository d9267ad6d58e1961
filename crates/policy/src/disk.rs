use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Read};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::AbsPath;

/// The largest file that is read is a repository's config, which has a few lines for each branch.
const SMALL_FILE_LIMIT: u64 = 16 << 20;

/// What is at a path, without following a final symbolic link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Missing,
    File,
    Folder,
    /// A symbolic link or junction, with its target as stored.
    Link(BString),
    /// A device, socket or FIFO.
    Special,
    /// The launcher may not look.
    Unknown,
}

/// The few facts that resolving a policy needs from a file system.
pub trait Disk {
    fn node(&self, path: &AbsPath) -> Node;
    /// The start of a regular file.
    fn read_small(&self, path: &AbsPath) -> Option<Vec<u8>>;
    /// The names in a folder; none if it cannot be listed whole.
    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>>;

    /// Those of the names that are symbolic links.
    fn links_in(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        let is_link = |name: &Vec<u8>| matches!(self.node(&folder.join(name)), Node::Link(_));
        self.list(folder).into_iter().filter(is_link).collect()
    }
}

/// This host's file system.
#[derive(Clone, Copy, Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn node(&self, path: &AbsPath) -> Node {
        let path = path.to_host();
        let found = fs::symlink_metadata(&path).and_then(|found| {
            Ok(match found.file_type() {
                kind if kind.is_symlink() => {
                    Node::Link(fs::read_link(&path)?.into_os_string().into_encoded_bytes().into())
                }
                kind if kind.is_dir() => Node::Folder,
                kind if kind.is_file() => Node::File,
                _ => Node::Special,
            })
        });
        found.unwrap_or_else(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename | ErrorKind::InvalidInput => {
                Node::Missing
            }
            _ => Node::Unknown,
        })
    }

    fn read_small(&self, path: &AbsPath) -> Option<Vec<u8>> {
        // Opening a FIFO would wait for a writer.
        let size = fs::symlink_metadata(path.to_host()).ok().filter(fs::Metadata::is_file)?.len();
        let mut content = Vec::with_capacity(usize::try_from(size.min(SMALL_FILE_LIMIT)).ok()? + 1);
        fs::File::open(path.to_host()).ok()?.take(SMALL_FILE_LIMIT).read_to_end(&mut content).ok()?;
        Some(content)
    }

    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        names_in(folder, |_| true)
    }

    /// The listing itself says what most entries are.
    fn links_in(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        names_in(folder, |entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
    }
}

fn names_in(folder: &AbsPath, is_wanted: fn(&fs::DirEntry) -> bool) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(folder.to_host()).into_iter().flatten();
    let wanted = entries.filter(|entry| entry.as_ref().map_or(true, is_wanted));
    wanted.map(|entry| Ok(entry?.file_name().into_encoded_bytes())).collect::<io::Result<_>>().unwrap_or_default()
}

/// A file system given as data: for another OS's policy, and for tests.
#[derive(Clone, Debug, Default)]
pub struct MemoryDisk {
    nodes: BTreeMap<AbsPath, (Node, Vec<u8>)>,
}

impl MemoryDisk {
    /// Adds `node` at `path`, and the folders above it.
    pub fn add(&mut self, path: AbsPath, node: Node) -> &mut Self {
        self.insert(path, node, Vec::new())
    }

    /// Adds a file with `content`, and the folders above it.
    pub fn add_file(&mut self, path: AbsPath, content: impl Into<Vec<u8>>) -> &mut Self {
        self.insert(path, Node::File, content.into())
    }

    fn insert(&mut self, path: AbsPath, node: Node, content: Vec<u8>) -> &mut Self {
        for folder in path.ancestors() {
            self.nodes.entry(folder).or_insert((Node::Folder, Vec::new()));
        }
        self.nodes.insert(path, (node, content));
        self
    }
}

impl Disk for MemoryDisk {
    fn node(&self, path: &AbsPath) -> Node {
        self.nodes.get(path).map_or(Node::Missing, |(node, _)| node.clone())
    }

    fn read_small(&self, path: &AbsPath) -> Option<Vec<u8>> {
        self.nodes.get(path).filter(|(node, _)| *node == Node::File).map(|(_, content)| content.clone())
    }

    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        let below = self.nodes.range(folder..).map(|(path, _)| path).take_while(|path| path.starts_with(folder));
        below
            .filter(|path| path.parent().as_ref() == Some(folder))
            .filter_map(AbsPath::file_name)
            .map(Vec::from)
            .collect()
    }
}
