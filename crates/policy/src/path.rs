use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use typed_path::{WindowsComponent, WindowsPath, WindowsPrefix};

use crate::{Os, printable};

/// To start a buffer with, since that takes one allocation and a vector would take two.
const ZEROS: &[u8] = &[0; 256];

/// An absolute path of any OS, without `.`, `..` or repeated separators. Unix paths may hold any bytes.
///
/// Paths sort name by name, so a folder comes directly before everything in it.
///
/// A clone, a parent and a root share the original's memory.
#[derive(Clone)]
pub struct AbsPath {
    /// The path is the first `len` bytes.
    buffer: Arc<[u8]>,
    len: usize,
    /// The length of `/`, `C:\` or `\\server\share\`.
    root_len: usize,
}

impl AbsPath {
    /// The Unix root, `/`.
    pub fn unix_root() -> Self {
        Self::from_root(b"/")
    }

    fn from_root(root: &[u8]) -> Self {
        Self { buffer: root.into(), len: root.len(), root_len: root.len() }
    }

    /// Reads a path by the rules of `os`. `None` if it is not absolute there.
    pub fn parse(os: Os, text: impl AsRef<[u8]>) -> Option<Self> {
        let (root, rest) = Self::split_root(os == Os::Windows, text.as_ref())?;
        Some(root.join(rest))
    }

    /// Reads a path of the OS that this program runs on. `None` if it is not absolute.
    pub fn from_host(path: &Path) -> Option<Self> {
        Self::parse(Os::current()?, path.as_os_str().as_encoded_bytes())
    }

    /// Splits absolute `text` into its root and the rest, as written.
    pub(crate) fn split_root(windows: bool, text: &[u8]) -> Option<(Self, &[u8])> {
        if !windows {
            return text.strip_prefix(b"/").map(|rest| (Self::unix_root(), rest));
        }
        let Some(WindowsComponent::Prefix(prefix)) = WindowsPath::new(text).components().next() else { return None };
        let rest = &text[prefix.as_bytes().len()..];
        let root = match prefix.kind() {
            WindowsPrefix::Disk(_) if !matches!(rest.first(), Some(b'\\' | b'/')) => return None,
            WindowsPrefix::Disk(drive)
            | WindowsPrefix::VerbatimDisk(drive)
            | WindowsPrefix::DeviceNS(&[drive, b':']) => {
                vec![drive.to_ascii_uppercase(), b':', b'\\']
            }
            WindowsPrefix::UNC(server, share) | WindowsPrefix::VerbatimUNC(server, share) => {
                [br"\\", server, br"\", share, br"\"].concat()
            }
            WindowsPrefix::DeviceNS(b"UNC") => {
                let (root, below) =
                    Self::split_root(true, &[br"\", rest].concat()).map(|(root, below)| (root, below.len()))?;
                return Some((root, &rest[rest.len() - below..]));
            }
            WindowsPrefix::Verbatim(_) | WindowsPrefix::DeviceNS(_) => return None,
        };
        Some((Self::from_root(&root), rest))
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.buffer[0] != b'/'
    }

    fn separator(&self) -> u8 {
        self.buffer[self.root_len - 1]
    }

    /// The names in `relative`, split as this path's OS would.
    pub(crate) fn split<'a>(&self, relative: &'a [u8]) -> impl DoubleEndedIterator<Item = &'a [u8]> + use<'a> {
        let separator = self.separator();
        relative.split(move |&byte| byte == separator || byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
    }

    /// Appends a relative path. `..` removes a name, without looking at the disk.
    #[must_use]
    pub fn join(&self, relative: impl AsRef<[u8]>) -> Self {
        let relative = relative.as_ref();
        let mut joined = self.with_room_for(relative);
        self.split(relative).for_each(|name| joined.push(name));
        joined
    }

    /// As `join`, for text with nothing to normalise.
    pub(crate) fn join_plain(&self, relative: &str) -> Self {
        Self { len: self.next_name_at() + relative.len(), ..self.copy_before(relative.as_bytes(), 0) }
    }

    /// The deepest path that both this and `other` are in, or else this one's root.
    pub(crate) fn shared_with(&self, other: &Self) -> Self {
        let shared = shared_len(self.as_bytes(), other.as_bytes());
        let len = (self.root_len..=shared).rfind(|&len| self.has_boundary_at(len) && other.has_boundary_at(len));
        Self { len: len.unwrap_or(self.root_len), ..self.clone() }
    }

    /// The same path, with `relative` already written behind it, so that pushing its names copies nothing.
    pub(crate) fn with_room_for(&self, relative: &[u8]) -> Self {
        if relative.is_empty() { self.clone() } else { self.copy_before(relative, 0) }
    }

    /// A copy whose buffer goes on with a separator, `text` and `spare` more bytes.
    fn copy_before(&self, text: &[u8], spare: usize) -> Self {
        let start = self.next_name_at();
        let mut buffer: Arc<[u8]> = match ZEROS.get(..start + text.len() + spare) {
            Some(zeros) => zeros.into(),
            None => vec![0; start + text.len() + spare].into(),
        };
        let bytes = Arc::make_mut(&mut buffer);
        bytes[..self.len].copy_from_slice(self.as_bytes());
        bytes[start - 1] = self.separator();
        bytes[start..][..text.len()].copy_from_slice(text);
        Self { buffer, ..*self }
    }

    /// Where a further name would start.
    fn next_name_at(&self) -> usize {
        self.len + usize::from(!self.is_root())
    }

    fn write_behind(&mut self, text: &[u8]) {
        let (start, separator) = (self.next_name_at(), self.separator());
        match Arc::get_mut(&mut self.buffer).and_then(|buffer| buffer.get_mut(start - 1..start + text.len())) {
            Some([first, rest @ ..]) => {
                *first = separator;
                rest.copy_from_slice(text);
            }
            _ => *self = self.copy_before(text, self.len),
        }
    }

    pub(crate) fn push(&mut self, name: &[u8]) {
        if name == b".." {
            self.len = self.parent_len();
            return;
        }
        let (start, end) = (self.next_name_at(), self.next_name_at() + name.len());
        if self.buffer.get(start..end) != Some(name) || self.buffer[start - 1] != self.separator() {
            self.write_behind(name);
        }
        self.len = end;
    }

    fn parent_len(&self) -> usize {
        let separator = self.separator();
        self.as_bytes().iter().rposition(|&byte| byte == separator).unwrap_or(0).max(self.root_len)
    }

    pub fn is_root(&self) -> bool {
        self.len == self.root_len
    }

    #[must_use]
    pub fn root(&self) -> Self {
        Self { len: self.root_len, ..self.clone() }
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self { len: self.parent_len(), ..self.clone() })
    }

    /// The folders above this path, nearest first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// The names below the root.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.split(&self.as_bytes()[self.root_len..])
    }

    /// The root or the name that follows the first `len` bytes, which are none or a folder's, and where it ends.
    #[inline(always)]
    pub(crate) fn component_after(&self, len: usize) -> Option<(&[u8], usize)> {
        let (bytes, separator) = (self.as_bytes(), self.separator());
        if len == 0 {
            return Some((&bytes[..self.root_len], self.root_len));
        }
        let start = len + usize::from(len > self.root_len);
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        let name = &rest[..rest.iter().position(|&byte| byte == separator).unwrap_or(rest.len())];
        Some((name, start + name.len()))
    }

    /// Whether the first `len` bytes are this path or a folder above it.
    pub(crate) fn has_boundary_at(&self, len: usize) -> bool {
        len == self.root_len || len == self.len || self.as_bytes().get(len) == Some(&self.separator())
    }

    /// The root, then the names below it.
    pub(crate) fn components(&self) -> impl Iterator<Item = &[u8]> {
        let mut len = 0;
        std::iter::from_fn(move || {
            let name;
            (name, len) = self.component_after(len)?;
            Some(name)
        })
    }

    pub fn file_name(&self) -> Option<&[u8]> {
        let separator = self.separator();
        self.as_bytes()[self.root_len..].rsplit(|&byte| byte == separator).next().filter(|name| !name.is_empty())
    }

    /// What follows `base` in this path: empty if they are equal, `None` if this path is not in `base`.
    /// Letter case counts; [`crate::Policy::decide`] is what knows when it should not.
    pub fn strip_prefix(&self, base: &Self) -> Option<&[u8]> {
        let rest = self.as_bytes().strip_prefix(base.as_bytes())?;
        if base.is_root() || rest.is_empty() { Some(rest) } else { rest.strip_prefix(&[self.separator()]) }
    }

    /// Whether this path is `base` or lies below it.
    pub fn starts_with(&self, base: &Self) -> bool {
        self.has_boundary_at(base.len) && self.as_bytes().starts_with(base.as_bytes())
    }

    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// The path for this host's file functions.
    pub fn to_host(&self) -> Cow<'_, Path> {
        self.as_bytes().to_path_lossy()
    }
}

/// `name` as compared on `os`.
#[inline(always)]
pub(crate) fn fold_case(os: Os, name: &[u8]) -> Cow<'_, [u8]> {
    if os.ignores_case() { lower_case(name) } else { Cow::Borrowed(name) }
}

fn lower_case(name: &[u8]) -> Cow<'_, [u8]> {
    if name.iter().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
        return Cow::Borrowed(name);
    }
    // Letter by letter, so that a name folds alike on its own and as part of a path.
    Cow::Owned(match name.to_str() {
        Ok(text) if !text.is_ascii() => text.chars().flat_map(char::to_lowercase).collect::<String>().into_bytes(),
        _ => name.to_ascii_lowercase(),
    })
}

/// How many bytes two texts have in common at their start.
pub(crate) fn shared_len(left: &[u8], right: &[u8]) -> usize {
    let words = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
    let skipped = 8 * words.take_while(|(left, right)| left == right).count();
    skipped + left[skipped..].iter().zip(&right[skipped..]).take_while(|(left, right)| left == right).count()
}

impl PartialEq for AbsPath {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for AbsPath {}

impl Hash for AbsPath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl Ord for AbsPath {
    fn cmp(&self, other: &Self) -> Ordering {
        // Separators rank lowest, which is the same as comparing name by name.
        let (ours, theirs) = (self.as_bytes(), other.as_bytes());
        let shared = shared_len(ours, theirs);
        let rank = |path: &Self| path.as_bytes().get(shared).map(|&byte| (byte != path.separator(), byte));
        rank(self).cmp(&rank(other))
    }
}

impl PartialOrd for AbsPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Safe to print on a terminal: control characters are escaped. Use [`AbsPath::as_bytes`] for the exact path.
impl fmt::Display for AbsPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&printable(self.as_bytes()))
    }
}

impl fmt::Debug for AbsPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().as_bstr().fmt(formatter)
    }
}

/// A string, or a list of bytes where the path is not UTF-8.
impl Serialize for AbsPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.as_bytes().to_str() {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(self.as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for AbsPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = bstr::BString::deserialize(deserializer)?;
        let os = if text.starts_with(b"/") { Os::Linux } else { Os::Windows };
        Self::parse(os, &text).ok_or_else(|| serde::de::Error::custom("expected an absolute path"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(os: Os, text: &str) -> Option<String> {
        AbsPath::parse(os, text).map(|path| path.to_string())
    }

    #[test]
    fn normalises_each_way_of_writing_a_path() {
        assert_eq!(parsed(Os::Linux, "//a/./b/../c\\d/").unwrap(), "/a/c\\d");
        assert_eq!(parsed(Os::Linux, "/../..").unwrap(), "/");
        for text in [r"c:\a\b", "C:/a//b/", r"\\?\C:\a\b", r"\\.\C:\a\x\..\b"] {
            assert_eq!(parsed(Os::Windows, text).unwrap(), r"C:\a\b");
        }
        for text in [r"\\host\share\a", r"\\?\UNC\host\share\a", r"\\.\UNC\host\share\..\a"] {
            assert_eq!(parsed(Os::Windows, text).unwrap(), r"\\host\share\a");
        }
        for (os, text) in [(Os::Linux, "a"), (Os::Linux, ""), (Os::Windows, "C:a"), (Os::Windows, r"\a")] {
            assert_eq!(parsed(os, text), None);
        }
    }

    #[test]
    fn compares_whole_names() {
        let path = |text| AbsPath::unix_root().join(text);
        assert!(path("a/b").starts_with(&path("a")) && !path("ab").starts_with(&path("a")));
        assert!(path("a") < path("a/z") && path("a/z") < path("a-b"));
    }

    #[test]
    fn finds_the_folder_that_two_paths_share() {
        let path = |text| AbsPath::unix_root().join(text);
        for (left, right, shared) in [("a/bc", "a/b", "a"), ("a/b/c", "a/b", "a/b"), ("ab", "a", ""), ("a", "a/b", "a")]
        {
            assert_eq!(path(left).shared_with(&path(right)), path(shared));
        }
        let drive = |text| AbsPath::parse(Os::Windows, text).unwrap();
        assert_eq!(drive(r"C:\a").shared_with(&drive(r"D:\a")), drive(r"C:\"));
    }

    #[test]
    fn paths_that_share_memory_do_not_change_each_other() {
        let file = AbsPath::unix_root().join("a/bc/d");
        let pushed = |mut path: AbsPath, names: &[&str]| {
            names.iter().for_each(|name| path.push(name.as_bytes()));
            path.to_string()
        };
        assert_eq!(pushed(file.root(), &["a", "b", "d"]), "/a/b/d");
        assert_eq!(pushed(file.root(), &["a", "b", "..", "bc", "d", "longer"]), "/a/bc/d/longer");
        assert_eq!(pushed(AbsPath::unix_root().join("abc").root(), &["a", "c"]), "/a/c");
        assert_eq!((file.to_string(), file.parent()), ("/a/bc/d".into(), Some(file.root().join("a/bc"))));
    }

    #[test]
    fn any_bytes_survive_json() {
        let path = AbsPath::unix_root().join(b"a\xff/b");
        assert_eq!(serde_json::from_str::<AbsPath>(&serde_json::to_string(&path).unwrap()).unwrap(), path);
    }
}
