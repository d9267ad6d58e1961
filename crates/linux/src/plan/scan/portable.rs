//! Folders on macOS and Windows, where every scan lists every folder.

use std::time::SystemTime;
use std::{fs, io};

use hedgerow_policy::{AbsPath, DenyGlobs};

use super::folder::Changes;

pub(super) struct Listing(fs::ReadDir);

impl Listing {
    pub fn open(folder: &AbsPath) -> io::Result<Self> {
        fs::read_dir(folder.to_host()).map(Self)
    }

    pub fn stamp(&self, _now: SystemTime) -> Option<Stamp> {
        None
    }

    pub fn for_each(self, mut each: impl FnMut(&[u8], bool)) -> io::Result<()> {
        for entry in self.0 {
            let entry = entry?;
            each(entry.file_name().as_encoded_bytes(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
        }
        Ok(())
    }
}

pub(super) struct Leaves<'a>(&'a Stamp);

impl<'a> Leaves<'a> {
    pub fn new(_globs: &'a DenyGlobs) -> Option<Self> {
        None
    }

    pub fn look_in(&self, _folder: &AbsPath, _now: Option<SystemTime>) -> Option<(Option<Stamp>, Vec<&'a str>)> {
        match *self.0 {}
    }
}

pub(super) enum Stamp {}

impl Stamp {
    pub fn is_still_on(&self, _folder: &AbsPath) -> bool {
        match *self {}
    }

    pub fn is_watchable(&self) -> bool {
        match *self {}
    }
}

pub(super) enum Watcher {}

impl Watcher {
    pub fn new() -> Option<Self> {
        None
    }

    pub fn watch(&self, _folder: &AbsPath) -> Option<i32> {
        match *self {}
    }

    pub fn has_room(&self) -> bool {
        match *self {}
    }

    pub fn changes(&self) -> Option<Changes> {
        match *self {}
    }
}
