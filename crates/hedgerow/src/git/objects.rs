//! Moves the private objects to the real folder, each only if its content matches its name.

use std::io::{self, ErrorKind, Read, Seek};

use cap_std::fs::OpenOptions;
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};
use sha1::digest::DynDigest;

use super::data::{is_hex, is_object_id};
use super::folder::Folder;
use super::plumbing::{Plumbing, Store};

/// Git's own clean-up removes files named like this, should one be left.
const ARRIVING: &str = "objects/tmp_obj_hedgerow";

/// The hash that names a repository's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Sha1,
    Sha256,
}

impl Format {
    pub fn hasher(self) -> Box<dyn DynDigest> {
        match self {
            Self::Sha1 => Box::new(sha1::Sha1::default()),
            Self::Sha256 => Box::new(sha2::Sha256::default()),
        }
    }
}

pub(super) fn hex(hash: &[u8]) -> String {
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn import(
    [real, private]: [&Folder; 2],
    store: Store<'_>,
    plumbing: &Plumbing,
    warnings: &mut Vec<String>,
) -> io::Result<()> {
    let listing = private.list("objects")?;
    for path in &listing.files {
        let Some((folder, name)) = path["objects/".len()..].split_once('/') else { continue };
        let pack = name.strip_prefix("pack-").and_then(|name| name.strip_suffix(".idx")).filter(|id| is_object_id(id));
        let moved = match pack {
            // Git writes a pack's index last.
            Some(id) if folder == "pack" => import_pack([real, private], id, store, plumbing),
            _ if folder.len() == 2 && is_object_id(&format!("{folder}{name}")) => {
                import_loose([real, private], path, &format!("{folder}{name}"), store.format)
            }
            _ => continue,
        };
        match moved {
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                warnings.push(format!("{path} was left in the sandbox: {error}"));
            }
            moved => moved?,
        }
    }
    // A git that is running may be about to put an object in one.
    let is_spent = |folder: &&String| private.breaks_locks && folder.strip_prefix("objects/").is_some_and(is_hex);
    for folder in listing.folders.iter().filter(is_spent) {
        let _ = private.dir.remove_dir(folder);
    }
    Ok(())
}

fn import_pack([real, private]: [&Folder; 2], id: &str, store: Store<'_>, plumbing: &Plumbing) -> io::Result<()> {
    let name = |ending: &str| format!("objects/pack/pack-{id}.{ending}");
    let Some(pack) = private.open_file(&name("pack"))? else { return Ok(()) };
    // This fails if a link leads out of the git folder, which git itself would follow.
    real.dir.create_dir_all("objects/pack").and_then(|()| real.dir.open_dir("objects/pack"))?;
    let added = plumbing.add_pack(store, pack)?;
    if store.is_partial && is_object_id(&added) && private.dir.exists(name("promisor")) {
        real.write(&format!("objects/pack/pack-{added}.promisor"), b"")?;
    }
    ["idx", "pack", "rev", "promisor", "mtimes", "bitmap"].iter().try_for_each(|ending| private.remove(&name(ending)))
}

fn import_loose([real, private]: [&Folder; 2], path: &str, id: &str, format: Format) -> io::Result<()> {
    if !real.dir.exists(path) {
        let Some(mut source) = private.open_file(path)? else { return Ok(()) };
        let arriving = format!("{ARRIVING}_{}_{id}", std::process::id());
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::mode(&mut options, 0o444);
        let mut copy = real.dir.open_with(&arriving, options.read(true).write(true).create_new(true))?.into_std();
        // The copy is what is checked: the command can still change the source.
        let placed = io::copy(&mut source, &mut copy).and_then(|_| copy.rewind()).and_then(|()| {
            if name_of(&mut copy, format)?.as_deref() != Some(id) {
                return Err(io::Error::new(ErrorKind::InvalidData, "its content does not match its name"));
            }
            real.make_parent(path)?;
            real.rename(&arriving, path)
        });
        placed.inspect_err(|_| drop(real.remove(&arriving)))?;
    }
    private.remove(path)
}

/// The hash of a loose object's content. `None` unless the file is exactly one zlib stream.
fn name_of(file: &mut std::fs::File, format: Format) -> io::Result<Option<String>> {
    let (mut state, mut hasher) = (InflateState::new_boxed(DataFormat::Zlib), format.hasher());
    let (mut input, mut output, mut unread) = ([0; 1 << 15], [0; 1 << 15], 0..0);
    loop {
        if unread.is_empty() {
            unread = 0..file.read(&mut input)?;
        }
        let step = inflate(&mut state, &input[unread.clone()], &mut output, MZFlush::None);
        unread.start += step.bytes_consumed;
        hasher.update(&output[..step.bytes_written]);
        match step.status {
            Ok(MZStatus::StreamEnd) if unread.is_empty() && file.read(&mut input)? == 0 => {
                return Ok(Some(hex(&hasher.finalize())));
            }
            Ok(MZStatus::Ok) if step.bytes_consumed + step.bytes_written > 0 => {}
            _ => return Ok(None),
        }
    }
}
