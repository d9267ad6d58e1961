//! The last policy that was resolved, kept with all that it was made from.
//!
//! A policy is a function of the permissions, the site and the disk's answers. So it is used again only after every
//! question has been put to the disk again, with the same answer. That trusts no time stamp and no notice of changes.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use hedgerow_policy::{AbsPath, Access, Disk, Entries, Node, Permissions, Policy, PolicyError, Site};

use crate::mutex::lock;

#[derive(Debug, Default)]
pub(crate) struct LastPolicy(Mutex<Option<Arc<Resolved>>>);

#[derive(Debug)]
struct Resolved {
    permissions: Arc<Permissions>,
    site: Site,
    /// About what the policy lets a command write, and about all else.
    answers: [Vec<(AbsPath, Answer)>; 2],
    policy: Arc<Policy>,
}

impl LastPolicy {
    /// The same as [`Policy::resolve`] would give now.
    ///
    /// `is_likely` gets the last policy as soon as the writable folders are known not to have changed. It may put
    /// placeholders there, and must not count on getting that policy in the end.
    pub fn resolve(
        &self,
        permissions: &Arc<Permissions>,
        site: &Site,
        disk: &dyn Disk,
        is_likely: impl FnOnce(&Arc<Policy>),
    ) -> Result<Arc<Policy>, PolicyError> {
        let last = lock(&self.0).clone();
        let are_same =
            |answers: &[(AbsPath, Answer)]| answers.iter().all(|(path, answer)| answer.is_still_given(path, disk));
        let likely =
            last.filter(|last| last.permissions == *permissions && last.site == *site && are_same(&last.answers[0]));
        if let Some(last) = likely.inspect(|last| is_likely(&last.policy)).filter(|last| are_same(&last.answers[1])) {
            return Ok(last.policy.clone());
        }
        let recorder = Recorder { disk, answers: RefCell::default() };
        let policy = Arc::new(Policy::resolve(permissions, site, &recorder)?);
        let is_writable = |path: &AbsPath| policy.decide(path).access == Access::Write;
        let in_writable =
            |(path, _): &(AbsPath, Answer)| is_writable(path) || path.parent().as_ref().is_some_and(is_writable);
        let answers = recorder.answers.into_inner().into_iter().partition::<Vec<_>, _>(in_writable).into();
        let (permissions, site) = (permissions.clone(), site.clone());
        *lock(&self.0) = Some(Arc::new(Resolved { permissions, site, answers, policy: policy.clone() }));
        Ok(policy)
    }
}

#[derive(Debug)]
enum Answer {
    Node(Node),
    Content(Option<Vec<u8>>),
    Names(Vec<Vec<u8>>),
    Entries(Entries),
}

impl Answer {
    fn is_still_given(&self, path: &AbsPath, disk: &dyn Disk) -> bool {
        match self {
            Self::Node(node) => *node == disk.node(path),
            Self::Content(content) => *content == disk.read_small(path),
            Self::Names(names) => *names == disk.list(path),
            Self::Entries(entries) => *entries == disk.entries(path),
        }
    }
}

struct Recorder<'a> {
    disk: &'a dyn Disk,
    answers: RefCell<Vec<(AbsPath, Answer)>>,
}

impl Recorder<'_> {
    fn note<T: Clone>(&self, path: &AbsPath, kind: fn(T) -> Answer, answer: T) -> T {
        self.answers.borrow_mut().push((path.clone(), kind(answer.clone())));
        answer
    }
}

impl Disk for Recorder<'_> {
    fn node(&self, path: &AbsPath) -> Node {
        self.note(path, Answer::Node, self.disk.node(path))
    }

    fn read_small(&self, path: &AbsPath) -> Option<Vec<u8>> {
        self.note(path, Answer::Content, self.disk.read_small(path))
    }

    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        self.note(folder, Answer::Names, self.disk.list(folder))
    }

    fn entries(&self, folder: &AbsPath) -> Entries {
        self.note(folder, Answer::Entries, self.disk.entries(folder))
    }
}

#[cfg(test)]
mod tests {
    use hedgerow_policy::{MemoryDisk, Os, Profile};

    use super::*;

    fn path(text: &str) -> AbsPath {
        AbsPath::unix_root().join(text)
    }

    #[test]
    fn a_policy_is_kept_until_any_kind_of_answer_changes() {
        let link = |target: &str| Node::Link(target.into());
        let cases = [
            ("home/.netrc", link("/store/netrc"), "", "store/netrc", Access::Deny),
            ("ws/.envrc", Node::File, "", "ws/.envrc", Access::Read),
            ("ws/.git/config", Node::File, "[core]\nhooksPath = checks", "ws/checks", Access::Read),
            ("ws/.git/hooks/pre-commit", link("/ws/lint"), "", "ws/lint", Access::Read),
        ];
        for (changed, node, content, guarded, access) in cases {
            let (permissions, site) = (Arc::default(), Site::new(Os::Linux, path("ws"), path("home")));
            let (last, mut disk) = (LastPolicy::default(), MemoryDisk::default());
            for file in ["home/.profile", "store/netrc", "ws/.git/HEAD", "ws/.git/config", "ws/.git/hooks/a.sample"] {
                disk.add_file(path(file), "");
            }
            let before = last.resolve(&permissions, &site, &disk, |_| ()).unwrap();
            disk.add_file(path("ws/unrelated"), "");
            assert!(Arc::ptr_eq(&before, &last.resolve(&permissions, &site, &disk, |_| ()).unwrap()));
            assert!(before.decide(&path(guarded)).access > access, "{changed}");

            _ = if node == Node::File { disk.add_file(path(changed), content) } else { disk.add(path(changed), node) };
            assert_eq!(last.resolve(&permissions, &site, &disk, |_| ()).unwrap().decide(&path(guarded)).access, access);
        }
    }

    #[test]
    fn other_permissions_or_another_site_get_their_own() {
        let (last, mut disk) = (LastPolicy::default(), MemoryDisk::default());
        disk.add(path("ws"), Node::Folder).add(path("other"), Node::Folder);
        let access = |profile: Profile, workspace| {
            let site = Site::new(Os::Linux, path(workspace), path("home"));
            last.resolve(&Arc::new(profile.into()), &site, &disk, |_| ()).unwrap().decide(&path("ws/file")).access
        };
        assert_eq!(access(Profile::workspace(), "other"), Access::Read);
        assert_eq!(access(Profile::workspace(), "ws"), Access::Write);
        assert_eq!(access(Profile::read_only(), "ws"), Access::Read);
    }
}
