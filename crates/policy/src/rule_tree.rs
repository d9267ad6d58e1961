use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::path::{fold_case, shared_len};
use crate::{AbsPath, Access, Os, Rule};

/// The default profile has about this many rules directly in the home folder and in its `.config`.
const USUAL_WIDTH: usize = 60;

/// Rules by path. A look-up costs one search per name in the path, however many rules there are.
#[derive(Clone, Debug)]
pub(crate) struct RuleTree {
    os: Os,
    /// The first one holds the roots.
    branches: Vec<Branch>,
    /// Every branch's name, with its case folded.
    names: Vec<u8>,
    /// The path of the last slot, and the way there. Rules come folder by folder, so the next search starts on it.
    last_path: Vec<u8>,
    trail: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    path_len: usize,
    branch: usize,
    above: Access,
}

#[derive(Clone, Debug, Default)]
struct Branch {
    rule: Option<Rule>,
    /// In the order of their names.
    children: Vec<Child>,
}

#[derive(Clone, Debug)]
struct Child {
    head: u64,
    name: Range<usize>,
    branch: usize,
}

/// The place for one path's rule.
pub(crate) struct Slot<'a> {
    pub rule: &'a mut Option<Rule>,
    /// What holds there now, by this rule or one above.
    pub access: Access,
}

impl RuleTree {
    pub fn new(os: Os) -> Self {
        Self { os, branches: vec![Branch::default()], names: Vec::new(), last_path: Vec::new(), trail: Vec::new() }
    }

    /// Makes room for about this many more rules, so that adding them moves nothing.
    pub fn reserve(&mut self, rules: usize) {
        self.branches.reserve(rules * 2);
        self.names.reserve(rules * 16);
    }

    pub fn os(&self) -> Os {
        self.os
    }

    /// A copy with only the rules that `keep` accepts.
    pub fn filtered(&self, keep: impl Fn(&Rule) -> bool) -> Self {
        let mut kept = Self::new(self.os);
        self.rules().filter(|rule| keep(rule)).for_each(|rule| kept.set(rule.clone()));
        kept
    }

    /// The branch of `parent` with the folded `name`, or else where among the children it belongs.
    fn child(&self, parent: usize, name: &[u8]) -> Result<usize, usize> {
        let children = &self.branches[parent].children;
        let head = head(name);
        let order = |child: &Child| match child.head.cmp(&head) {
            Ordering::Equal if name.len() <= size_of_val(&head) => child.name.len().cmp(&name.len()),
            Ordering::Equal => self.names[child.name.clone()].cmp(name),
            decided => decided,
        };
        match &children[..] {
            // Most folders have one way on.
            [only] if order(only).is_eq() => Ok(only.branch),
            _ => children.binary_search_by(order).map(|at| children[at].branch),
        }
    }

    fn branch(&self, path: &AbsPath) -> Option<usize> {
        path.components().try_fold(0, |parent, name| self.child(parent, &fold_case(self.os, name)).ok())
    }

    /// The deepest rule at or above `path`.
    pub fn deciding(&self, path: &AbsPath) -> Option<&Rule> {
        let (mut branch, mut deepest) = (0, None);
        for name in path.components() {
            let Ok(child) = self.child(branch, &fold_case(self.os, name)) else { break };
            (branch, deepest) = (child, self.branches[child].rule.as_ref().or(deepest));
        }
        deepest
    }

    pub fn access(&self, path: &AbsPath) -> Access {
        self.deciding(path).map_or(Access::Deny, |rule| rule.access)
    }

    /// The rule for exactly `path`.
    pub fn at(&self, path: &AbsPath) -> Option<&Rule> {
        self.branches[self.branch(path)?].rule.as_ref()
    }

    /// To look at a path's rule and change it with one search.
    pub fn slot(&mut self, path: &AbsPath) -> Slot<'_> {
        let shared = shared_len(&self.last_path, path.as_bytes());
        while self.trail.pop_if(|step| step.path_len > shared || !path.has_boundary_at(step.path_len)).is_some() {}
        path.as_bytes().clone_into(&mut self.last_path);
        let mut at = self.trail.last().copied().unwrap_or(Step { path_len: 0, branch: 0, above: Access::Deny });
        loop {
            let access = self.branches[at.branch].rule.as_ref().map_or(at.above, |rule| rule.access);
            let Some((name, path_len)) = path.component_after(at.path_len) else {
                return Slot { rule: &mut self.branches[at.branch].rule, access };
            };
            let name = fold_case(self.os, name);
            let branch = self.child(at.branch, &name).unwrap_or_else(|place| self.grow(at.branch, place, &name));
            at = Step { path_len, branch, above: access };
            self.trail.push(at);
        }
    }

    fn grow(&mut self, parent: usize, at: usize, name: &[u8]) -> usize {
        let (start, branch) = (self.names.len(), self.branches.len());
        self.names.extend_from_slice(name);
        self.branches[parent].children.insert(at, Child { head: head(name), name: start..self.names.len(), branch });
        self.branches.push(Branch::default());
        branch
    }

    /// Adds `rule`, replacing any for the same path.
    pub fn set(&mut self, rule: Rule) {
        let slot = self.slot(&rule.path);
        *slot.rule = Some(rule);
    }

    /// Adds `rule` unless one for the same path wins the tie.
    pub fn add(&mut self, rule: Rule) {
        let slot = self.slot(&rule.path);
        if slot.rule.as_ref().is_none_or(|present| rule.access.beats(present.access)) {
            *slot.rule = Some(rule);
        }
    }

    /// Removes the rules below `folder`, but for those at and below some of its `entries`.
    pub fn keep_entries(&mut self, folder: &AbsPath, entries: &BTreeSet<AbsPath>) {
        let kept: Vec<_> = entries.iter().filter_map(|entry| self.branch(entry)).collect();
        if let Some(branch) = self.branch(folder) {
            self.branches[branch].children.retain(|child| kept.contains(&child.branch));
            self.trail.clear();
        }
    }

    /// Every rule, parents first, with the access that holds just above it.
    pub fn walk(&self) -> impl Iterator<Item = (&Rule, Access)> {
        self.walk_from(Some(0))
    }

    /// As `walk`, as if there were no rules but those at and below `path`.
    pub fn walk_in(&self, path: &AbsPath) -> impl Iterator<Item = (&Rule, Access)> + use<'_> {
        self.walk_from(self.branch(path))
    }

    fn walk_from(&self, start: Option<usize>) -> impl Iterator<Item = (&Rule, Access)> {
        let mut pending = Vec::with_capacity(USUAL_WIDTH);
        pending.extend(start.map(|branch| (branch, Access::Deny)));
        std::iter::from_fn(move || {
            loop {
                let (branch, above) = pending.pop()?;
                let Branch { rule, children } = &self.branches[branch];
                let access = rule.as_ref().map_or(above, |rule| rule.access);
                for child in children.iter().rev() {
                    pending.push((child.branch, access));
                }
                if let Some(rule) = rule {
                    return Some((rule, above));
                }
            }
        })
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.walk().map(|(rule, _)| rule)
    }

    /// The rules at and below `path`, parents first.
    pub fn rules_in(&self, path: &AbsPath) -> impl Iterator<Item = &Rule> + use<'_> {
        self.walk_in(path).map(|(rule, _)| rule)
    }
}

/// The first bytes of a name, as a number that sorts as they do. It decides most comparisons.
fn head(name: &[u8]) -> u64 {
    match name.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => name.iter().rfold(0, |head, &byte| head >> 8 | u64::from(byte) << 56),
    }
}

impl Serialize for RuleTree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.os, self.rules().collect::<Vec<_>>()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RuleTree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (os, rules) = <(Os, Vec<Rule>)>::deserialize(deserializer)?;
        let mut tree = Self::new(os);
        tree.reserve(rules.len());
        rules.into_iter().for_each(|rule| tree.set(rule));
        Ok(tree)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Node, Origin};

    #[test]
    fn a_slot_is_found_whatever_slot_came_before() {
        let unix = ["/", "/a", "/a/b", "/a/bc", "/ab", "/a/b/c", "/A/b"];
        let windows = [r"C:\", r"C:\a", r"C:\a\b", r"D:\a", r"\\h\s", r"\\h\s\a", r"\\h\sa"];
        for (os, texts) in [(Os::Linux, unix), (Os::Macos, unix), (Os::Windows, windows)] {
            let (paths, mut tree) = (texts.map(|text| AbsPath::parse(os, text).unwrap()), RuleTree::new(os));
            let pairs = paths.iter().flat_map(|first| paths.iter().flat_map(move |second| [first, second]));
            for (path, access) in pairs.zip([Access::Read, Access::Write, Access::Deny].into_iter().cycle()) {
                let (before, slot) = (tree.access(path), tree.slot(path));
                assert_eq!(slot.access, before, "{path}");
                *slot.rule = Some(Rule { path: path.clone(), access, origin: Origin::Profile, node: Node::Folder });
                assert_eq!(tree.at(path).map(|rule| (&rule.path, rule.access)), Some((path, access)));
            }
        }
    }

    #[test]
    fn names_that_start_alike_are_kept_apart_and_in_order() {
        let paths = ["12345678b", "1234567", "2", "12345678", "12345678/a", "1234567-", "12345678a", "1", "é"]
            .map(|name| AbsPath::unix_root().join(name));
        let mut tree = RuleTree::new(Os::Linux);
        for path in paths.clone() {
            tree.set(Rule { path, access: Access::Read, origin: Origin::Profile, node: Node::File });
        }
        assert!(paths.iter().all(|path| tree.at(path).is_some_and(|rule| rule.path == *path)));
        assert!(tree.rules().map(|rule| &rule.path).is_sorted() && tree.rules().count() == paths.len());
    }
}
