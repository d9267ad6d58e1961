//! From a policy to entries and restricting SIDs.
//!
//! Each writable root has a SID that is allowed there, and each protected path a SID that is denied there. No entry
//! depends on the rest of the policy: a run picks the ones that bind it by the SIDs in its token. That is why entries
//! can stay in place between runs, and why runs with different policies do not disturb each other.

use std::collections::{BTreeMap, BTreeSet};

use hedgerow_policy::{AbsPath, Access, Boundary, Disk, Node, Origin, Policy};

use super::terms::{gaps, refuse_unsupported, variables};
use super::{Facts, Level, Plan, Purpose, Sight, Stamp, View, is_within, key};
use crate::acl::rights::{CHANGE, DELETE, DELETE_CHILD, READ, READ_CONTENT, READ_CONTROL, WRITE_DAC, WRITE_OWNER};
use crate::acl::{Ace, Reach, Sid};
use crate::setup::NetworkRules;
use crate::{Account, Error, Result};

/// A token holds about a thousand SIDs.
const MAX_RESTRICTING: usize = 900;

/// Whoever has these can undo a denial. An inherited `CREATOR OWNER` entry gives them to the account on all that it makes.
const CONTROL: u32 = WRITE_DAC | WRITE_OWNER;

/// Some programs refuse to run if anyone else has an entry on it, even one that only lets them pass.
const SHARED_TEMP: &str = "AppData/Local/Temp";

/// Parts of a profile that Windows or other programs check the permissions of, or that belong to other sandboxes.
const SPARED: [&str; 7] = [
    "AppData/Local/hedgerow",
    SHARED_TEMP,
    "AppData/Local/Packages",
    "AppData/Local/Microsoft/Windows",
    "AppData/Local/Microsoft/WindowsApps",
    "AppData/Roaming/Microsoft/Crypto",
    "AppData/Roaming/Microsoft/SystemCertificates",
];

struct Builder<'a> {
    policy: &'a Policy,
    facts: &'a Facts,
    disk: &'a dyn Disk,
    /// The accounts' group, at the elevated level.
    group: Option<&'a Sid>,
    restricting: BTreeSet<Sid>,
    stamps: BTreeMap<(Purpose, AbsPath), Vec<Ace>>,
    view: View,
}

impl Plan {
    /// Compiles `policy`. It reads from `disk` and changes nothing; only deny globs make it list folders.
    pub fn new(policy: &Policy, level: Level, facts: &Facts, disk: &dyn Disk) -> Result<Self> {
        let (elevated, is_open) = (level == Level::Elevated, policy.network.is_open());
        refuse_unsupported(policy, level)?;
        let group = elevated.then_some(&facts.group);
        let restricting = BTreeSet::from([Sid::EVERYONE]);
        let mut builder = Builder { policy, facts, disk, group, restricting, stamps: [].into(), view: View::default() };
        policy.boundaries().try_for_each(|boundary| builder.add_boundary(boundary))?;
        builder.add_glob_matches();
        policy.pinned_folders().iter().for_each(|folder| builder.pin(folder));
        builder.add_reads();
        if builder.restricting.len() > MAX_RESTRICTING {
            let cause = format!("it needs {} SIDs, and the limit is {MAX_RESTRICTING}", builder.restricting.len());
            return Err(Error::new("fit the profile into a token", cause).remedy("name folders, not the files in them"));
        }

        let account = if is_open { Account::Online } else { Account::Offline };
        let readable = |path: &AbsPath| policy.decide(path).access > Access::Deny;
        let stamp = |((purpose, path), entries)| Stamp { purpose, path, entries };
        Ok(Self {
            level,
            workspace: policy.workspace_roots[0].clone(),
            user: facts.owner.0.clone(),
            account: group.map(|group| (account, group.clone())),
            restricting: builder.restricting.into_iter().collect(),
            stamps: builder.stamps.into_iter().map(stamp).collect(),
            background_read: Some(facts.home.clone()).filter(|home| elevated && readable(home)),
            view: builder.view,
            network_rules: (elevated && !is_open).then(|| NetworkRules::new(&facts.owner, &facts.offline)),
            discourages_network: !elevated && !is_open,
            variables: variables(policy),
            gaps: gaps(level, readable(&policy.workspace_roots[0].root())),
        })
    }
}

impl Builder<'_> {
    fn stamp(&mut self, purpose: Purpose, path: &AbsPath, entries: impl IntoIterator<Item = Ace>) {
        let known = self.stamps.entry((purpose, path.clone())).or_default();
        for entry in entries {
            if !known.contains(&entry) {
                known.push(entry);
            }
        }
    }

    /// A SID that is in this run's token.
    fn restrict(&mut self, role: &str, subject: &str) -> Sid {
        let sid = Sid::synthetic(&[&self.facts.owner.0.to_string(), role, subject]);
        self.restricting.insert(sid.clone());
        sid
    }

    fn is_writable(&self, path: &AbsPath) -> bool {
        self.policy.decide(path).access == Access::Write
    }

    /// Restricting SIDs are not consulted for `DELETE_CHILD`, so it is denied to a SID of the ordinary list.
    /// The user loses nothing by this: `DELETE` on the child is enough for them.
    fn bar_delete_child(&self, reach: Reach) -> Ace {
        Ace::deny(self.group.unwrap_or(&Sid::EVERYONE), DELETE_CHILD, reach)
    }

    fn add_boundary(&mut self, Boundary { rule, above }: Boundary<'_>) -> Result<()> {
        if rule.access == Access::Write {
            return self.add_writable(&rule.path);
        }
        if above == Access::Write {
            let guard = self.restrict("protect", &key(&rule.path));
            self.protect(&rule.path, &guard);
        }
        match (rule.access, &rule.origin) {
            // It holds each workspace's temp folder, and the accounts are the same for all of them.
            (Access::Deny, Origin::Hedgerow) => self.view.set(&rule.path, Sight::Spared),
            (Access::Deny, Origin::Secret) => self.hide(&rule.path, Purpose::HideSecret, Sight::Secret),
            (Access::Deny, _) => self.hide(&rule.path, Purpose::Hide, Sight::Hidden),
            _ => {}
        }
        Ok(())
    }

    fn add_writable(&mut self, root: &AbsPath) -> Result<()> {
        let refuse = |cause, remedy| Err(Error::new(format!("make {root} writable"), cause).remedy(remedy));
        if key(root).starts_with(r"\\wsl") {
            return refuse("WSL's files have no Windows permissions", "run the Linux build of Hedgerow inside WSL");
        } else if root.as_bytes().starts_with(br"\\") {
            return refuse("a server knows neither the sandbox's accounts nor its token", "work on a local drive");
        } else if root.is_root() || is_within(&self.facts.home, root) {
            return refuse("entries on a whole drive or profile can break Windows' logon", "name the folders below it");
        }
        let id = self.facts.file_ids.get(root).copied().unwrap_or_default();
        let writer = self.restrict("write", &format!("{id}:{}", key(root)));
        self.stamp(Purpose::Write, root, [Ace::allow(&writer, READ | CHANGE, Reach::Tree)]);
        let pin = self.restrict("pin", &key(root));
        self.stamp(Purpose::Pin, root, [Ace::deny(&pin, DELETE | CONTROL, Reach::Object)]);
        if let Some(group) = self.group {
            self.view.set(root, Sight::Shown);
            let entries = [
                Ace::allow(group, READ, Reach::Tree),
                Ace::allow(group, CHANGE, Reach::Tree),
                // The accounts own what they create. An owner could rewrite its list from any later run...
                Ace::allow(&Sid::OWNER_RIGHTS, READ_CONTROL, Reach::Tree),
                // ...so that right goes to the user instead.
                Ace::allow(&self.facts.owner.0, READ_CONTROL | CONTROL, Reach::Tree),
            ];
            self.stamp(Purpose::Write, root, entries);
        }
        Ok(())
    }

    fn protect(&mut self, path: &AbsPath, guard: &Sid) {
        let entries = [Ace::deny(guard, CHANGE | CONTROL, Reach::Tree), self.bar_delete_child(Reach::Folders)];
        self.stamp(Purpose::Protect, path, entries);
        for folder in path.ancestors().take_while(|folder| self.is_writable(folder)).collect::<Vec<_>>() {
            if self.disk.node(&folder) == Node::Missing {
                self.stamp(Purpose::Reserve, &folder, []);
            }
            self.pin(&folder);
        }
    }

    fn pin(&mut self, folder: &AbsPath) {
        let pin = self.restrict("pin", &key(folder));
        self.stamp(
            Purpose::Pin,
            folder,
            [Ace::deny(&pin, DELETE | CONTROL, Reach::Object), self.bar_delete_child(Reach::Object)],
        );
    }

    fn hide(&mut self, path: &AbsPath, purpose: Purpose, sight: Sight) {
        if let Some(group) = self.group {
            self.view.set(path, sight);
            self.stamp(purpose, path, [Ace::deny(group, READ_CONTENT, Reach::Tree)]);
        }
    }

    /// An entry needs an object, so a glob binds the files that match it now.
    fn add_glob_matches(&mut self) {
        let globs = &self.policy.globs;
        let mut pending: BTreeMap<AbsPath, usize> = BTreeMap::new();
        for glob in globs.iter() {
            let depth = pending.entry(glob.base.clone()).or_default();
            *depth = glob.max_depth().unwrap_or(usize::MAX).max(*depth);
        }
        while let Some((folder, depth)) = pending.pop_first() {
            for path in self.disk.list(&folder).iter().map(|name| folder.join(name)) {
                if let Some(glob) = globs.matching(&path) {
                    if self.is_writable(&folder) {
                        let guard = self.restrict("glob", &format!("{}:{}", key(&glob.base), glob.pattern));
                        self.protect(&path, &guard);
                    }
                    self.hide(&path, Purpose::Hide, Sight::Hidden);
                } else if depth > 1 && self.disk.node(&path) == Node::Folder {
                    let known = pending.entry(path).or_default();
                    *known = (depth - 1).max(*known);
                }
            }
        }
    }

    /// The accounts start with no right to anything in the user's profile.
    fn add_reads(&mut self) {
        let (Some(group), policy, home) = (self.group, self.policy, &self.facts.home) else { return };
        for path in SPARED.map(|name| home.join(name)) {
            if self.view.at(&path).is_none() {
                self.view.set(&path, Sight::Spared);
            }
        }
        let grantable =
            |path: &&AbsPath| policy.decide(path).access == Access::Read && !path.is_root() && !is_within(home, path);
        let named = policy.rules().filter(|rule| rule.origin.is_explicit()).map(|rule| &rule.path);
        for path in named.filter(grantable) {
            self.view.set(path, Sight::Shown);
            self.stamp(Purpose::Read, path, [Ace::allow(group, READ, Reach::Tree)]);
        }
        let git_config = [home.join(".gitconfig")];
        // A linked worktree's git folder is outside the workspace.
        let for_git =
            policy.git.iter().map(|folder| &folder.common).chain(policy.git_detour.iter().map(|it| &it.programs));
        let needed = self.facts.needed.iter().chain(&policy.workspace_roots).chain(&git_config).chain(for_git);
        for path in needed.filter(grantable) {
            if self.view.at(path) != Some(Sight::Spared) {
                self.stamp(Purpose::Read, path, [Ace::allow(group, READ, Reach::Tree)]);
            }
        }
        // PowerShell and Node look at every folder above the ones that they use.
        let granted = self.stamps.keys().filter(|(purpose, _)| matches!(purpose, Purpose::Read | Purpose::Write));
        let above: BTreeSet<_> = granted.flat_map(|(_, path)| path.ancestors()).collect();
        for folder in above.iter().filter(|folder| !folder.is_root() && key(folder) != key(&home.join(SHARED_TEMP))) {
            let rights = match policy.decide(folder).access {
                Access::Write => continue,
                Access::Read => READ,
                Access::Deny => READ & !READ_CONTENT,
            };
            self.stamp(Purpose::Traverse, folder, [Ace::allow(group, rights, Reach::Object)]);
        }
    }
}
