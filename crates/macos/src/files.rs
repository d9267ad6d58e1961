//! The file rules. In Seatbelt the last match wins, so writing a policy's rules parents first makes the deepest win.
//!
//! A rule for one operation, such as `file-write-unlink`, outranks the rules for its whole family wherever it stands.
//! Such rules therefore come last, where both readings agree.

use std::collections::{BTreeMap, BTreeSet};

use hedgerow_policy::{AbsPath, Access, Boundary, Node, Policy};

use crate::text::Text;
use crate::{PlanError, glob};

const ALLOW_READ: &str = "allow file-read* file-map-executable file-clone process-exec";
const ALLOW_ALL: &str = "allow file-read* file-map-executable file-clone process-exec file-write* file-link";
const DENY_WRITE: &str = "deny file-write* file-link";
const DENY_ALL: &str = "deny file-read* file-map-executable file-clone process-exec file-write* file-link";

pub(crate) fn write(text: &mut Text, policy: &Policy, glob_matches: &[AbsPath]) -> Result<(), PlanError> {
    let everything = [r#"(subpath "/")"#.to_owned()];
    match policy.decide(&AbsPath::unix_root()).access {
        Access::Deny => text.section(include_str!("sbpl/hidden_root.sb")),
        Access::Read => text.rule("The profile reads everything.", ALLOW_READ, &everything),
        Access::Write => text.rule("The profile writes everything.", ALLOW_ALL, &everything),
    }
    text.section(include_str!("sbpl/devices.sb"));

    let boundaries: Vec<_> = policy.boundaries().filter(|boundary| !boundary.rule.path.is_root()).collect();
    write_boundaries(text, &boundaries)?;
    let dev = AbsPath::unix_root().join("dev");
    let rules = boundaries.iter().map(|boundary| boundary.rule);
    let devices = rules.filter(|rule| rule.access == Access::Write && rule.path.starts_with(&dev));
    let devices = text.paths("literal", "DEVICE", devices.map(|rule| &rule.path))?;
    text.rule("A granted device is of little use without its controls.", "allow file-ioctl", &devices);
    let globs = policy.globs.iter().map(|glob| Ok(text.filter("regex", "GLOB", glob::to_regex(glob)?)));
    let globs = globs.collect::<Result<Vec<_>, PlanError>>()?;
    text.rule("Hidden by a glob, which no path rule reopens.", DENY_ALL, &globs);

    let passages = text.paths("literal", "PASSAGE", &passages(policy, &boundaries))?;
    text.rule("Resolving a granted path looks at each folder above it.", "allow file-read-metadata", &passages);
    let pins = text.paths("literal", "PIN", &pins(policy, &boundaries, glob_matches))?;
    let reason = "Rules go by path, so moving or replacing one of these would take files away from their rule.";
    text.rule(reason, "deny file-write-unlink file-write-create", &pins);
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Hide,
    HideSecret,
    Show,
    Protect,
    Open,
}

impl Change {
    fn of(Boundary { rule, above }: &Boundary<'_>) -> Self {
        match (rule.access, above) {
            (Access::Deny, _) if rule.node != Node::Missing && rule.stand_in().is_some() => Self::HideSecret,
            (Access::Deny, _) => Self::Hide,
            (Access::Read, Access::Deny) => Self::Show,
            (Access::Read, _) => Self::Protect,
            (Access::Write, _) => Self::Open,
        }
    }
}

/// Paths at one depth cannot hold each other, so those with the same change share a rule.
fn write_boundaries(text: &mut Text, boundaries: &[Boundary<'_>]) -> Result<(), PlanError> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for boundary in boundaries {
        groups.entry((boundary.rule.path.names().count(), Change::of(boundary))).or_default().push(boundary);
    }
    for ((_, change), alike) in groups {
        let (label, reason, action) = match change {
            Change::Hide | Change::HideSecret => ("DENY", "Hidden.", DENY_ALL),
            Change::Show => ("READ", "Readable.", ALLOW_READ),
            Change::Protect => ("PROTECT", "Read-only.", DENY_WRITE),
            Change::Open => ("WRITE", "Writable.", ALLOW_ALL),
        };
        let mut filters = text.paths("subpath", label, alike.iter().map(|boundary| &boundary.rule.path))?;
        if matches!(change, Change::Hide | Change::HideSecret | Change::Protect) {
            // `subpath` alone is reported not to stop the name itself from being created.
            filters =
                filters.iter().map(|subpath| [subpath, " (literal", &subpath["(subpath".len()..]].concat()).collect();
            // A name that exists reaches Seatbelt as the disk spells it. A new one is spelt by the command.
            for Boundary { rule, .. } in
                alike.iter().filter(|it| it.rule.node == Node::Missing && it.above == Access::Write)
            {
                filters.push(text.filter("regex", "MISSING", glob::any_spelling(&rule.path)?));
            }
        }
        text.rule(reason, action, &filters);
        if change == Change::HideSecret {
            let reason = "Tools cope with a missing credential file, but often not with a forbidden one.";
            text.rule(reason, "deny file-read* (with errno ENOENT)", &filters);
        }
    }
    Ok(())
}

/// The hidden folders above something visible.
fn passages(policy: &Policy, boundaries: &[Boundary<'_>]) -> BTreeSet<AbsPath> {
    let shown = boundaries.iter().filter(|boundary| boundary.above == Access::Deny);
    let folders = shown.flat_map(|boundary| boundary.rule.path.ancestors());
    folders.filter(|folder| policy.decide(folder).access == Access::Deny).collect()
}

/// Each writable root, and each writable folder above a rule or a match.
///
/// Unlike a mount, a Seatbelt rule lets its own path be renamed: a workspace could be moved into the temp folder,
/// where `.git` has no rule, or be swapped for a link that the next run would follow.
fn pins(policy: &Policy, boundaries: &[Boundary<'_>], glob_matches: &[AbsPath]) -> BTreeSet<AbsPath> {
    let ruled = boundaries.iter().map(|boundary| &boundary.rule.path);
    let guarded = ruled.chain(policy.globs.iter().map(|glob| &glob.base)).chain(glob_matches);
    let mut previous = AbsPath::unix_root();
    let with_folders = guarded.flat_map(|path| {
        let done = std::mem::replace(&mut previous, path.clone());
        std::iter::once(path.clone()).chain(path.ancestors()).take_while(move |folder| !done.starts_with(folder))
    });
    with_folders.filter(|path| !path.is_root() && policy.decide(path).access == Access::Write).collect()
}
