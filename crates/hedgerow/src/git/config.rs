//! The private config starts as a copy of the real one. Only which branch tracks which is carried back.

use std::io;

use hedgerow_policy::git::{Setting, settings};

use super::data::is_ref;
use super::items::Value;
use super::sync::Sync;

/// The private config includes this file, which is there only where git reaches the folder by a detour.
pub(super) const INCLUDES: &str = "hedgerow-includes";
/// Housekeeping is for the user's git: here `info` and the other work trees are read-only. A split or sparse index
/// cannot be checked. A file system monitor would stay running, and on Windows hold back every commit.
/// A checkout that recurses would stop half way, at a submodule's read-only `.git`.
const OVERRIDES: &str = "
[gc]
\tauto = 0
\treflogExpire = never
\treflogExpireUnreachable = never
\tworktreePruneExpire = never
[repack]
\tupdateServerInfo = false
[maintenance]
\tauto = false
[core]
\tsplitIndex = false
\tfsmonitor =
[submodule]
\trecurse = false
[index]
\tsparse = false
";

impl Sync<'_> {
    pub(super) fn config(&mut self) -> io::Result<()> {
        for name in ["config", "config.worktree"] {
            let (real, private) = (self.real.read(name)?, self.private.read(name)?);
            let [real_value, private_value] = [&real, &private].map(|text| text.clone().map(Value::File));
            let has_real_changed = self.record.real.has_changed(name, real_value.as_ref());
            let mut real = real;
            if let (Some(private), Some(real), "config") = (&private, &mut real, name)
                && self.record.private.has_changed(name, private_value.as_ref())
                && !tracking(real, private).is_empty()
            {
                let lock = self.real.lock(name)?;
                *real = self.real.read(name)?.unwrap_or_default();
                real.extend(tracking(real, private).bytes());
                let permissions = self.real.dir.metadata(name)?.permissions();
                self.real.dir.set_permissions(format!("{name}.lock"), permissions)?;
                lock.replace(real, None)?;
            }
            let mut private = private;
            if has_real_changed {
                let start = format!("[include]\n\tpath = {INCLUDES}\n");
                private = real.as_ref().map(|real| {
                    [start.as_bytes(), real.strip_prefix(b"\xef\xbb\xbf").unwrap_or(real), OVERRIDES.as_bytes()]
                        .concat()
                });
                private.as_ref().map_or_else(|| self.private.remove(name), |text| self.private.write(name, text))?;
            }
            self.record.note(name, real.map(Value::File).as_ref(), private.map(Value::File).as_ref());
        }
        Ok(())
    }
}

/// Sections for the branches that track one of the real remotes in `private`, and nothing in `real`.
fn tracking(real: &[u8], private: &[u8]) -> String {
    let (real, private) = (settings(real), settings(private));
    let is_plain = |text: &&str| !text.starts_with('-') && is_ref(&format!("refs/heads/{text}")) && !text.contains('"');
    let is_remote = |name: &&str| real.iter().any(|it| it.is("remote", "url") && it.subsection == *name);
    let section = |merge: &Setting| {
        let of_branch = |it: &&Setting| it.section == "branch" && it.subsection == merge.subsection;
        let remote = private.iter().filter(of_branch).rfind(|it| it.name == "remote")?;
        let remote =
            str::from_utf8(&remote.value).ok().filter(|name| *name == "." || (is_plain(name) && is_remote(name)))?;
        let branch = str::from_utf8(&merge.subsection).ok().filter(is_plain)?;
        let upstream = str::from_utf8(&merge.value).ok()?.strip_prefix("refs/heads/").filter(is_plain)?;
        (!real.iter().filter(of_branch).any(|it| it.name == "merge" || it.name == "remote"))
            .then(|| format!("\n[branch \"{branch}\"]\n\tremote = \"{remote}\"\n\tmerge = \"refs/heads/{upstream}\"\n"))
    };
    private.iter().filter(|it| it.is("branch", "merge")).filter_map(section).collect()
}
