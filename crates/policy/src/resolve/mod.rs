//! From [`Permissions`] to a [`Policy`].

mod baseline;
mod expand;
mod git_detour;
mod git_guards;
mod gpu;
mod intersect;
mod links;
mod minimal;
mod network;
mod private_git;
mod repository;
mod secrets;
mod seen;
mod stated;
mod temp;

pub(crate) use baseline::is_protected_name;
use expand::Located;
use links::Followed;
pub(crate) use links::Links;
pub(crate) use seen::Seen;
pub(crate) use stated::Stated;

use crate::context::Listed;
use crate::rule_tree::{RuleTree, Slot};
use crate::{
    AbsPath, Access, DenyGlob, DenyGlobs, Disk, Enforcement, Entry, EntryPath, FileSystem, Limits, Node, Origin,
    Permissions, Policy, PolicyError, Profile, Rule, Site, Special,
};

struct Resolver<'a> {
    site: &'a Site,
    links: Links<'a>,
    roots: Vec<AbsPath>,
    rules: RuleTree,
    globs: Vec<DenyGlob>,
    /// Paths that must stay visible when `/tmp` is replaced.
    needed: Vec<AbsPath>,
    listing: Vec<Listed>,
}

impl Policy {
    /// Resolves symbolic paths and links, and adds the baseline. It reads from `disk` and changes nothing.
    pub fn resolve(permissions: &Permissions, site: &Site, disk: &dyn Disk) -> Result<Self, PolicyError> {
        let mut policy = Self::resolve_layers(permissions, site, disk)?;
        policy.add_caches(&permissions.environment, site, disk);
        policy.gpu = permissions.layers().all(|layer| layer.gpu);
        if permissions.layers().all(|layer| layer.git) {
            policy.add_private_git(site, disk)?;
        }
        if !policy.globs.is_empty() {
            policy.hide_overridden_rules();
        }
        Ok(policy)
    }

    /// Leaves out the private caches and git folders, which depend on what all layers allow.
    fn resolve_layers(permissions: &Permissions, site: &Site, disk: &dyn Disk) -> Result<Self, PolicyError> {
        let mut policy = Self::resolve_layer(permissions, site, disk)?;
        if let Some(ceiling) = &permissions.ceiling {
            policy.limit_to(ceiling, site, disk)?;
        }
        Ok(policy)
    }

    /// Leaves the ceiling out.
    pub(crate) fn resolve_layer(permissions: &Permissions, site: &Site, disk: &dyn Disk) -> Result<Self, PolicyError> {
        let profile = &permissions.profile;
        let mut resolver = Resolver::new(site, disk);
        let root_links = resolver.add_workspace_roots(&permissions.workspace_roots)?;
        if let Some(entries) = profile.entries() {
            resolver.add_entries(entries, !profile.has_full_write())?;
            resolver.refuse_planted_roots(&root_links)?;
            if permissions.gpu {
                resolver.add_gpus()?;
            }
        }
        let network = resolver.network(profile, &permissions.network)?;
        let is_temp = |entry: &Entry| entry.access == Access::Write && entry.path == Special::PrivateTemp.into();
        let temp = profile.entries().is_some_and(|all| all.iter().any(is_temp)).then(|| resolver.add_private_temp());

        let mut globs = DenyGlobs::compile(site.os, resolver.globs)?;
        if let Profile::Managed { file_system: FileSystem::Restricted { glob_scan_max_depth, .. }, .. } = profile {
            globs.scan_depth_hint = *glob_scan_max_depth;
        }
        let mut variables = permissions.environment.inherited(&site.variables, !profile.has_full_write());
        if let Some(temp) = &temp {
            temp.name_in(&mut variables, site);
        }
        Ok(Self {
            os: site.os,
            enforcement: match profile {
                Profile::Managed { .. } => Enforcement::Managed,
                Profile::Disabled => Enforcement::Disabled,
                Profile::External { .. } => Enforcement::External,
            },
            workspace_roots: resolver.roots,
            network,
            globs,
            temp,
            caches: None,
            git: Vec::new(),
            git_detour: None,
            gpu: false,
            limits: permissions.layers().map(|layer| layer.limits).fold(Limits::default(), Limits::tightest),
            variables: permissions.environment.finish(variables, &site.variables),
            fallback: if profile.entries().is_some() { Access::Deny } else { Access::Write },
            rules: resolver.rules,
            demanded: permissions.demanded.clone(),
            listing: resolver.listing,
            seen: resolver.links.into_seen().into(),
        })
    }
}

impl<'a> Resolver<'a> {
    fn new(site: &'a Site, disk: &'a dyn Disk) -> Self {
        Self {
            site,
            links: Links::new(site.os, disk),
            roots: vec![site.workspace.clone()],
            rules: RuleTree::new(site.os),
            globs: Vec::new(),
            needed: Vec::new(),
            listing: Vec::new(),
        }
    }

    fn add_workspace_roots(&mut self, roots: &[String]) -> Result<Vec<Followed>, PolicyError> {
        let followed = roots.iter().map(|root| self.follow_text(root)).collect::<Result<Vec<_>, _>>()?;
        for root in &followed {
            if !self.roots.contains(&root.path) {
                self.roots.push(root.path.clone());
            }
        }
        self.needed.clone_from(&self.roots);
        Ok(followed)
    }

    fn refuse_planted_roots(&self, roots: &[Followed]) -> Result<(), PolicyError> {
        let planted = |root: &Followed| Some(planted_link(&Origin::Profile, plantable_link(&self.rules, root)?, root));
        roots.iter().find_map(planted).map_or(Ok(()), Err)
    }

    fn add_entries(&mut self, entries: &[Entry], with_baseline: bool) -> Result<(), PolicyError> {
        let Located { targets, glob_bases } = self.locate(entries)?;
        self.refuse_broad_workspace(&targets)?;

        // A command may have planted any link in a folder that some entry makes writable. An entry whose path goes
        // through such a link may narrow, but must not widen anything or lift the baseline.
        let mut writable = RuleTree::new(self.site.os);
        targets
            .iter()
            .filter(|(entry, _)| entry.access == Access::Write)
            .for_each(|(entry, at)| writable.add(rule(entry, at)));
        let (steerable, mut direct): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|(_, at)| plantable_link(&writable, at).is_some());

        direct.sort_by(|(_, left), (_, right)| left.path.cmp(&right.path));
        for (entry, at) in &direct {
            self.add_direct(entry, at)?;
        }
        direct.iter().filter(|(entry, _)| entry.access > Access::Deny).for_each(|(_, at)| self.show_links(at));
        glob_bases.iter().for_each(|(_, base)| self.keep_links(base));
        if with_baseline {
            let roots = self.writable_roots();
            self.hide_secrets();
            self.protect_names(&roots)?;
            self.protect_own_files();
        }
        for (entry, at) in steerable {
            if let (Access::Write, Some(link)) = (entry.access, plantable_link(&writable, &at))
                && self.rules.access(&at.path) < Access::Write
            {
                return Err(planted_link(&entry.origin, link, &at));
            }
            self.narrow(at, entry.access, entry.origin.clone());
        }
        Ok(())
    }

    /// A home folder or a drive must not become writable just because the user happened to be in it.
    fn refuse_broad_workspace(&mut self, targets: &[(&Entry, Followed)]) -> Result<(), PolicyError> {
        let workspace = &self.site.workspace;
        let writers = || targets.iter().filter(|(entry, _)| entry.access == Access::Write);
        let is_implied = |entry: &Entry| matches!(entry.path, EntryPath::Special(Special::WorkspaceRoots { .. }));
        let implied = writers().any(|(entry, at)| is_implied(entry) && at.path == *workspace);
        let meant = writers().any(|(entry, at)| !is_implied(entry) && (at.path == *workspace || at.path.is_root()));
        let holds_home = self.site.homes.iter().any(|home| self.links.follow_path(home).path.starts_with(workspace));
        if implied && !meant && (workspace.is_root() || holds_home) {
            return Err(PolicyError::BroadWorkspace(workspace.clone()));
        }
        Ok(())
    }

    /// Entries arrive parents first, so what holds above `at` is already known.
    fn add_direct(&mut self, entry: &Entry, at: &Followed) -> Result<(), PolicyError> {
        // No OS can grant a name that is not there, and the policy must not claim what will not be given.
        let grants_nothing = at.node == Node::Missing && entry.access > self.rules.access(&at.path);
        match &entry.origin {
            Origin::Flag(_) if grants_nothing => {
                Err(PolicyError::MissingGrant { origin: entry.origin.clone(), path: at.path.clone() })
            }
            _ if grants_nothing => Ok(()),
            _ => {
                self.rules.add(rule(entry, at));
                Ok(())
            }
        }
    }

    /// Lowers the access at `found` to `access`, if it is higher. Returns whether it was.
    fn narrow(&mut self, found: Followed, access: Access, origin: Origin) -> bool {
        self.narrow_if(found, access, origin, |_| true)
    }

    fn narrow_if(&mut self, found: Followed, access: Access, origin: Origin, may: impl Fn(&Slot<'_>) -> bool) -> bool {
        self.keep_links(&found);
        let slot = self.rules.slot(&found.path);
        let lowers = access < slot.access && may(&slot);
        if lowers {
            *slot.rule = Some(Rule { path: found.path, access, origin, node: found.node });
        }
        lowers
    }

    /// Stops the links on the way to a guarded path from being pointed elsewhere.
    fn keep_links(&mut self, found: &Followed) {
        self.make_links_readable(found, Access::Write);
    }

    /// Lets a granted path be reached by the name it was given, as with `/bin` when only `/usr` is real.
    fn show_links(&mut self, found: &Followed) {
        self.make_links_readable(found, Access::Deny);
    }

    fn make_links_readable(&mut self, found: &Followed, present: Access) {
        for (path, node) in &found.links {
            if self.rules.access(path) == present {
                self.rules.set(Rule {
                    path: path.clone(),
                    access: Access::Read,
                    origin: Origin::Link,
                    node: node.clone(),
                });
            }
        }
    }
}

fn rule(entry: &Entry, at: &Followed) -> Rule {
    Rule { path: at.path.clone(), access: entry.access, origin: entry.origin.clone(), node: at.node.clone() }
}

/// The first link on the way to `at` that lies in a writable folder.
fn plantable_link<'a>(rules: &RuleTree, at: &'a Followed) -> Option<&'a AbsPath> {
    let is_writable = |link: &&AbsPath| link.parent().is_some_and(|folder| rules.access(&folder) == Access::Write);
    at.links.iter().map(|(link, _)| link).find(is_writable)
}

fn planted_link(origin: &Origin, link: &AbsPath, at: &Followed) -> PolicyError {
    PolicyError::PlantedLink { origin: origin.clone(), link: link.clone(), target: at.path.clone() }
}
