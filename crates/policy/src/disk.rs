use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Read};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::AbsPath;

/// The largest file that is read is a repository's config, which has a few lines for each branch.
pub const SMALL_FILE_LIMIT: u64 = 16 << 20;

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

    /// The same names, each with what is there if the listing says so.
    fn entries(&self, folder: &AbsPath) -> Entries {
        self.list(folder).into_iter().map(|name| (name, None)).collect()
    }
}

/// What [`Disk::entries`] finds.
pub type Entries = Vec<(Vec<u8>, Option<Node>)>;

/// This host's file system.
#[derive(Clone, Copy, Debug)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn node(&self, path: &AbsPath) -> Node {
        let path = path.to_host();
        let link = || Ok(Node::Link(fs::read_link(&path)?.into_os_string().into_encoded_bytes().into()));
        let found = fs::symlink_metadata(&path).and_then(|found| unless_link(found.file_type()).map_or_else(link, Ok));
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
        let size = size.min(SMALL_FILE_LIMIT);
        let mut content = Vec::with_capacity(usize::try_from(size).ok()?);
        fs::File::open(path.to_host()).ok()?.take(size).read_to_end(&mut content).ok()?;
        Some(content)
    }

    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        list_with(folder, |name, _| name)
    }

    fn entries(&self, folder: &AbsPath) -> Entries {
        list_with(folder, |name, entry| (name, entry.file_type().ok().and_then(unless_link)))
    }
}

/// A link's target takes another question.
fn unless_link(kind: fs::FileType) -> Option<Node> {
    match kind {
        _ if kind.is_symlink() => None,
        _ if kind.is_dir() => Some(Node::Folder),
        _ if kind.is_file() => Some(Node::File),
        _ => Some(Node::Special),
    }
}

fn list_with<T>(folder: &AbsPath, describe: fn(Vec<u8>, &fs::DirEntry) -> T) -> Vec<T> {
    let list = || {
        let mut found = Vec::with_capacity(16);
        for entry in fs::read_dir(folder.to_host())? {
            let entry = entry?;
            found.push(describe(entry.file_name().into_encoded_bytes(), &entry));
        }
        io::Result::Ok(found)
    };
    list().unwrap_or_default()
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
