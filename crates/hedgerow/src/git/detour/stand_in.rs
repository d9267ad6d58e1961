//! `git.exe` in the sandbox: runs git on the private folder where it would have used a real one.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use hedgerow_policy::AbsPath;
use hedgerow_policy::git::{GitFolder, spelling};
use serde::{Deserialize, Serialize};

pub(super) const EXECUTABLE: &str = "git.exe";
/// The file beside it that holds the [`Route`].
pub(super) const ROUTE: &str = "hedgerow-route.json";
/// Git's own exit code for a fatal error.
const FAILURE: i32 = 128;

#[derive(Serialize, Deserialize)]
pub(super) struct Route {
    /// The real one.
    pub git: AbsPath,
    pub folders: Vec<GitFolder>,
}

/// Does not return if this executable is a stand-in.
pub(crate) fn act_if_named_git() {
    let is_named_git = |path: &Path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(EXECUTABLE));
    let own = std::env::current_exe().ok().filter(|path| is_named_git(path));
    let Some(route) = own.map(|path| path.with_file_name(ROUTE)).filter(|route| route.exists()) else { return };
    std::process::exit(run(&route).unwrap_or_else(|error| {
        eprintln!("hedgerow: cannot lead git to its private folder: {error}");
        FAILURE
    }))
}

fn run(route: &Path) -> io::Result<i32> {
    let route: Route = serde_json::from_slice(&std::fs::read(route)?)?;
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let mut git = Command::new(&*route.git.to_host());
    if let Some(folder) = route.folder_for(&arguments)? {
        git.env("GIT_DIR", for_git(&folder.private()));
        if std::env::var_os("GIT_WORK_TREE").is_none_or(|value| value.is_empty()) {
            git.env("GIT_WORK_TREE", for_git(&folder.work_tree));
        }
    }
    // Git gets Ctrl-C too, and the caller must wait while it removes its locks.
    hedgerow_windows::sys::console::catch_interrupts()?;
    Ok(git.args(arguments).status()?.code().unwrap_or(FAILURE))
}

fn for_git(path: &AbsPath) -> String {
    String::from_utf8_lossy(&spelling(path)).into_owned()
}

impl Route {
    /// The real folder that git would use.
    fn folder_for(&self, arguments: &[OsString]) -> io::Result<Option<&GitFolder>> {
        let Some(options) = options_that_locate(arguments) else { return Ok(None) };
        let mut ask = Command::new(&*self.git.to_host());
        // They are another account's. This only asks, and git does not look at the owner of a folder that it is given.
        ask.args(["-c", "safe.directory=*"]).args(options).args(["rev-parse", "--absolute-git-dir"]);
        let said = ask.stdin(Stdio::null()).output()?.stdout;
        let Ok(found) = Path::new(String::from_utf8_lossy(&said).trim_end()).canonicalize() else { return Ok(None) };
        // A `.git` file may spell the folder in another letter case, or by a short name.
        Ok(self.folders.iter().find(|folder| folder.path.to_host().canonicalize().is_ok_and(|it| it == found)))
    }
}

/// Those before the subcommand that decide which git folder is used. `None` if the subcommand makes a new one.
fn options_that_locate(arguments: &[OsString]) -> Option<Vec<&OsString>> {
    let (mut options, mut rest) = (Vec::new(), arguments.iter());
    while let Some(argument) = rest.next() {
        match &*argument.to_string_lossy() {
            "-C" | "-c" | "--git-dir" | "--work-tree" | "--namespace" | "--config-env" | "--attr-source" => {
                options.extend([argument].into_iter().chain(rest.next()));
            }
            word if word == "--bare" || word.starts_with("--git-dir=") => options.push(argument),
            word if word.starts_with('-') => {}
            "init" | "clone" => return None,
            _ => break,
        }
    }
    Some(options)
}
