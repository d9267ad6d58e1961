//! Reflogs. The real ones only grow, except the stash's, which is the list of stashes.

use std::collections::HashSet;
use std::io::{self, Read, Seek, SeekFrom};

use super::data::{STASH, is_object_id};
use super::folder::{FILE_LIMIT, Folder};

/// Enough bytes for several lines.
const OVERLAP: usize = 1024;

pub(super) fn read(folder: &Folder, name: &str) -> io::Result<Vec<u8>> {
    Ok(folder.read(&format!("logs/{name}"))?.unwrap_or_default())
}

pub(super) fn replace(folder: &Folder, name: &str, log: &[u8]) -> io::Result<()> {
    let name = format!("logs/{name}");
    if log.is_empty() { folder.dir.remove_file(name).or(Ok(())) } else { folder.write(&name, log) }
}

pub(super) fn append(folder: &Folder, name: &str, lines: &[u8]) -> io::Result<()> {
    let name = format!("logs/{name}");
    if lines.is_empty() {
        Ok(())
    } else if folder.dir.is_file(&name) {
        folder.append(&name, lines)
    } else {
        folder.write(&name, lines)
    }
}

/// Makes the private log the same as the real one, and returns its length.
pub(super) fn copy([real, private]: [&Folder; 2], name: &str) -> io::Result<usize> {
    let (path, len) = (format!("logs/{name}"), tracked_len(private, name).unwrap_or(0));
    // If the real one has the private one's last lines in the same place, it has only grown.
    if let Some(start) = (len > 0 && name != STASH).then(|| len.saturating_sub(OVERLAP))
        && let [Some(theirs), Some(ours)] = [real, private].map(|folder| read_from(folder, &path, start))
        && let Some(added) = theirs.strip_prefix(&ours[..])
    {
        return private.append(&path, added).map(|()| start + theirs.len());
    }
    let log = read(real, name)?;
    replace(private, name, &log).map(|()| log.len())
}

fn read_from(folder: &Folder, path: &str, start: usize) -> Option<Vec<u8>> {
    let (mut file, mut rest) = (folder.open_file(path).ok()??, Vec::with_capacity(2 * OVERLAP));
    file.seek(SeekFrom::Start(start as u64)).ok()?;
    file.take(FILE_LIMIT).read_to_end(&mut rest).ok().map(|_| rest)
}

fn lines(log: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    log.split_inclusive(|&byte| byte == b'\n')
}

/// The two objects that a line starts with, if it is whole and well formed.
fn objects(line: &[u8]) -> Option<[&str; 2]> {
    let mut words = line.strip_suffix(b"\n")?.split(|&byte| byte == b' ');
    let mut next = || str::from_utf8(words.next()?).ok().filter(|word| is_object_id(word));
    Some([next()?, next()?])
}

pub(super) fn well_formed(log: &[u8]) -> Vec<u8> {
    lines(log).filter(|line| objects(line).is_some()).collect::<Vec<_>>().concat()
}

/// The well-formed lines that `private` has gained since it was `known_len` long, and that `real` lacks.
pub(super) fn news(real: &[u8], private: &[u8], known_len: usize) -> Vec<u8> {
    if let Some(added) = private.strip_prefix(real).filter(|_| real.len() == known_len) {
        return well_formed(added);
    }
    // The private one may have been rewritten, so its length proves nothing.
    let private =
        private.get(known_len..).filter(|rest| lines(rest).all(|line| objects(line).is_some())).unwrap_or(private);
    let known: HashSet<_> = lines(real).collect();
    let len: usize = lines(private).rev().take_while(|line| !known.contains(line)).map(<[u8]>::len).sum();
    well_formed(&private[private.len() - len..])
}

/// The objects that `log` keeps alive.
pub(super) fn revisions(log: &[u8]) -> Vec<String> {
    lines(log)
        .filter_map(objects)
        .flatten()
        .filter(|id| id.bytes().any(|digit| digit != b'0'))
        .map(String::from)
        .collect()
}

/// The length of a reflog that can change while its ref does not, as that of `HEAD` does with each commit.
pub(super) fn tracked_len(folder: &Folder, name: &str) -> Option<usize> {
    let len = || folder.dir.metadata(format!("logs/{name}")).ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
    (name == "HEAD" || name == STASH || name.starts_with("refs/heads/")).then(len)?.try_into().ok()
}
