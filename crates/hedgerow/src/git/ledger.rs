//! Small files of ours that change at most launches. Replacing a file makes the system start writing to the disk, so
//! each version is added as a line instead, and the last whole one counts.

use std::io::{self, Write};

use cap_std::fs::OpenOptions;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folder::Folder;

/// Old versions are dropped once they take this many bytes.
const SLACK: u64 = 32 << 10;

pub(super) fn read<T: DeserializeOwned>(state: &Folder, name: &str) -> io::Result<Option<T>> {
    let text = state.read(name)?.unwrap_or_default();
    Ok(text.rsplit(|&byte| byte == b'\n').find_map(|line| serde_json::from_slice(line).ok()))
}

pub(super) fn write(state: &Folder, name: &str, value: &impl Serialize) -> io::Result<()> {
    // The break comes first, to end a line that a killed run left unfinished.
    let mut line = vec![b'\n'];
    serde_json::to_writer(&mut line, value)?;
    let mut file = state.dir.open_with(name, OpenOptions::new().append(true).create(true))?;
    if file.metadata()?.len() < SLACK {
        return file.write_all(&line);
    }
    drop(file);
    state.write(name, &line)
}

#[cfg(test)]
mod tests {
    use hedgerow_policy::AbsPath;

    use super::*;

    #[test]
    fn the_last_whole_version_counts_and_old_ones_do_not_pile_up() {
        let place = tempfile::tempdir().unwrap();
        let state = Folder::open(&AbsPath::from_host(place.path()).unwrap()).unwrap();
        let last = || read::<Vec<String>>(&state, "file").unwrap();
        assert_eq!(last(), None);
        for number in 0..20 {
            let version = vec![format!("{number}\n").repeat(2000)];
            write(&state, "file", &version).unwrap();
            let mut file = state.dir.open_with("file", OpenOptions::new().append(true)).unwrap();
            file.write_all(b"\n[\"unfinished").unwrap();
            assert_eq!(last(), Some(version));
            assert!(file.metadata().unwrap().len() < 2 * SLACK);
        }
    }
}
