//! Keeps `git clean -x` from failing on placeholders, which it cannot remove.
//!
//! With `-x` git cleans ignored files too, and spares only nested repositories. So each placeholder is made to look
//! like one, and is named in the command's view of `.git/info/exclude`, so that `git status` still does not list it.

use std::fs::File;
use std::io::Read;

use hedgerow_policy::{AbsPath, Os};
use rustix::fs::{Mode, OFlags, mkdirat, openat, symlinkat};
use rustix::io::{Errno, Result};

use super::handles;
use super::stage::{Cover, Stage};

/// It is outside the placeholder, so that a copy of the workspace holds only a harmless link.
const REPOSITORY: &str = ".placeholder";
const LONGEST_FILE: u64 = 1 << 20;

/// Does nothing unless all the `placeholders` are directly in one repository's top folder.
pub(super) fn spare(placeholders: &[&AbsPath], stage: &mut Stage<'_>) -> Result<()> {
    let Some(top) = placeholders.first().and_then(|first| first.parent()) else { return Ok(()) };
    let is_plain = |name: &&[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
    let names: Option<Vec<_>> = placeholders.iter().map(|path| path.strip_prefix(&top).filter(is_plain)).collect();
    let (Some(names), Some(dev)) = (names, stage.writable_dev()?) else { return Ok(()) };
    let Some((exclude, mut patterns)) = read_exclude(&top) else { return Ok(()) };
    names.iter().for_each(|name| patterns.extend([b"\n/", *name, b"/"].concat()));
    patterns.push(b'\n');
    handles::attach(stage.file(&patterns)?, exclude, b"")?;

    // The least that git takes for a repository.
    for folder in ["", "/objects", "/refs"] {
        mkdirat(&dev, format!("{REPOSITORY}{folder}"), Mode::from(0o755))?;
    }
    // A link that leads nowhere would do for git, but stops tools that walk the workspace, such as `node --test`.
    let head =
        openat(&dev, format!("{REPOSITORY}/HEAD"), OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC, 0o644.into())?;
    rustix::io::write(head, b"ref: refs/heads/none\n")?;
    symlinkat(format!("/dev/{REPOSITORY}"), stage.writable_cover(Cover::Placeholder)?.ok_or(Errno::NOENT)?, ".git")
}

/// `None` if a rule has its own mount on it.
fn read_exclude(top: &AbsPath) -> Option<(File, Vec<u8>)> {
    // A linked worktree or a submodule has a file that points to its git folder.
    let own = follow(top, ".git", "gitdir:").unwrap_or_else(|| top.join(".git"));
    let common = follow(&own, "commondir", "").unwrap_or(own);
    read(&common.join("info/exclude")).filter(|(file, _)| handles::is_mount_root(file, b"") == Ok(false))
}

fn follow(folder: &AbsPath, name: &str, prefix: &str) -> Option<AbsPath> {
    let (_, content) = read(&folder.join(name))?;
    let target = content.strip_prefix(prefix.as_bytes())?.trim_ascii();
    AbsPath::parse(Os::Linux, target).or_else(|| Some(folder.join(target)))
}

/// `None` if it is not an ordinary file.
fn read(path: &AbsPath) -> Option<(File, Vec<u8>)> {
    handles::kind(handles::open_path(path).ok()?).ok().filter(|kind| kind.is_file())?;
    let (file, mut content) = (File::from(handles::open(path, OFlags::RDONLY | OFlags::NONBLOCK).ok()?), Vec::new());
    let length = (&file).take(LONGEST_FILE).read_to_end(&mut content).ok()?;
    (u64::try_from(length).ok()? < LONGEST_FILE).then_some((file, content))
}
