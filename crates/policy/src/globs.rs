use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use bstr::ByteSlice;
use globset::{Candidate, Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::path::fold_case;
use crate::{AbsPath, Origin, Os, PolicyError, printable};

/// Hides whatever matches `pattern` below `base`, and everything in it. No path rule reopens a match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DenyGlob {
    /// A real folder, taken literally.
    pub base: AbsPath,
    /// Relative to `base`, with `/` between names and `\` as the escape.
    pub pattern: String,
    pub origin: Origin,
}

impl DenyGlob {
    /// The base and the pattern together, as printable text.
    pub fn full_pattern(&self) -> String {
        format!("{}{}{}", self.base, if self.base.is_root() { "" } else { "/" }, printable(&self.pattern))
    }

    /// The pattern as a byte-wise regular expression, for paths relative to `base` whose case is folded as on `os`.
    pub fn regex(&self, os: Os) -> Result<String, PolicyError> {
        Ok(self.parse_folded(os)?.regex().to_owned())
    }

    /// Both sides are folded, because the matcher by itself would fold only ASCII.
    fn parse_folded(&self, os: Os) -> Result<Glob, PolicyError> {
        parse(&fold_case(os, self.pattern.as_bytes()).to_str_lossy())
    }

    /// How many levels below `base` a match can lie; `None` for any number.
    pub fn max_depth(&self) -> Option<usize> {
        (!self.pattern.contains("**")).then(|| self.pattern.split('/').count())
    }

    /// The name that every match has, if the pattern spells it out.
    pub fn only_name(&self) -> Option<&str> {
        let name = self.pattern.rsplit('/').next().filter(|name| !name.contains(['*', '?']));
        name.filter(|_| !self.pattern.contains(['[', '{', '\\']))
    }

    /// Whether a match still matches after the folders above it are renamed.
    pub fn matches_by_name_alone(&self) -> bool {
        self.pattern.strip_prefix("**/").is_some_and(|name| !name.contains('/'))
    }
}

impl std::fmt::Display for DenyGlob {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "deny {} (from {})", self.full_pattern(), self.origin)
    }
}

/// The one place that says what a glob's syntax is.
pub(crate) fn parse(pattern: &str) -> Result<Glob, PolicyError> {
    let mut builder = GlobBuilder::new(pattern);
    builder.literal_separator(true).backslash_escape(true).empty_alternates(true).build().map_err(bad_glob)
}

fn bad_glob(error: globset::Error) -> PolicyError {
    PolicyError::BadGlob { pattern: error.glob().unwrap_or_default().to_owned(), cause: error.kind().to_string() }
}

type Group = (GlobSet, Vec<DenyGlob>);

/// A policy's globs, compiled so that all those with one base are matched at once.
#[derive(Clone, Debug)]
pub struct DenyGlobs {
    os: Os,
    /// By base, as [`comparable`] spells it.
    groups: BTreeMap<Vec<u8>, Group>,
    /// The profile's `glob_scan_max_depth`. It is shown to the model, and never limits what is hidden.
    pub scan_depth_hint: Option<NonZeroUsize>,
}

impl DenyGlobs {
    pub(crate) fn compile(os: Os, globs: Vec<DenyGlob>) -> Result<Self, PolicyError> {
        let mut by_base = BTreeMap::<_, Vec<_>>::new();
        for glob in globs {
            let base = comparable(os, &glob.base);
            by_base.entry(base.strip_suffix(b"/").unwrap_or(&base).to_vec()).or_default().push(glob);
        }
        let compile_group = |(base, mut group): (Vec<u8>, Vec<DenyGlob>)| {
            group.sort_by(|left, right| left.pattern.cmp(&right.pattern));
            group.dedup_by(|left, right| left.pattern == right.pattern);
            let mut set = GlobSetBuilder::new();
            for glob in &group {
                set.add(glob.parse_folded(os)?);
            }
            Ok((base, (set.build().map_err(bad_glob)?, group)))
        };
        let groups = by_base.into_iter().map(compile_group).collect::<Result<_, PolicyError>>()?;
        Ok(Self { os, groups, scan_depth_hint: None })
    }

    pub fn iter(&self) -> impl Iterator<Item = &DenyGlob> {
        self.groups.values().flat_map(|(_, globs)| globs)
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// A glob that matches `path` itself.
    pub fn matching(&self, path: &AbsPath) -> Option<&DenyGlob> {
        self.find(path, false)
    }

    /// For matching many entries of one folder. A walk down the tree needs no more, since it stops at each match.
    pub fn in_folder(&self, folder: &AbsPath) -> FolderGlobs<'_> {
        let mut path = comparable(self.os, folder).into_owned();
        path.extend((!folder.is_root()).then_some(b'/'));
        let groups = self.groups_above(&path).collect();
        FolderGlobs { os: self.os, groups, folder_len: path.len(), path }
    }

    /// A glob that matches `path` or a folder above it.
    pub(crate) fn covering(&self, path: &AbsPath) -> Option<&DenyGlob> {
        self.find(path, true)
    }

    fn find(&self, path: &AbsPath, try_folders: bool) -> Option<&DenyGlob> {
        if self.is_empty() || path.is_root() {
            return None;
        }
        let path = comparable(self.os, path);
        self.groups_above(&path).find_map(|(start, group)| {
            let below = &path[start..];
            let folder_lens = slashes(below).filter(|_| try_folders);
            folder_lens.chain([below.len()]).find_map(|len| first_match(group, &below[..len]))
        })
    }

    /// Each group whose base is above `path`, with where the rest of the path starts.
    fn groups_above<'a>(&'a self, path: &[u8]) -> impl Iterator<Item = (usize, &'a Group)> {
        slashes(path).filter_map(|base_len| Some((base_len + 1, self.groups.get(&path[..base_len])?)))
    }
}

/// The globs that can match the entries of one folder.
#[derive(Debug)]
pub struct FolderGlobs<'a> {
    os: Os,
    groups: Vec<(usize, &'a Group)>,
    /// The folder, and the name that was last asked about.
    path: Vec<u8>,
    folder_len: usize,
}

impl<'a> FolderGlobs<'a> {
    pub fn matching(&mut self, name: &[u8]) -> Option<&'a DenyGlob> {
        self.path.truncate(self.folder_len);
        self.path.extend_from_slice(&fold_case(self.os, name));
        self.groups.iter().find_map(|(start, group)| first_match(group, &self.path[*start..]))
    }
}

fn first_match<'a>((set, globs): &'a Group, relative: &[u8]) -> Option<&'a DenyGlob> {
    let candidate = Candidate::from_bytes(relative);
    set.is_match_candidate(&candidate).then(|| &globs[set.matches_candidate(&candidate)[0]])
}

fn slashes(text: &[u8]) -> impl Iterator<Item = usize> {
    text.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(at, _)| at)
}

/// `path` with its case folded as on `os`, and `/` between its names.
fn comparable(os: Os, path: &AbsPath) -> Cow<'_, [u8]> {
    let folded = fold_case(os, path.as_bytes());
    if os == Os::Windows { folded.replace("\\", "/").into() } else { folded }
}

impl Serialize for DenyGlobs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.os, self.iter().collect::<Vec<_>>(), self.scan_depth_hint).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for DenyGlobs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (os, globs, scan_depth_hint) = Deserialize::deserialize(deserializer)?;
        Ok(Self { scan_depth_hint, ..Self::compile(os, globs).map_err(serde::de::Error::custom)? })
    }
}
