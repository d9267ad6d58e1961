//! What only the namespace tier needs for its report. The mounts decide there, and they differ from the policy:
//! a mask hides whether a path exists, and nothing covers a new match of a glob.

use std::iter::once;

use hedgerow_policy::{AbsPath, Access, Attempt, Disk, Node, Origin, RealDisk, Reason};
use rustix::fs::Access as Permission;
use rustix::io::Errno;

use super::shortcut::Use;
use super::{Files, Name};
use crate::broker::Run;
use crate::broker::caller::{Answer, Caller, Reply};
use crate::broker::layout::Zone;
use crate::broker::resolve::{Entry, Given, Object, by_handle, split_last_name};

/// Where a path would lead, with the part that the sandbox does not show taken as written.
fn unseen(run: &Run, given: Given<'_>, follows: bool) -> Option<AbsPath> {
    let text = (run.duties.watches && !run.duties.enforces).then(|| given.as_written())??;
    let (way, name) = if follows { (&text[..], &[][..]) } else { split_last_name(&text) };
    Some(run.layout.policy.follow(&AbsPath::unix_root(), way, &RealDisk).join(name))
}

/// Call it when a socket's path has led nowhere. The host's can lie behind a mask, or a private `/tmp` or `/dev`.
pub fn note_unseen_socket(run: &Run, given: Given<'_>) {
    let Some(path) = unseen(run, given, true) else { return };
    let decision = run.layout.policy.decide(&path);
    let is_temp = matches!(decision.reason, Reason::Rule(rule) if rule.origin == Origin::PrivateTemp);
    if is_temp || decision.access == Access::Deny || run.layout.zone(&path) != Zone::Ordinary {
        run.record(Attempt::IfExists(path.clone(), Attempt::ConnectPath(path).into()));
    }
}

impl Files {
    /// Masks cover what a glob matched at launch. A later match is not stopped, so it is no denial.
    pub(super) fn mounts_allow(&self, attempt: &Attempt) -> bool {
        let (path, wants) = match attempt {
            Attempt::Read(path) => (path, Permission::READ_OK),
            Attempt::Change(path) | Attempt::Replace(path) => (path, Permission::WRITE_OK),
            _ => return false,
        };
        let mut answers = once(path.clone()).chain(path.ancestors()).map(|it| rustix::fs::access(it.as_bytes(), wants));
        matches!(self.run.layout.policy.decide(path).reason, Reason::Glob(_))
            && answers.find(|answer| *answer != Err(Errno::NOENT)) == Some(Ok(()))
    }

    /// Whether the mounts keep `entry` from being created, removed or replaced.
    pub(super) fn mounts_keep(&self, entry: &Entry) -> bool {
        !self.may_replace(entry) && !self.mounts_allow(&Attempt::Replace(entry.path.clone()))
    }

    /// Whether `entry` is a protected name that the host does not have.
    pub(super) fn is_reserved(&self, entry: &Entry) -> bool {
        let reason = self.run.layout.policy.decide(&entry.path).reason;
        matches!(reason, Reason::Rule(rule) if rule.path == entry.path && rule.node == Node::Missing)
    }

    fn is_masked(&self, path: &AbsPath) -> bool {
        self.access(path) == Access::Deny && !self.mounts_allow(&Attempt::Read(path.clone()))
    }

    /// Call it when a path has led nowhere. Whether the host has such a file is seen later, from outside.
    pub(super) fn note_unseen(&self, given: Given<'_>, follows: bool, attempt: impl FnOnce(AbsPath) -> Attempt) {
        let Some(path) = unseen(&self.run, given, follows) else { return };
        let is_device = self.run.layout.zone(&path) == Zone::Devices && !path.as_bytes().starts_with(b"/dev/pts/");
        let attempt = match attempt(path.clone()) {
            // A device is granted for reading and writing at once.
            Attempt::Read(_) | Attempt::Change(_) if is_device => Attempt::Change(path.clone()),
            attempt if self.is_masked(&path) => attempt,
            _ => return,
        };
        self.run.record(Attempt::IfExists(path, attempt.into()));
    }

    /// The same, for the source of an `mv`, which then gives up before it looks at its target.
    pub(super) fn note_unseen_move(&self, given: Given<'_>, to: &Entry) {
        self.note_unseen(given, false, Attempt::Replace);
        self.note_unseen(given, false, |from| {
            let folder = self.run.layout.policy.follow(&AbsPath::unix_root(), to.path.as_bytes(), &RealDisk);
            let into = RealDisk.node(&folder) == Node::Folder;
            Attempt::Replace(
                from.file_name().filter(|_| into).map_or_else(|| to.path.clone(), |name| folder.join(name)),
            )
        });
    }

    /// The same, for the folder in which a call would make a name.
    pub(super) fn note_unseen_folder(&self, given: Given<'_>) {
        if let Some(path) = unseen(&self.run, given, true).filter(|path| self.is_masked(path))
            && let Some(folder) = path.parent()
        {
            self.run.record(Attempt::IfExists(folder, Attempt::Replace(path).into()));
        }
    }

    /// `stat` and `chdir`.
    pub fn look(&self, caller: &Caller, name: Name, flags: i32) -> Answer {
        self.look_for(caller, name, flags, false)
    }

    /// It is a denial where a mask makes the answer no.
    pub(super) fn look_for(&self, caller: &Caller, name: Name, flags: i32, to_read: bool) -> Answer {
        let (text, follows) = (name.read(caller)?, flags & libc::AT_SYMLINK_NOFOLLOW == 0);
        let given = name.given(caller, &text);
        if self.shortcut(given, Use { wants: Access::Read, changes_folder: false, follows }).is_some() {
            return Ok(Reply::Continue);
        }
        let is_unreadable =
            |object: &Object| rustix::fs::access(by_handle(&object.handle), Permission::READ_OK).is_err();
        if !given.object(follows).is_ok_and(|object| !(to_read && is_unreadable(&object)))
            && let Some(path) = unseen(&self.run, given, follows).filter(|path| self.is_masked(path))
        {
            self.run.record(Attempt::Read(path));
        }
        Ok(Reply::Continue)
    }
}
