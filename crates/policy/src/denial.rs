//! From what a back end saw a command try, to the rule that stopped it and the smallest grant that would not.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::network::{Refusal, Target};
use crate::resolve::is_protected_name;
use crate::{AbsPath, Access, Disk, Node, Origin, Policy, Reason, printable};

/// Something that a back end refused. Paths are real ones, with no link on the way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Attempt {
    Read(AbsPath),
    /// Changing what a file holds, or its mode, owner or times.
    Change(AbsPath),
    /// Creating, removing or renaming it, which also changes its folder.
    Replace(AbsPath),
    /// Emptying a folder in order to remove it. That is no denial itself, but decides the grant for those below.
    Emptying(AbsPath),
    /// Renaming a folder that is kept in its place for the sake of a rule below it.
    Move(AbsPath),
    /// Linking or renaming where each rule is a mount, so that both ends must lie under one writable rule.
    Crossing {
        from: AbsPath,
        to: AbsPath,
        is_link: bool,
    },
    /// An attempt where the sandbox shows nothing. It would have failed anyway unless the host has this path.
    IfExists(AbsPath, Box<Self>),
    /// What the sandbox around this one has denied.
    Outer(Denial),
    Connect(SocketAddr),
    /// Sending by UDP, which no allow-list carries.
    Datagram(SocketAddr),
    /// Connecting to the Unix socket at a path.
    ConnectPath(AbsPath),
    /// Connecting to an abstract Unix socket, whose name is given as printable text.
    ConnectAbstract(String),
}

/// The distinct attempts of one run, in the order of their first occurrence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempts {
    in_order: Vec<Attempt>,
    #[serde(skip)]
    seen: BTreeSet<Attempt>,
    /// Whether some were left out.
    pub overflowed: bool,
}

impl Attempts {
    /// How many are kept.
    pub const LIMIT: usize = 1000;

    pub fn iter(&self) -> std::slice::Iter<'_, Attempt> {
        self.in_order.iter()
    }

    pub fn contains(&self, attempt: &Attempt) -> bool {
        self.seen.contains(attempt)
    }

    pub fn record(&mut self, attempt: Attempt) {
        if self.contains(&attempt) {
            return;
        }
        if self.in_order.len() == Self::LIMIT {
            self.overflowed = true;
        } else {
            self.seen.insert(attempt.clone());
            self.in_order.push(attempt);
        }
    }

    /// For an attempt that has turned out to be harmless.
    pub fn withdraw(&mut self, attempt: &Attempt) {
        if self.seen.remove(attempt) {
            self.in_order.retain(|kept| kept != attempt);
        }
    }
}

impl<'a> IntoIterator for &'a Attempts {
    type Item = &'a Attempt;
    type IntoIter = std::slice::Iter<'a, Attempt>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Read,
    Write,
    Connect,
}

/// One thing that a command was not allowed to do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    pub operation: Operation,
    /// An absolute path or an address, with control characters escaped.
    pub target: String,
    /// The deciding rule, in words.
    pub rule: String,
    /// The flags that would allow it. `None` where the user denied it, or where no flag can.
    pub grant: Option<Vec<String>>,
}

impl Policy {
    /// Explains each attempt that this policy forbids, once for each operation and target.
    pub fn denials<'a>(&self, attempts: impl IntoIterator<Item = &'a Attempt>, disk: &dyn Disk) -> Vec<Denial> {
        let mut seen = BTreeSet::new();
        let attempts = Vec::from_iter(attempts);
        let all = BTreeSet::from_iter(attempts.iter().copied());
        let denials = attempts.iter().filter_map(|attempt| {
            let mut denial = self.denial(attempt, disk)?;
            if let Some(whole) = self.removal_around(attempt, &all).and_then(|whole| self.denial(&whole, disk)) {
                denial.grant = denial.grant.and(whole.grant);
            }
            Some(denial)
        });
        let mut denials: Vec<_> =
            denials.filter(|denial| seen.insert((denial.operation, denial.target.clone()))).collect();
        // A grant to read would keep the same target from being written.
        let writes = denials.iter().filter(|denial| denial.operation == Operation::Write);
        let grants: BTreeMap<_, _> =
            writes.filter_map(|denial| Some((denial.target.clone(), denial.grant.clone()?))).collect();
        for read in denials.iter_mut().filter(|denial| denial.operation == Operation::Read) {
            read.grant = grants.get(&read.target).cloned().or(read.grant.take());
        }
        denials
    }

    /// The removal of the tree that `attempt` was emptying. Its grant must serve for both, since a folder that is granted
    /// itself gets protected names, and cannot be removed.
    fn removal_around(&self, attempt: &Attempt, all: &BTreeSet<&Attempt>) -> Option<Attempt> {
        let (Attempt::Replace(path) | Attempt::Change(path)) = attempt else { return None };
        let below = std::iter::once(path.clone()).chain(path.ancestors()).take_while(|it| self.rules.at(it).is_none());
        let is_removed =
            |it: &AbsPath| all.contains(&Attempt::Replace(it.clone())) || all.contains(&Attempt::Emptying(it.clone()));
        std::iter::once(path.clone())
            .chain(below.filter_map(|it| it.parent()))
            .filter(is_removed)
            .last()
            .map(Attempt::Replace)
    }

    /// `None` if the policy allows it, or if it would have failed anyway because there is nothing to read.
    pub fn denial(&self, attempt: &Attempt, disk: &dyn Disk) -> Option<Denial> {
        let socket = |target: String, grant| Denial {
            operation: Operation::Connect,
            target,
            rule: "the host's Unix sockets are out of reach".to_owned(),
            grant,
        };
        match attempt {
            Attempt::Read(path) | Attempt::IfExists(path, _) if disk.node(path) == Node::Missing => None,
            Attempt::Emptying(_) => None,
            Attempt::Outer(denial) => {
                Some(Denial { rule: format!("in the outer sandbox, {}", denial.rule), grant: None, ..denial.clone() })
            }
            Attempt::IfExists(_, attempt) => self.denial(attempt, disk),
            Attempt::Crossing { from, to, is_link } => self.crossing_denial(from, to, *is_link, disk),
            Attempt::Read(path) => self.file_denial(Access::Read, path, path, path, disk),
            Attempt::Change(path) => self.file_denial(Access::Write, path, path, path, disk),
            Attempt::Replace(path) => {
                let folder = path.parent()?;
                let writable = |path| self.decide(path).access == Access::Write;
                let stopped_at = if writable(path) { &folder } else { path };
                let to_grant = if writable(&folder) { path } else { &folder };
                let denial = self.file_denial(Access::Write, path, stopped_at, to_grant, disk)?;
                // A folder that is granted itself cannot be removed.
                let is_futile = |grant: &Vec<_>| disk.node(path) == Node::Folder && grant.contains(&path.to_string());
                Some(Denial { grant: denial.grant.filter(|grant| !is_futile(grant)), ..denial })
            }
            Attempt::Move(path) => Some(Denial {
                operation: Operation::Write,
                target: path.to_string(),
                rule: "it holds a read-only or hidden path, so it cannot be moved".to_owned(),
                grant: None,
            }),
            Attempt::Connect(address) => {
                self.network.check(&Target { host: address.ip().into(), port: address.port() }).err().map(Denial::from)
            }
            Attempt::Datagram(address) => (!self.network.is_open()).then(|| Denial {
                operation: Operation::Connect,
                target: format!("{address} (UDP)"),
                rule: "the network is blocked".to_owned(),
                grant: self.network.list().is_none().then(|| vec!["--network".to_owned()]),
            }),
            Attempt::ConnectPath(path) if self.network.allows_socket(path) => None,
            Attempt::ConnectPath(path) => {
                let grant = flag("--unix-socket", path).filter(|_| !self.is_final(path));
                Some(socket(path.to_string(), grant))
            }
            Attempt::ConnectAbstract(name) => Some(socket(format!("@{}", printable(name)), None)),
        }
    }

    fn file_denial(
        &self,
        wanted: Access,
        target: &AbsPath,
        stopped_at: &AbsPath,
        to_grant: &AbsPath,
        disk: &dyn Disk,
    ) -> Option<Denial> {
        let decision = Some(self.decide(stopped_at)).filter(|decision| decision.access < wanted)?;
        let (operation, name) = match wanted {
            Access::Write => (Operation::Write, "--write"),
            _ => (Operation::Read, "--read"),
        };
        // A rule for the target itself would outlast a grant of its folder, which also protects some names in it.
        let gets_rule =
            target.file_name().is_some_and(|name| is_protected_name(name, disk.node(target) != Node::Missing));
        let own_rule = gets_rule || self.rules.at(target).is_some_and(|rule| rule.access < wanted);
        let paths = [Some(to_grant), (own_rule && to_grant != target).then_some(target)].into_iter().flatten();
        let grant = self.flags_for(name, paths, disk).filter(|_| !self.is_final(target));
        Some(Denial { operation, target: target.to_string(), rule: decision.reason.to_string(), grant })
    }

    /// The grant makes one writable tree of the folder that holds both ends, and of the way down to each.
    fn crossing_denial(&self, from: &AbsPath, to: &AbsPath, is_link: bool, disk: &dyn Disk) -> Option<Denial> {
        let origin = |path: &AbsPath| self.rules.deciding(path).map(|rule| &rule.origin);
        let is_private =
            |path| matches!(origin(path), Some(Origin::PrivateTemp | Origin::PrivateCache | Origin::PrivateGit));
        let source = if is_link { Attempt::Change(from.clone()) } else { Attempt::Replace(from.clone()) };
        let denial = match self.denial(&source, disk).or_else(|| self.denial(&Attempt::Replace(to.clone()), disk)) {
            Some(denial) => denial,
            // Package managers try a link to learn whether they must copy.
            None if [from, to].iter().any(|end| origin(end) == Some(&Origin::PrivateCache)) => return None,
            None => Denial {
                operation: Operation::Write,
                target: to.to_string(),
                rule: format!("{from} is under another writable root, so it can only be copied there"),
                grant: None,
            },
        };
        let top = from.ancestors().find(|folder| to.parent().is_some_and(|up| up.starts_with(folder)))?;
        let ways = [from, to].into_iter().flat_map(|end| end.ancestors().chain([end.clone()]));
        let is_narrowed = |path: &AbsPath| self.rules.at(path).is_some_and(|rule| rule.access < Access::Write);
        let mut paths: BTreeSet<_> = ways.filter(|path| path.starts_with(&top) && is_narrowed(path)).collect();
        paths.extend((self.decide(&top).access < Access::Write || is_private(&top)).then(|| top.clone()));
        let is_fixed = [from, to].into_iter().any(|end| self.is_final(end) || is_private(end));
        // Nobody means to open the whole disk or home folder for the sake of a link.
        let is_home = || self.rules.at(&top.join(".ssh")).is_some_and(|rule| rule.origin == Origin::Secret);
        let is_too_wide = paths.contains(&top) && to.parent().as_ref() != Some(&top) && (top.is_root() || is_home());
        Some(Denial {
            grant: self
                .flags_for("--write", &paths, disk)
                .filter(|flags| !is_fixed && !is_too_wide && !flags.is_empty()),
            ..denial
        })
    }

    /// `None` unless every path can be granted.
    fn flags_for<'a>(
        &self,
        name: &str,
        paths: impl IntoIterator<Item = &'a AbsPath>,
        disk: &dyn Disk,
    ) -> Option<Vec<String>> {
        let grantable =
            |path: &&AbsPath| !self.is_final(path) && !matches!(disk.node(path), Node::Missing | Node::Link(_));
        let flags = paths.into_iter().map(|path| flag(name, Some(path).filter(grantable)?));
        Some(flags.collect::<Option<Vec<_>>>()?.concat())
    }

    /// Whether the user has denied `path`, or nothing can lift its rule.
    pub(crate) fn is_final(&self, path: &AbsPath) -> bool {
        match self.decide(path).reason {
            Reason::Glob(_) => true,
            Reason::Rule(rule) => {
                rule.origin == Origin::Hedgerow || (rule.origin.is_explicit() && rule.access == Access::Deny)
            }
            Reason::NoRule | Reason::Unrestricted => false,
        }
    }
}

/// `None` for a path that cannot be shown as it is, since the flag would then name another.
fn flag(name: &str, path: &AbsPath) -> Option<Vec<String>> {
    let text = path.as_bytes().to_str().ok().filter(|text| *text == path.to_string())?;
    Some(vec![name.to_owned(), text.to_owned()])
}

impl From<Refusal> for Denial {
    fn from(Refusal { target, rule, grant }: Refusal) -> Self {
        Self { operation: Operation::Connect, target, rule, grant }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Connect => "connect",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MemoryDisk, Os, Permissions, Site};

    fn path(text: &str) -> AbsPath {
        AbsPath::parse(Os::Linux, text).unwrap()
    }

    fn link(from: &str, to: &str) -> Attempt {
        Attempt::Crossing { from: path(from), to: path(to), is_link: true }
    }

    fn explain(attempt: &Attempt) -> Option<Denial> {
        let mut disk = MemoryDisk::default();
        for file in ["/ws/.git/config", "/home/.netrc", "/out/file", "/home/.cache/hedgerow/x"] {
            disk.add_file(path(file), "");
        }
        let site = Site::new(Os::Linux, path("/ws"), path("/home"));
        let policy = Policy::resolve(&Permissions::default(), &site, &disk).unwrap();
        // As a helper process gets it.
        let policy: Policy = serde_json::from_str(&serde_json::to_string(&policy).unwrap()).unwrap();
        policy.denial(attempt, &disk)
    }

    #[test]
    fn offers_the_smallest_grant() {
        for (attempt, expected) in [
            (Attempt::Change(path("/out/file")), Some("--write /out/file")),
            (Attempt::Replace(path("/out/new")), Some("--write /out")),
            (Attempt::Replace(path("/ws/.git/index.lock")), Some("--write /ws/.git")),
            (Attempt::Read(path("/home/.netrc")), Some("--read /home/.netrc")),
            (Attempt::Replace(path("/home/.netrc")), Some("--write /home --write /home/.netrc")),
            (Attempt::Connect(([127, 0, 0, 1], 5432).into()), Some("--host-port 5432")),
            (Attempt::Replace(path("/ws/.codex")), None),
            (Attempt::Replace(path("/ws/.git")), None),
            (Attempt::Replace(path("/out/.git")), None),
            (Attempt::Replace(path("/out/.envrc")), Some("--write /out")),
            (link("/ws/.git/config", "/ws/new"), Some("--write /ws/.git")),
            (link("/home/.netrc", "/home/new"), Some("--write /home --write /home/.netrc")),
            (link("/out/file", "/ws/new"), None),
            (link("/home/.cache/hedgerow/x", "/ws/new"), None),
            (Attempt::Read(path("/home/.cache/hedgerow/x")), None),
        ] {
            let grant = explain(&attempt).unwrap().grant.map(|flags| flags.join(" "));
            assert_eq!(grant.as_deref(), expected, "{attempt:?}");
        }
    }

    #[test]
    fn what_is_allowed_or_absent_is_no_denial() {
        assert_eq!(explain(&Attempt::Replace(path("/ws/new"))), None);
        assert_eq!(explain(&Attempt::Read(path("/home/.aws/credentials"))), None);
    }

    #[test]
    fn repeats_are_folded_and_the_list_is_bounded() {
        let mut attempts = Attempts::default();
        let numbered = |number: usize| Attempt::Read(path(&format!("/{number}")));
        (0..Attempts::LIMIT).chain(0..5).for_each(|number| attempts.record(numbered(number)));
        assert!(!attempts.overflowed);
        attempts.record(numbered(Attempts::LIMIT));
        assert!(attempts.overflowed && attempts.in_order.len() == Attempts::LIMIT);
        attempts.withdraw(&numbered(0));
        attempts.record(numbered(Attempts::LIMIT + 1));
        assert!(attempts.overflowed && attempts.in_order[0] == numbered(1));
    }
}
