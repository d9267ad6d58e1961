//! The text of `packed-refs`: a line for each ref, and after an annotated tag's, one that starts with `^`.

use std::io;

use super::folder::Folder;
use super::names::{HOST, is_literal};

pub(super) const PACKED: &str = "packed-refs";

pub(super) fn read_packed(folder: &Folder) -> io::Result<String> {
    let text = String::from_utf8(folder.read(PACKED)?.unwrap_or_default());
    let readable = |text: &[u8]| without(text, |line| str::from_utf8(line).is_err());
    Ok(text.unwrap_or_else(|bad| String::from_utf8_lossy(&readable(bad.as_bytes())).into_owned()))
}

/// Leaves out the refs whose line `is_unwanted`.
pub(super) fn without(text: &[u8], is_unwanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let mut is_dropped = false;
    let kept = text.split_inclusive(|&byte| byte == b'\n').filter(|line| {
        is_dropped = if line.starts_with(b"^") { is_dropped } else { is_unwanted(line) };
        !is_dropped
    });
    kept.collect::<Vec<_>>().concat()
}

/// Each ref's name and object, unless the name could not be a file's.
pub(super) fn packed_refs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = text.split('\n').filter_map(|line| line.split_once(' '));
    pairs.filter(|(_, name)| name.starts_with("refs/") && is_literal(HOST, name)).map(|(id, name)| (name, id))
}

/// The lines without their heading, in the order of the names. Git says there if they are so already.
pub(super) fn sorted(text: &mut String) -> &str {
    let heading = text.split_inclusive('\n').next().filter(|line| line.starts_with('#') && line.contains(" sorted "));
    if let Some(len) = heading.map(str::len).filter(|_| text.ends_with('\n')) {
        return &text[len..];
    }
    let mut refs: Vec<_> = packed_refs(text).collect();
    refs.sort_unstable();
    *text = refs.into_iter().flat_map(|(name, id)| [id, " ", name, "\n"]).collect();
    text
}

/// Splits [`sorted`] lines before the first ref whose name `is_later`, by bisection.
pub(super) fn split(lines: &str, is_later: impl Fn(&str) -> bool) -> (&str, &str) {
    let bytes = lines.as_bytes();
    let line_start = |at: usize| bytes[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
    let line_at = |start: usize| lines[start..].split_inclusive('\n').next().unwrap_or_default();
    let (mut low, mut high) = (0, lines.len());
    while low < high {
        let start = line_start(low.midpoint(high));
        let owner = if bytes[start] == b'^' { line_start(start.saturating_sub(1)) } else { start };
        match line_at(owner).trim_end_matches('\n').split_once(' ') {
            Some((_, name)) if is_later(name) => high = owner,
            _ => low = start + line_at(start).len(),
        }
    }
    lines.split_at(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_keeps_each_tag_with_its_commit() {
        let refs = ["1 refs/a\n^2\n", "3 refs/a/long/é\n", "4 refs/b\n^5555555555555555555\n", "6 refs/c\n^7\n"];
        let mut text = format!("# pack-refs with: peeled sorted \n{}", refs.concat());
        let lines = sorted(&mut text);
        for (count, bound) in ["refs/a", "refs/a/", "refs/b", "refs/b0", "refs/d"].into_iter().enumerate() {
            assert_eq!(split(lines, |name| name >= bound), (&*refs[..count].concat(), &*refs[count..].concat()));
        }
        assert_eq!(sorted(&mut "# peeled \n2 refs/b\n^3\n1 refs/a".into()), "1 refs/a\n2 refs/b\n");
    }
}
