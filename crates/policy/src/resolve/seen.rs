//! What the disk has said so far, so that it is asked nothing twice.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use crate::{AbsPath, Entries, Node};

#[derive(Debug, Default)]
pub(crate) struct Seen {
    nodes: HashMap<AbsPath, Node>,
    /// Folders with all their entries.
    listings: HashMap<AbsPath, Arc<Entries>>,
}

impl Seen {
    pub fn with_room() -> Self {
        Self { nodes: HashMap::with_capacity(28), listings: HashMap::with_capacity(7) }
    }

    pub fn note(&mut self, path: &AbsPath, node: &Node) {
        self.nodes.insert(path.clone(), node.clone());
    }

    pub fn note_listing(&mut self, folder: &AbsPath, entries: &Arc<Entries>) {
        // It may be a folder that can be entered and not listed.
        if !entries.is_empty() {
            self.listings.insert(folder.clone(), entries.clone());
        }
    }

    pub fn listing(&self, folder: &AbsPath) -> Option<&Arc<Entries>> {
        self.listings.get(folder)
    }

    pub fn node(&self, path: &AbsPath) -> Option<&Node> {
        self.entry(&path.parent()?, path)
    }

    fn entry(&self, folder: &AbsPath, path: &AbsPath) -> Option<&Node> {
        let listed = self.listings.get(folder).and_then(|entries| listed(entries, path.strip_prefix(folder)?));
        listed.or_else(|| self.nodes.get(path))
    }

    /// Whether nothing is at `path`, or at a folder above it.
    pub fn is_missing(&self, path: &AbsPath) -> bool {
        let mut path = path.clone();
        while let Some(folder) = path.parent() {
            match self.entry(&folder, &path) {
                Some(node) => return *node == Node::Missing,
                None => path = folder,
            }
        }
        false
    }
}

/// What a whole listing says of `name`. Some file systems ignore letter case.
pub(super) fn listed<'a>(entries: &'a Entries, name: &[u8]) -> Option<&'a Node> {
    match entries.iter().find(|(listed, _)| listed.len() == name.len() && listed.eq_ignore_ascii_case(name)) {
        Some((listed, node)) => node.as_ref().filter(|_| listed == name),
        None => name.is_ascii().then_some(&Node::Missing),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_says_only_what_holds_on_any_file_system() {
        let entries = vec![(b".AWS".into(), Some(Node::Folder)), (b".netrc".into(), None)];
        let said = [".AWS", ".kube", ".aws", ".netrc", "é"].map(|name| listed(&entries, name.as_bytes()));
        assert_eq!(said, [Some(&Node::Folder), Some(&Node::Missing), None, None, None]);
    }
}
