//! Files in the work tree that the user's git runs or obeys. A command cannot write them, so neither may it leave new
//! content for them where `git checkout .` or `git reset --hard` would take it from.

use std::io;

use super::data::is_object_id;
use super::folder::Folder;
use super::items::{Items, Value};
use super::names::{HOST, is_literal, may_be_alias, overlap};
use super::objects::hex;
use super::stamps::SHELVES;
use super::sync::Sync;

const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

impl Sync<'_> {
    /// Whether checking out this entry would put something in such a place that is not there now.
    pub(super) fn would_plant(&self, path: &[u8], mode: u32, id: &str) -> bool {
        let overlaps = |place: &String| may_be_alias(HOST, path) || overlap(&String::from_utf8_lossy(path), place);
        let is_same = |content: &[u8]| {
            let mut hasher = self.store.format.hasher();
            hasher.update(format!("blob {}\0", content.len()).as_bytes());
            hasher.update(content);
            hex(&hasher.finalize()) == id
        };
        // Git for Windows stores text without the carriage returns that it checks out.
        let is_same_text = |text: &str| cfg!(windows) && is_same(text.replace("\r\n", "\n").as_bytes());
        let is_there = |content: Vec<u8>| is_same(&content) || str::from_utf8(&content).is_ok_and(is_same_text);
        mode != SUBMODULE && self.obeyed.iter().any(overlaps) && !self.in_work_tree(path, mode).is_some_and(is_there)
    }

    fn in_work_tree(&self, path: &[u8], mode: u32) -> Option<Vec<u8>> {
        let path = str::from_utf8(path).ok().filter(|path| is_literal(HOST, path))?;
        let work_tree = Folder::open(&self.folder.work_tree).ok()?;
        match work_tree.dir.read_link_contents(path) {
            Ok(target) => (mode == LINK).then(|| target.into_os_string().into_encoded_bytes()),
            Err(_) => work_tree.read(path).ok()?.filter(|_| mode != LINK),
        }
    }

    /// Whether a branch or `HEAD` would bring such an entry by becoming `new`. A new branch is compared with `HEAD`.
    pub(super) fn would_bring_plant(&self, name: &str, new: &Value) -> io::Result<bool> {
        if self.obeyed.is_empty() || !(name == "HEAD" || name.starts_with("refs/heads/")) {
            return Ok(false);
        }
        let common = self.folder.common_folder();
        let sides = [Folder::open(&common.path)?, Folder::open(&common.private())?];
        let commit = |value: Option<Value>, side: &Folder| -> io::Result<_> {
            let value = match value.as_ref().and_then(|value| value.line().strip_prefix("ref: ")) {
                Some(branch) => Items::without(side, &SHELVES).get(branch)?,
                None => value,
            };
            Ok(value.map(|value| value.line().to_owned()).filter(|line| is_object_id(line)))
        };
        let mut real = Items::without(self.real, &SHELVES);
        let old = commit(real.get(name)?.or(real.get("HEAD")?), &sides[0])?;
        // Either side's branch may be the one that `HEAD` ends up naming.
        let mut tips = vec![commit(Some(new.clone()), &sides[0])?, commit(Some(new.clone()), &sides[1])?];
        tips.dedup();
        for tip in tips.iter().flatten().filter(|tip| Some(*tip) != old.as_ref()) {
            let Some(entries) = self.plumbing.new_entries(self.store, old.as_deref(), tip)? else { return Ok(true) };
            if entries.iter().any(|(path, mode, id)| self.would_plant(path.as_bytes(), *mode, id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
