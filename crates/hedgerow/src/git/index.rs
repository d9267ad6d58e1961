//! The entries of git's index, in the format that `gitformat-index` describes. Its caches are dropped.

use std::collections::BTreeMap;

use super::objects::Format;

/// An entry starts with ten numbers: two times of two each, device, inode, mode, user, group and size.
const STAT_LEN: usize = 40;
const MODE: std::ops::Range<usize> = 24..28;
const EXTENDED: u16 = 0x4000;
const NAME_LEN_MASK: u16 = 0x0fff;

/// By path. A path in conflict has an entry for each side.
pub(super) type Index<'a> = BTreeMap<Vec<u8>, Vec<Entry<'a>>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'a> {
    stat: &'a [u8],
    pub id: &'a [u8],
    flags: u16,
    more_flags: Option<u16>,
}

/// Times and sizes do not count: any `git status` may refresh them.
impl PartialEq for Entry<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.mode(), self.id, self.flags, self.more_flags) == (other.mode(), other.id, other.flags, other.more_flags)
    }
}

impl Entry<'_> {
    pub fn mode(&self) -> u32 {
        self.stat[MODE].try_into().map_or(0, u32::from_be_bytes)
    }

    pub fn is_file_or_link(&self) -> bool {
        matches!(self.mode(), 0o100_644 | 0o100_755 | 0o120_000)
    }

    pub fn is_submodule(&self) -> bool {
        self.mode() == 0o160_000
    }
}

/// `None` if it is damaged, or has a required extension, as a split or sparse index does. No bytes are no entries.
pub(super) fn parse(bytes: &[u8], format: Format) -> Option<Index<'_>> {
    let mut entries = Vec::<(Vec<u8>, Vec<Entry<'_>>)>::new();
    visit(bytes, format, |path, entry| match entries.last_mut() {
        Some((last, sides)) if last == path => sides.push(entry),
        _ => entries.push((path.into(), vec![entry])),
    })?;
    Some(entries.into_iter().collect())
}

/// Whether [`parse`] would succeed.
pub(super) fn is_sound(bytes: &[u8], format: Format) -> bool {
    visit(bytes, format, |_, _| {}).is_some()
}

fn visit<'a>(bytes: &'a [u8], format: Format, mut found: impl FnMut(&[u8], Entry<'a>)) -> Option<()> {
    if bytes.is_empty() {
        return Some(());
    }
    let id_len = format.hasher().output_size();
    let rest = &mut bytes.get(..bytes.len().checked_sub(id_len)?)?.strip_prefix(b"DIRC")?;
    let version = Some(u32::from_be_bytes(take(rest)?)).filter(|version| (2..=4).contains(version))?;
    let mut path = Vec::new();
    for _ in 0..u32::from_be_bytes(take(rest)?) {
        let len_before = rest.len();
        let (stat, id) = (rest.split_off(..STAT_LEN)?, rest.split_off(..id_len)?);
        let flags = u16::from_be_bytes(take(rest)?);
        let more_flags = if flags & EXTENDED == 0 { None } else { Some(u16::from_be_bytes(take(rest)?)) };
        // Version 4 stores how much of the previous path to drop, and what to add.
        path.truncate(if version == 4 { path.len().checked_sub(varint(rest)?)? } else { 0 });
        path.extend_from_slice(rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?);
        rest.split_off(..if version == 4 { 1 } else { 8 - (len_before - rest.len()) % 8 })?;
        if path.len() > 4096 {
            return None;
        }
        found(&path, Entry { stat, id, flags: flags & !NAME_LEN_MASK, more_flags });
    }
    while !rest.is_empty() {
        take::<4>(rest).filter(|name| name[0].is_ascii_uppercase())?;
        let len = usize::try_from(u32::from_be_bytes(take(rest)?)).ok()?;
        rest.split_off(..len)?;
    }
    Some(())
}

fn take<const LEN: usize>(rest: &mut &[u8]) -> Option<[u8; LEN]> {
    rest.split_off(..LEN)?.try_into().ok()
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let [byte] = take(rest)?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

pub(super) fn write(index: &Index<'_>, format: Format) -> Vec<u8> {
    let entries = || index.iter().flat_map(|(path, sides)| sides.iter().map(move |entry| (path, entry)));
    let version: u32 = if entries().any(|(_, entry)| entry.more_flags.is_some()) { 3 } else { 2 };
    let count = u32::try_from(entries().count()).unwrap_or(u32::MAX);
    let mut bytes = [*b"DIRC", version.to_be_bytes(), count.to_be_bytes()].concat();
    for (path, entry) in entries() {
        let start = bytes.len();
        let name_len = u16::try_from(path.len()).unwrap_or(u16::MAX).min(NAME_LEN_MASK);
        bytes.extend([entry.stat, entry.id, &(entry.flags | name_len).to_be_bytes()].concat());
        bytes.extend(entry.more_flags.iter().flat_map(|flags| flags.to_be_bytes()));
        bytes.extend(path);
        bytes.resize(bytes.len() + 8 - (bytes.len() - start) % 8, 0);
    }
    let mut hasher = format.hasher();
    hasher.update(&bytes);
    bytes.extend(hasher.finalize());
    bytes
}
