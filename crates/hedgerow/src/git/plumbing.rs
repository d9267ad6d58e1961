//! Runs git to check packs and history. It gets an empty git folder of ours, so it reads no config and runs no hook.

use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};

use hedgerow_policy::{AbsPath, Access, Decision, Origin, Policy, Reason, Site, printable};

use super::folder::Folder;
use super::names::{HOST, below};
use super::objects::{Format, hex};
use crate::site;

const GIT: &str = if cfg!(windows) { "git.exe" } else { "git" };
#[cfg(windows)]
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

#[derive(Debug)]
pub(super) struct Plumbing {
    /// The folders of `PATH` that commands cannot write.
    search: Vec<AbsPath>,
    pub policy: Policy,
    scratch: AbsPath,
}

/// The real objects, as git is told of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Store<'a> {
    pub common: &'a AbsPath,
    pub format: Format,
    /// It is a partial clone, in which objects may be missing by design.
    pub is_partial: bool,
}

impl Plumbing {
    pub fn new(policy: &Policy, site: &Site, store: &AbsPath) -> Self {
        Self { search: site::search_path(site).collect(), policy: policy.clone(), scratch: store.join("scratch") }
    }

    /// Verifies a pack and adds it to the real objects. Returns its name.
    pub fn add_pack(&self, store: Store<'_>, pack: std::fs::File) -> io::Result<String> {
        let said = self.run(store, b"", &["index-pack", "--stdin"], pack)??;
        Ok(said.split_whitespace().last().unwrap_or_default().to_owned())
    }

    /// The paths in `work_tree` that are read-only because git runs or obeys them. `.gitmodules` can run nothing.
    pub fn guarded_in(&self, work_tree: &AbsPath) -> Vec<String> {
        let guarded = self.policy.rules().filter(|rule| rule.origin == Origin::GitSetting);
        let paths = guarded.filter_map(|rule| below(HOST, &rule.path, work_tree));
        let is_harmless = |path: &str| matches!(path.rsplit('/').next(), Some("" | ".git" | ".gitmodules"));
        paths.filter(|path| !is_harmless(path)).collect()
    }

    /// The path, mode and object of each file that the commit `new` has and `old` has not. `None` if git fails.
    pub fn new_entries(
        &self,
        store: Store<'_>,
        old: Option<&str>,
        new: &str,
    ) -> io::Result<Option<Vec<(String, u32, String)>>> {
        let mut empty_tree = store.format.hasher();
        empty_tree.update(b"tree 0\0");
        let empty_tree = hex(&empty_tree.finalize());
        let arguments = ["diff-tree", "-r", "-z", "--diff-filter=d", old.unwrap_or(&empty_tree), new];
        let Ok(said) = self.run(store, b"", &arguments, Stdio::null())? else { return Ok(None) };
        let fields: Vec<_> = said.split_terminator('\0').collect();
        let entry = |pair: &[&str]| {
            let [_, mode, _, id, _] = pair[0].split(' ').collect::<Vec<_>>()[..] else { return None };
            Some(((*pair.get(1)?).to_owned(), u32::from_str_radix(mode, 8).ok()?, id.to_owned()))
        };
        Ok(fields.chunks(2).map(entry).collect())
    }

    /// What `git rev-list` says of the real objects that `revisions` lead to and `known` do not. `None` if it fails.
    pub fn walk(
        &self,
        store: Store<'_>,
        shallow: &[u8],
        options: &[&str],
        revisions: &[String],
        known: &[&str],
    ) -> io::Result<Option<String>> {
        if revisions.is_empty() {
            return Ok(Some(String::new()));
        }
        let lines = revisions.iter().map(|it| format!("{it}\n")).chain(known.iter().map(|it| format!("^{it}\n")));
        let mut input = tempfile::tempfile_in(self.scratch.join("..").to_host())?;
        input.write_all(lines.collect::<String>().as_bytes())?;
        input.rewind()?;
        Ok(self.run(store, shallow, &[&["rev-list", "--stdin"], options].concat(), input)?.ok())
    }

    /// The outer error says that git could not be run, and the inner one is git's own.
    fn run(
        &self,
        store: Store<'_>,
        shallow: &[u8],
        arguments: &[&str],
        input: impl Into<Stdio>,
    ) -> io::Result<io::Result<String>> {
        std::fs::create_dir_all(self.scratch.join("refs").to_host())?;
        let scratch = Folder { breaks_locks: true, ..Folder::open(&self.scratch)? };
        let config = match store.format {
            Format::Sha1 => "[core]\nbare = true\n",
            Format::Sha256 => "[core]\nbare = true\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n",
        };
        for (name, content) in
            [("HEAD", &b"ref: refs/heads/none\n"[..]), ("config", config.as_bytes()), ("shallow", shallow)]
        {
            scratch.dir.write(name, content)?;
        }
        let mut git = Command::new(&*self.find_git()?.to_host());
        git.args(arguments).env_clear();
        #[cfg(windows)]
        {
            // Git for Windows would make up a home, and parts of Windows do not load without the other.
            git.env("HOME", &*self.scratch.to_host()).envs(std::env::var_os("SystemRoot").map(|it| ("SystemRoot", it)));
            std::os::windows::process::CommandExt::creation_flags(&mut git, CREATE_NO_WINDOW);
        }
        let output = git
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_DIR", &*self.scratch.to_host())
            .env("GIT_OBJECT_DIRECTORY", &*store.common.join("objects").to_host())
            .current_dir(self.scratch.to_host())
            .stdin(input)
            .output()?;
        Ok(match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(io::Error::new(io::ErrorKind::InvalidData, printable(output.stderr.trim_ascii()))),
        })
    }

    /// It runs unconfined, so it must not be one that a command could have put there.
    pub fn find_git(&self) -> io::Result<AbsPath> {
        let is_safe = |path: &AbsPath| {
            let Decision { access, reason } = self.policy.decide(path);
            // On Windows no rule may cover a drive other than the workspace's.
            let is_read_only = access == Access::Read || (cfg!(windows) && matches!(reason, Reason::NoRule));
            is_read_only && !path.starts_with(&self.scratch.join(".."))
        };
        let folders = self.search.iter().filter_map(|folder| site::real_path(&folder.to_host()).ok()).filter(is_safe);
        let mut found = folders.filter_map(|folder| site::real_path(&folder.join(GIT).to_host()).ok());
        let git = found.find(|git| is_safe(git) && git.to_host().is_file());
        git.ok_or_else(|| io::Error::other("PATH has no git outside the folders that commands can write"))
    }
}
