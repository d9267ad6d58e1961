//! What each side held when they were last in step. With it, a difference shows which side has changed.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use super::folder::Folder;
use super::items::{Packed, Value};
use super::ledger;
use super::packed::packed_refs;
use super::stamps::{SHELVES, Stamp, is_on};

pub(super) const FILE: &str = "record";
/// A shelf's file has lines like those of `packed-refs`. The private side's follow this, if they differ.
const PRIVATE_SIDE: &str = "\n\n";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub real: Side,
    pub private: Side,
    /// The length of each private reflog that does not move only with its ref.
    pub log_lengths: BTreeMap<String, usize>,
    /// Paths that are staged in the private index only.
    pub held_back: BTreeSet<Vec<u8>>,
    /// The checksums of the real and the private index, if they were in step and both had one.
    pub index_checksums: Option<[String; 2]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Side {
    digests: BTreeMap<String, String>,
    /// Missing if it was too fresh to rely on.
    pub index: Option<Stamp>,
    pub packed: Packed,
}

impl Record {
    /// Without the refs on the shelves. Each has a file of its own, which is neither read nor written if it is skipped.
    pub fn load(state: &Folder) -> io::Result<Option<Self>> {
        ledger::read(state, FILE)
    }

    pub fn load_shelves(&mut self, state: &Folder, skipped: &[&str]) -> io::Result<()> {
        for shelf in SHELVES.iter().filter(|shelf| !skipped.contains(shelf)) {
            let text = state.read(shelf_file(shelf))?.unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            let (real, private) = text.split_once(PRIVATE_SIDE).unwrap_or((&text, &text));
            for (side, lines) in [(&mut self.real, real), (&mut self.private, private)] {
                side.digests.append(&mut packed_refs(lines).map(|(name, it)| (name.into(), it.into())).collect());
            }
        }
        Ok(())
    }

    pub fn save(mut self, state: &Folder, skipped: &[&str]) -> io::Result<()> {
        for shelf in SHELVES.iter().filter(|shelf| !skipped.contains(shelf)) {
            let [real, private] = [&mut self.real, &mut self.private].map(|side| {
                let mut refs = Vec::from_iter(side.digests.extract_if(.., |name, _| is_on(shelf, name)));
                refs.retain(|(name, _)| !name.contains('\n'));
                refs.sort_by_key(|(_, digest)| digest.starts_with('='));
                refs.iter().flat_map(|(name, digest)| [digest, " ", name, "\n"]).collect::<String>()
            });
            let text = if real == private { real } else { [&real, PRIVATE_SIDE, &private].concat() };
            if !state.holds(shelf_file(shelf), text.as_bytes())? {
                state.write(shelf_file(shelf), text.as_bytes())?;
            }
        }
        ledger::write(state, FILE, &self)
    }

    pub fn note_log(&mut self, name: &str, len: usize) {
        if len == 0 {
            self.log_lengths.remove(name)
        } else {
            self.log_lengths.insert(name.into(), len)
        };
    }

    pub fn note(&mut self, name: &str, real: Option<&Value>, private: Option<&Value>) {
        self.real.note(name, real);
        self.private.note(name, private);
    }
}

impl Side {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.digests.keys()
    }

    /// Makes whatever this side has count as a change, so that it goes to the other.
    pub fn outdate(&mut self, name: &str) {
        self.digests.insert(name.into(), String::new());
    }

    pub fn has_changed(&self, name: &str, value: Option<&Value>) -> bool {
        self.digests.get(name) != value.map(digest).as_ref()
    }

    pub fn note(&mut self, name: &str, value: Option<&Value>) {
        match value {
            Some(value) => self.digests.insert(name.into(), digest(value)),
            None => self.digests.remove(name),
        };
    }
}

pub(super) fn shelf_file(shelf: &str) -> &str {
    shelf.trim_start_matches("refs/")
}

/// A shelf's file when both sides have these `lines` of `packed-refs`, and these other refs. A later line wins.
pub(super) fn shelf_in_step<'a>(lines: &'a str, loose: &[(&str, &str)]) -> Cow<'a, str> {
    let line = |(name, line): &(&str, &str)| format!("{} {name}\n", digest(&Value::naming(line)));
    loose.iter().fold(lines.into(), |text, loose| (text.into_owned() + &line(loose)).into())
}

fn digest(value: &Value) -> String {
    let mut hasher = Sha1::new();
    match value {
        Value::File(_) if super::data::is_object_id(value.line()) => return value.line().to_owned(),
        Value::File(content) => hasher.update(content),
        Value::Folder(files) => {
            for (name, content) in files {
                hasher.update(format!("{name}\0{}\0", content.len()));
                hasher.update(content);
            }
        }
    }
    format!("={:x}", hasher.finalize())
}
