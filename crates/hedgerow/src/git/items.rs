//! The named things in a git folder, refs and work tree state, however they are stored.

use std::collections::BTreeMap;
use std::io;

use hedgerow_policy::git::GitFolder;

use super::data::{STATE_FILES, STATE_FOLDERS};
use super::folder::Folder;
use super::packed::{self, PACKED, packed_refs, read_packed};
use super::stamps::{SHELVES, Stamp, is_on};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    File(Vec<u8>),
    Folder(BTreeMap<String, Vec<u8>>),
}

pub(super) type Snapshot = BTreeMap<String, Value>;

/// `packed-refs` as it was read: its stamp, and each ref's object.
pub(super) type Packed = (Stamp, BTreeMap<String, String>);

/// One side's items.
#[derive(Debug)]
pub(super) struct Items<'a> {
    pub folder: &'a Folder,
    /// The shelves whose refs are left out.
    skipped: &'a [&'a str],
    packed: Packed,
}

impl<'a> Items<'a> {
    pub fn new(folder: &'a Folder) -> Self {
        Self::without(folder, &[])
    }

    pub fn without(folder: &'a Folder, skipped: &'a [&'a str]) -> Self {
        Self { folder, skipped, packed: Default::default() }
    }

    /// With every shelf skipped, `packed-refs` is unchanged, and what was `kept` of it saves reading it.
    pub fn recall(&mut self, kept: &Packed) {
        if self.skipped.len() == SHELVES.len() {
            self.packed = kept.clone();
        }
    }

    pub fn worth_keeping(mut self) -> Packed {
        self.packed.1.retain(|name, _| !SHELVES.iter().any(|shelf| is_on(shelf, name)));
        self.packed
    }

    pub fn snapshot(&mut self, of: &GitFolder) -> io::Result<Snapshot> {
        let mut names: Vec<String> = STATE_FILES.iter().chain(&STATE_FOLDERS).map(|&name| name.into()).collect();
        if of.is_common() {
            names.push("shallow".into());
            names.extend(
                self.folder
                    .list_except("refs", self.skipped)?
                    .files
                    .into_iter()
                    .filter(|name| !name.ends_with(".lock")),
            );
        }
        let mut found = Snapshot::new();
        for name in names {
            found.extend(self.unpacked(&name)?.map(|value| (name, value)));
        }
        // Git packs a ref before it removes the file, so in this order none is missed.
        if of.is_common() {
            for (name, id) in self.packed()? {
                found.entry(name.clone()).or_insert_with(|| Value::naming(id));
            }
        }
        Ok(found)
    }

    pub fn get(&mut self, name: &str) -> io::Result<Option<Value>> {
        match self.unpacked(name)? {
            None if name.starts_with("refs/") => Ok(self.packed()?.get(name).map(|id| Value::naming(id))),
            found => Ok(found),
        }
    }

    fn unpacked(&self, name: &str) -> io::Result<Option<Value>> {
        if !STATE_FOLDERS.contains(&name) {
            return Ok(self.folder.read(name)?.map(Value::File));
        }
        let mut files = BTreeMap::new();
        for path in self.folder.list(name)?.files {
            files.extend(self.folder.read(&path)?.map(|content| (path[name.len() + 1..].to_owned(), content)));
        }
        Ok((!files.is_empty()).then_some(Value::Folder(files)))
    }

    pub fn packed(&mut self) -> io::Result<&BTreeMap<String, String>> {
        let stamp = Stamp::of(self.folder, PACKED);
        if stamp != self.packed.0 {
            let text = read_packed(self.folder)?;
            let refs = packed_refs(&text).filter(|(name, _)| !self.skipped.iter().any(|shelf| is_on(shelf, name)));
            self.packed = (stamp, refs.map(|(name, id)| (name.into(), id.into())).collect());
        }
        Ok(&self.packed.1)
    }

    /// Changes an item from `old` to `new`, as git would: under its lock, and only if it is still `old`.
    /// `with_lock` runs just before. Returns whether the change was made.
    pub fn swap(
        &mut self,
        name: &str,
        [old, new]: [Option<&Value>; 2],
        with_lock: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<bool> {
        let (folder, is_ref) = (self.folder, name.starts_with("refs/"));
        let lock = folder.lock(name)?;
        if self.get(name)?.as_ref() != old {
            return Ok(false);
        }
        with_lock()?;
        match new {
            _ if new == old => {}
            Some(Value::File(content)) => lock.replace(content, None)?,
            Some(Value::Folder(files)) => {
                folder.remove(name)?;
                files.iter().try_for_each(|(file, content)| folder.write(&format!("{name}/{file}"), content))?;
            }
            None if is_ref => self.delete_ref(name)?,
            None => folder.remove(name)?,
        }
        Ok(true)
    }

    fn delete_ref(&mut self, name: &str) -> io::Result<()> {
        let folder = self.folder;
        // It is held to the end, so that git cannot pack the ref in between.
        let lock = folder.lock(PACKED)?;
        if self.packed()?.contains_key(name) {
            let (text, ending) = (folder.read(PACKED)?.unwrap_or_default(), format!(" {name}\n"));
            folder.write("packed-refs.hedgerow", &packed::without(&text, |line| line.ends_with(ending.as_bytes())))?;
            folder.rename("packed-refs.hedgerow", PACKED)?;
        }
        for file in [name, &format!("logs/{name}")].into_iter().filter(|file| folder.dir.is_file(file)) {
            folder.remove(file)?;
        }
        drop(lock);
        Ok(())
    }
}

impl Value {
    /// A ref as git writes it.
    pub fn naming(id: &str) -> Self {
        Self::File(format!("{id}\n").into())
    }

    /// The object that a ref names, or the text of a file with one line.
    pub fn line(&self) -> &str {
        match self {
            Self::File(content) => str::from_utf8(content).unwrap_or_default().trim_end(),
            Self::Folder(_) => "",
        }
    }
}
