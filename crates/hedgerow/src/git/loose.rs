//! The refs on the real shelves that have a file each. They are remembered, and a folder is read only if it has changed.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::data::is_ref;
use super::folder::Folder;
use super::stamps::{SHELVES, Stamp};

const FILE: &str = "loose";

/// By folder.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Loose(BTreeMap<String, Content>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Content {
    /// Missing if it was too fresh to rely on.
    stamp: Option<Stamp>,
    folders: Vec<String>,
    /// For each ref, its name, a space and the line in its file.
    lines: String,
}

impl Loose {
    /// Those that the private folder was last given as a whole. Until they are saved again, none are remembered.
    pub fn take(state: &Folder) -> io::Result<Option<Self>> {
        let bytes = state.read(FILE)?.unwrap_or_default();
        state.remove(FILE).map(|()| postcard::from_bytes(&bytes).ok())
    }

    pub fn save(&self, state: &Folder) -> io::Result<()> {
        state.create(FILE)?.write_all(&postcard::to_extend(self, Vec::new()).map_err(io::Error::other)?)
    }

    pub fn read(real: &Folder, before: Option<&Self>) -> io::Result<Self> {
        let (start, mut found, mut pending) = (SystemTime::now(), BTreeMap::new(), SHELVES.map(String::from).to_vec());
        while let Some(name) = pending.pop() {
            let stamp = Some(Stamp::of(real, &name)).filter(|stamp| stamp.was_settled_at(start));
            let known = before.and_then(|it| it.0.get(&name)).filter(|it| stamp.is_some() && it.stamp == stamp);
            let content = match known.cloned().map_or_else(|| Content::read(real, &name), Ok) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => <_>::default(),
                content => content?,
            };
            pending.extend(content.folders.iter().cloned());
            found.insert(name, Content { stamp, ..content });
        }
        Ok(Self(found))
    }

    pub fn stamps(&self) -> impl Iterator<Item = (String, Option<Stamp>)> {
        self.0.iter().map(|(folder, content)| (folder.clone(), content.stamp))
    }

    /// Each one's name and line, in no order.
    pub fn refs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.values().flat_map(Content::refs)
    }

    /// Those that are new or have moved. `None` if one has gone, since it may have been packed or deleted.
    pub fn news_since(&self, before: &Self) -> Option<Vec<(&str, &str)>> {
        let mut news = Vec::new();
        for (folder, content) in &self.0 {
            let old = before.0.get(folder);
            if old.is_none_or(|old| old.lines != content.lines) {
                let mut old: BTreeMap<_, _> = old.into_iter().flat_map(Content::refs).collect();
                news.extend(content.refs().filter(|(name, line)| old.remove(name) != Some(line)));
                old.is_empty().then_some(())?;
            }
        }
        before.0.iter().all(|(folder, old)| old.lines.is_empty() || self.0.contains_key(folder)).then_some(news)
    }
}

impl Content {
    fn read(real: &Folder, folder: &str) -> io::Result<Self> {
        let (mut content, mut buffer) = (Self::default(), [0; 4096]);
        for entry in real.dir.read_dir(folder)? {
            let entry = entry?;
            let Some(name) = entry.file_name().to_str().map(|name| format!("{folder}/{name}")) else { continue };
            match entry.file_type()? {
                kind if kind.is_dir() && is_ref(&format!("{name}/any")) => content.folders.push(name),
                kind if kind.is_file() && is_ref(&name) => {
                    // There may be thousands, so each takes as few calls as it can.
                    let len = match entry.open().and_then(|mut file| file.read(&mut buffer)) {
                        Err(error) if error.kind() == ErrorKind::NotFound => continue,
                        len => len?,
                    };
                    let line = str::from_utf8(&buffer[..len]).ok().and_then(|text| text.lines().next());
                    content.lines.extend([&name, " ", line.unwrap_or_default().trim_end(), "\n"]);
                }
                _ => {}
            }
        }
        Ok(content)
    }

    fn refs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines.lines().filter_map(|line| line.split_once(' '))
    }
}
