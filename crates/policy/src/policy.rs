use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::context::Listed;
use crate::git::{Detour, GitFolder};
use crate::resolve::{Links, Seen};
use crate::rule_tree::RuleTree;
use crate::{
    AbsPath, Access, DenyGlob, DenyGlobs, Disk, Guarantee, Guarantees, Limits, Network, Node, Origin, Os,
    PrivateCaches, Rule, Variables,
};

/// Absolute rules for one workspace on one host: the single source of what a command may do.
///
/// Its serialised form is for Hedgerow's own helper processes, and leaves out the environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    pub os: Os,
    pub enforcement: Enforcement,
    /// The workspace first.
    pub workspace_roots: Vec<AbsPath>,
    pub network: Network,
    pub globs: DenyGlobs,
    pub temp: Option<PrivateTemp>,
    #[serde(skip)]
    pub caches: Option<PrivateCaches>,
    /// The git folders that are covered by private ones. Each comes after its common folder.
    pub git: Vec<GitFolder>,
    #[serde(skip)]
    pub git_detour: Option<Detour>,
    /// Whether the GPU is open. On Linux, there are rules for its devices too.
    #[serde(skip)]
    pub gpu: bool,
    pub limits: Limits,
    /// The command's environment.
    #[serde(skip)]
    pub variables: Variables,
    /// What holds where no rule does: `Deny`, unless the file system is unrestricted or external.
    pub(crate) fallback: Access,
    pub(crate) rules: RuleTree,
    pub(crate) demanded: Guarantees,
    #[serde(skip)]
    pub(crate) listing: Vec<Listed>,
    #[serde(skip)]
    pub(crate) seen: Arc<Seen>,
}

/// Which kind of profile a policy came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enforcement {
    Managed,
    Disabled,
    External,
}

/// The temp folder that belongs to one workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PrivateTemp {
    /// Where it is on the host.
    pub stored_at: AbsPath,
    /// Where the command sees it: `/tmp`, or the same place.
    pub seen_at: AbsPath,
}

/// The answer for one path.
#[derive(Clone, Copy, Debug)]
pub struct Decision<'a> {
    pub access: Access,
    pub reason: Reason<'a>,
}

#[derive(Clone, Copy, Debug)]
pub enum Reason<'a> {
    Rule(&'a Rule),
    Glob(&'a DenyGlob),
    NoRule,
    Unrestricted,
}

/// A rule that changes the access, and so needs enforcing.
#[derive(Clone, Copy, Debug)]
pub struct Boundary<'a> {
    pub rule: &'a Rule,
    /// The access to the folder that holds the rule's path.
    pub above: Access,
}

impl Policy {
    /// What may be done with `path`, taken literally. See [`Policy::follow`] for paths that may hold links.
    pub fn decide(&self, path: &AbsPath) -> Decision<'_> {
        match (self.globs.covering(path), self.rules.deciding(path)) {
            (Some(glob), _) => Decision { access: Access::Deny, reason: Reason::Glob(glob) },
            (None, Some(rule)) => Decision { access: rule.access, reason: Reason::Rule(rule) },
            (None, None) if self.is_unrestricted() => Decision { access: Access::Write, reason: Reason::Unrestricted },
            (None, None) => Decision { access: Access::Deny, reason: Reason::NoRule },
        }
    }

    /// Where the host has what the command sees at a rule's path. Only a back end with mounts gets another path.
    pub fn stored_at(&self, rule: &Rule) -> AbsPath {
        let moved = match rule.origin {
            Origin::PrivateTemp => self.temp.as_ref().map(|temp| temp.stored_at.clone()),
            Origin::PrivateGit => self.git.iter().find_map(|folder| folder.stored_at(&rule.path)),
            _ => None,
        };
        moved.unwrap_or_else(|| rule.path.clone())
    }

    /// The real path that opening `text` would reach. Relative paths start at `base`.
    pub fn follow(&self, base: &AbsPath, text: &[u8], disk: &dyn Disk) -> AbsPath {
        let followed = Links::new(self.os, disk).follow(base, text);
        // A link that a glob hides leads nowhere.
        let mut links = followed.links.into_iter().map(|(link, _)| link);
        links.find(|link| self.globs.covering(link).is_some()).unwrap_or(followed.path)
    }

    /// Whether the profile has no file system entries at all, because it is unrestricted, disabled or external.
    pub fn is_unrestricted(&self) -> bool {
        self.fallback == Access::Write
    }

    /// Whether resolving happened to find that nothing is at `path`.
    pub fn found_missing(&self, path: &AbsPath) -> bool {
        self.seen.is_missing(path)
    }

    /// Every path rule, parents first.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.rules()
    }

    /// The rules that change the access, parents first. Those that a glob makes needless are left out.
    pub fn boundaries(&self) -> impl Iterator<Item = Boundary<'_>> {
        let changes = |(rule, above): &(&Rule, Access)| rule.access != *above && self.is_needed(rule, *above);
        self.rules.walk().filter(changes).map(|(rule, above)| Boundary { rule, above })
    }

    /// Some back ends bind only the files that a glob matches at launch. There it takes the rule to keep a name from
    /// being created.
    fn is_needed(&self, rule: &Rule, above: Access) -> bool {
        (rule.access, above) == (Access::Deny, Access::Write) || self.globs.covering(&rule.path).is_none()
    }

    /// Makes each read-only rule that a glob overrides say what holds there.
    pub(crate) fn hide_overridden_rules(&mut self) {
        let is_overridden = |rule: &&Rule| rule.access == Access::Read && self.globs.covering(&rule.path).is_some();
        for rule in self.rules.rules().filter(is_overridden).cloned().collect::<Vec<_>>() {
            self.rules.set(Rule { access: Access::Deny, ..rule });
        }
    }

    /// The writable folders above `path` whose renaming would move it away from its rule, nearest first.
    pub fn movable_ancestors(&self, path: &AbsPath) -> Vec<AbsPath> {
        let writable = |folder: &AbsPath| self.rules.access(folder) == Access::Write;
        path.ancestors().filter(|folder| folder.parent().is_some_and(|parent| writable(&parent))).collect()
    }

    /// The folders that must be neither renamed nor removed, because a narrower rule or a glob lies below them.
    pub fn pinned_folders(&self) -> BTreeSet<AbsPath> {
        let opened = self.rules.walk().filter(|(rule, above)| rule.access == Access::Write && *above < Access::Write);
        let narrowed = opened
            .flat_map(|(writable, _)| self.rules.walk_in(&writable.path))
            .filter(|(rule, above)| rule.access < *above && self.is_needed(rule, *above));
        let mut narrowed: Vec<_> = narrowed.map(|(rule, _)| &rule.path).collect();
        narrowed.dedup_by_key(|path| path.parent());
        let mut pinned: BTreeSet<_> = narrowed.into_iter().flat_map(|path| self.movable_ancestors(path)).collect();
        pinned.extend(self.globs.iter().flat_map(|glob| self.movable_ancestors(&glob.base.join("*"))));
        pinned
    }

    /// The guarantees without which this policy would be enforced only in part.
    pub fn needs(&self) -> Guarantees {
        let mut needs = self.demanded.clone();
        needs.extend([Guarantee::HostSocketsBlocked, Guarantee::ProcessesIsolated]);
        if !self.network.is_open() {
            needs.insert(Guarantee::NetworkBlocked);
        }
        if self.is_unrestricted() {
            return needs;
        }
        let at_root = self.rules.access(&self.workspace_roots[0].root());
        if at_root < Access::Write {
            needs.insert(Guarantee::WriteConfined);
        }
        if at_root == Access::Deny || !self.globs.is_empty() {
            needs.insert(Guarantee::ReadDenied);
        }
        for Boundary { rule, above } in self.boundaries() {
            needs.extend((above == Access::Write).then_some(Guarantee::ProtectedPaths));
            needs.extend((rule.access == Access::Deny).then_some(Guarantee::ReadDenied));
        }
        needs
    }
}

impl Rule {
    /// What a back end may show in place of a hidden secret, so that a tool which merely looks for it keeps working.
    /// `None` for every other rule: reading what the user denied must fail, not seem to succeed.
    pub fn stand_in(&self) -> Option<&'static str> {
        if self.origin != Origin::Secret {
            return None;
        }
        Some(match (&self.node, self.path.file_name()?) {
            (Node::Folder, _) => "",
            (_, name) if name.ends_with(b".json") => "{}\n",
            (_, b"settings.xml") => "<settings/>\n",
            _ => "",
        })
    }
}

impl fmt::Display for Reason<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(rule) => rule.fmt(formatter),
            Self::Glob(glob) => glob.fmt(formatter),
            Self::NoRule => formatter.write_str("no rule covers it"),
            Self::Unrestricted => formatter.write_str("the profile does not restrict files"),
        }
    }
}
