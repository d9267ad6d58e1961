//! Gathers the facts about this host that a policy is resolved against.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use hedgerow_policy::{AbsPath, Os, Site, printable};

use crate::error::Step;
use crate::{Error, Result, helper, private_folders};

/// Hedgerow's executables, which are installed side by side.
const EXECUTABLES: &[&str] = if cfg!(windows) {
    &["hedgerow.exe", "hedgerow-mcp.exe", "hedgerow-setup.exe", "hedgerow-runner.exe"]
} else {
    &["hedgerow", "hedgerow-mcp", helper::LINUX_HELPER]
};

pub(crate) fn of_this_host(
    workspace: &Path,
    variables: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Site> {
    let os = Os::current().ok_or(Error::NoBackend("Hedgerow runs on Linux, macOS and Windows"))?;
    let workspace = real_folder(workspace, "open the workspace", "name an existing folder with --workspace")?;
    let mut site = Site::new(os, workspace.clone(), workspace);
    site.variables = variables.into_iter().map(|(name, value)| (variable_name(&name), value)).collect();
    // A harness may point HOME elsewhere, but the account's own secrets are still where they were.
    site.homes = site
        .path_variable(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
        .into_iter()
        .chain(account_home())
        .collect();
    site.homes.dedup();
    site.private_root = private_folders::root(&site)?;
    site.private_folder = site.private_root.join(Site::private_folder_name(&site.workspace));
    site.own_paths = own_folders(&site);
    if let Some(own) = helper::own_executable().as_deref().and_then(AbsPath::from_host) {
        site.own_paths.extend(with_siblings(&own));
    }
    site.needed_paths = search_path(&site).collect();
    Ok(site)
}

/// Windows ignores the letter case of names, so they are kept in upper case there.
pub(crate) fn variable_name(name: &OsStr) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

pub(crate) fn real_path(path: &Path) -> io::Result<AbsPath> {
    AbsPath::from_host(&path.canonicalize()?).ok_or(io::ErrorKind::InvalidFilename.into())
}

pub(crate) fn real_folder(path: &Path, step: &str, remedy: &str) -> Result<AbsPath> {
    let folder = if path.metadata().is_ok_and(|found| !found.is_dir()) {
        Err(io::ErrorKind::NotADirectory.into())
    } else {
        real_path(path)
    };
    folder.step(format_args!("{step} {}", printable(path.as_os_str().as_encoded_bytes())), remedy)
}

/// Where a command starts: `named`, or else the current folder if that is in the workspace, or else the workspace.
pub(crate) fn working_folder(site: &Site, named: Option<&Path>) -> Result<AbsPath> {
    if let Some(folder) = named {
        return real_folder(&site.workspace.to_host().join(folder), "enter", "name an existing folder with --cwd");
    }
    let current = std::env::current_dir().ok().and_then(|folder| AbsPath::from_host(&folder));
    Ok(current.filter(|folder| folder.starts_with(&site.workspace)).unwrap_or_else(|| site.workspace.clone()))
}

/// The absolute folders in `PATH`.
pub(crate) fn search_path(site: &Site) -> impl Iterator<Item = AbsPath> {
    site.variables
        .get(OsStr::new("PATH"))
        .into_iter()
        .flat_map(std::env::split_paths)
        .filter_map(|folder| AbsPath::from_host(&folder))
}

/// Those of Hedgerow's executables that are installed beside `executable`, and then itself.
pub(crate) fn with_siblings(executable: &AbsPath) -> Vec<AbsPath> {
    let siblings = EXECUTABLES.iter().map(|name| executable.join("..").join(name));
    let others = siblings.filter(|path| path != executable && path.to_host().is_file());
    others.chain([executable.clone()]).collect()
}

/// Where the user's config and trust records are or could be.
pub(crate) fn own_folders(site: &Site) -> Vec<AbsPath> {
    let (variables, in_home): (&[&str], &[&str]) = match site.os {
        Os::Linux => (&["XDG_CONFIG_HOME", "XDG_STATE_HOME"], &[".config", ".local/state"]),
        Os::Macos => (&["XDG_CONFIG_HOME", "XDG_STATE_HOME"], &["Library/Application Support"]),
        Os::Windows => (&["APPDATA", "LOCALAPPDATA"], &["AppData/Roaming", "AppData/Local"]),
    };
    let usual = site.homes.iter().flat_map(|home| in_home.iter().map(|folder| home.join(folder)));
    let moved = variables.iter().filter_map(|name| site.path_variable(name));
    usual.chain(moved).map(|folder| folder.join("hedgerow")).collect()
}

/// From `/etc/passwd` alone: asking a directory service can take longer than the whole launch.
#[cfg(target_os = "linux")]
fn account_home() -> Option<AbsPath> {
    let user = rustix::process::geteuid().as_raw().to_string();
    let accounts = std::fs::read("/etc/passwd").ok()?;
    let home = accounts.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        (fields.nth(2)? == user.as_bytes()).then(|| fields.nth(2))?
    });
    AbsPath::parse(Os::Linux, home?).filter(|home| home.to_host().is_dir())
}

#[cfg(target_os = "macos")]
fn account_home() -> Option<AbsPath> {
    use uzers::os::unix::UserExt;
    AbsPath::from_host(uzers::get_user_by_uid(uzers::get_effective_uid())?.home_dir())
}

#[cfg(windows)]
fn account_home() -> Option<AbsPath> {
    Some(hedgerow_windows::Host::current().ok()?.home().clone())
}
