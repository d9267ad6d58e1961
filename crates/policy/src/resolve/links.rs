use foldhash::{HashMap, HashMapExt};

use crate::{AbsPath, Disk, Node};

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

/// What the disk has said so far.
pub(crate) type Seen = HashMap<AbsPath, Node>;

/// Follows symbolic links name by name, asking the disk about each folder once.
pub(crate) struct Links<'a> {
    pub disk: &'a dyn Disk,
    seen: Seen,
    /// Folders with all their names.
    listed: Vec<(AbsPath, Vec<Vec<u8>>)>,
}

impl<'a> Links<'a> {
    pub fn new(disk: &'a dyn Disk) -> Self {
        Self { disk, seen: HashMap::with_capacity(112), listed: Vec::new() }
    }

    /// What is at `path`, which has no link before its last name.
    pub fn node(&mut self, path: &AbsPath) -> Node {
        // Some file systems ignore letter case.
        let lacks_it = |(folder, names): &(AbsPath, Vec<Vec<u8>>)| {
            let name =
                path.strip_prefix(folder).filter(|name| !name.is_empty() && name.is_ascii() && !name.contains(&b'/'));
            name.is_some_and(|name| !names.iter().any(|listed| listed.eq_ignore_ascii_case(name)))
        };
        let ask = || if self.listed.iter().any(lacks_it) { Node::Missing } else { self.disk.node(path) };
        self.seen.entry(path.clone()).or_insert_with(ask).clone()
    }

    /// For a real Unix folder that many missing names will be sought in: one listing rules them all out.
    pub fn list_ahead(&mut self, folder: &AbsPath) {
        if self.listed.iter().all(|(listed, _)| listed != folder) {
            let names = self.disk.list(folder);
            // It may be a folder that can be entered and not listed.
            self.listed.extend((!names.is_empty()).then(|| (folder.clone(), names)));
        }
    }

    pub fn into_seen(self) -> Seen {
        self.seen
    }

    pub fn follow_path(&mut self, path: &AbsPath) -> Followed {
        let mut followed = Followed { path: path.root(), node: Node::Folder, links: Vec::new() };
        path.names().for_each(|name| self.step(&mut followed, name));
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

    /// Each entry of the real `folder` that is a link, and where it leads.
    pub fn linked_entries(&mut self, folder: &AbsPath) -> Vec<(Vec<u8>, Followed)> {
        self.disk.links_in(folder).into_iter().map(|name| (name.clone(), self.follow(folder, &name))).collect()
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
