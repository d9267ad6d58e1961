use std::sync::Arc;

use super::seen::{Seen, listed};
use crate::{AbsPath, Disk, Entries, Node, Os};

/// As many links as Linux follows in one path.
const LINK_LIMIT: usize = 40;

/// Where a path really leads.
#[derive(Clone, Debug)]
pub(crate) struct Followed {
    pub path: AbsPath,
    pub node: Node,
    /// The symbolic links on the way, each with what it holds.
    pub links: Vec<(AbsPath, Node)>,
}

/// Follows symbolic links name by name, asking the disk about each folder once.
pub(crate) struct Links<'a> {
    pub disk: &'a dyn Disk,
    seen: Seen,
    /// Elsewhere a file has too many spellings for a listing to rule one out.
    keeps_listings: bool,
    /// A real folder that [`Links::follow_path`] went through. The next path mostly starts alike.
    last_folder: Option<AbsPath>,
}

impl<'a> Links<'a> {
    pub fn new(os: Os, disk: &'a dyn Disk) -> Self {
        Self { disk, seen: Seen::with_room(), keeps_listings: os == Os::Linux, last_folder: None }
    }

    /// What is at `path`, which has no link before its last name.
    pub fn node(&mut self, path: &AbsPath) -> Node {
        self.seen.node(path).cloned().unwrap_or_else(|| {
            let node = self.disk.node(path);
            self.seen.note(path, &node);
            node
        })
    }

    /// For a real folder that many missing names will be sought in: one listing rules them all out.
    pub fn list_ahead(&mut self, folder: &AbsPath) {
        if self.keeps_listings {
            self.entries(folder);
        }
    }

    /// The entries of the real `folder` that are links, or that `is_wanted` names.
    pub fn links_and(&mut self, folder: &AbsPath, is_wanted: fn(&[u8]) -> bool) -> Vec<(AbsPath, Node)> {
        let mut found = Vec::new();
        for (name, node) in self.entries(folder).iter().filter(|(name, node)| node.is_none() || is_wanted(name)) {
            let path = folder.join(name);
            let node = node.clone().unwrap_or_else(|| self.node(&path));
            found.extend((matches!(node, Node::Link(_)) || is_wanted(name)).then_some((path, node)));
        }
        found
    }

    fn entries(&mut self, folder: &AbsPath) -> Arc<Entries> {
        self.seen.listing(folder).cloned().unwrap_or_else(|| {
            let entries = Arc::new(self.disk.entries(folder));
            if self.keeps_listings {
                self.seen.note_listing(folder, &entries);
            }
            entries
        })
    }

    pub fn into_seen(self) -> Seen {
        self.seen
    }

    pub fn follow_path(&mut self, path: &AbsPath) -> Followed {
        let start = self.last_folder.as_ref().map_or_else(|| path.root(), |last| path.shared_with(last));
        let rest = path.strip_prefix(&start).unwrap_or_default();
        let mut followed = Followed { path: start, node: Node::Folder, links: Vec::new() };
        for name in path.split(rest) {
            self.step(&mut followed, name);
            if followed.node == Node::Folder {
                self.last_folder = Some(followed.path.clone());
            }
        }
        followed
    }

    /// Follows `text`, which if relative starts at the real folder `base`. What does not exist is kept as written.
    pub fn follow(&mut self, base: &AbsPath, text: &[u8]) -> Followed {
        let mut followed = Followed { path: base.clone(), node: Node::Folder, links: Vec::new() };
        self.walk(&mut followed, text);
        followed
    }

    /// Follows `text` onward from where another path led.
    pub fn follow_from(&mut self, base: &Followed, text: &[u8]) -> Followed {
        let mut followed = base.clone();
        self.walk(&mut followed, text);
        followed
    }

    /// Follows each of `texts`, which are relative and in their plainest form, onward from `base`.
    pub fn follow_all(&mut self, base: &Followed, texts: &[&str]) -> Vec<Followed> {
        let listing = self.seen.listing(&base.path).cloned();
        let follow = |text: &&str| {
            let first = text.as_bytes().split(|&byte| byte == b'/').next().filter(|name| *name != b".");
            match listing.as_ref().zip(first).and_then(|(entries, name)| listed(entries, name)) {
                Some(Node::Missing) => {
                    Followed { path: base.path.join_plain(text), node: Node::Missing, links: base.links.clone() }
                }
                _ => self.follow_from(base, text.as_bytes()),
            }
        };
        texts.iter().map(follow).collect()
    }

    /// Each entry of the real `folder` that is a link, and where it leads.
    pub fn linked_entries(&mut self, folder: &AbsPath) -> Vec<(AbsPath, Followed)> {
        let links = self.links_and(folder, |_| false).into_iter();
        links.map(|(link, _)| (link.clone(), self.follow(folder, link.file_name().unwrap_or_default()))).collect()
    }

    fn walk(&mut self, at: &mut Followed, text: &[u8]) {
        let mut relative = text;
        if let Some((root, rest)) = AbsPath::split_root(at.path.is_windows(), text) {
            (at.path, at.node, relative) = (root, Node::Folder, rest);
        }
        at.path = at.path.with_room_for(relative);
        at.path.split(relative).for_each(|name| self.step(at, name));
    }

    fn step(&mut self, at: &mut Followed, name: &[u8]) {
        at.path.push(name);
        at.node = match at.node {
            _ if name == b".." => self.node(&at.path),
            Node::Folder => self.node(&at.path),
            Node::Unknown => Node::Unknown,
            _ => Node::Missing,
        };
        // A loop ends at one of its links, which then gets the rule itself.
        if let (Node::Link(target), true) = (&at.node, at.links.len() < LINK_LIMIT) {
            let target = target.clone();
            at.links.push((at.path.clone(), std::mem::replace(&mut at.node, Node::Folder)));
            at.path.push(b"..");
            self.walk(at, &target);
        }
    }
}
