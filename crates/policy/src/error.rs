use crate::{AbsPath, Origin, printable};

/// Why permissions cannot become a policy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    #[error("`{}` is not a valid glob: {cause}", printable(.pattern))]
    BadGlob { pattern: String, cause: String },
    #[error("`{}` is a glob, and globs can only deny; name a folder to grant it", printable(.0))]
    GrantingGlob(String),
    #[error("`{}` starts with `~`, but the home folder is unknown; set HOME", printable(.0))]
    NoHome(String),
    #[error("`{}` is not a usable path", printable(.0))]
    BadPath(String),
    #[error(
        "{origin} would make {target} writable through {link}, a symbolic link that a sandboxed command could have \
         planted; name {target} itself if you mean it"
    )]
    PlantedLink { origin: Origin, link: AbsPath, target: AbsPath },
    #[error("{origin} names {path}, which does not exist; create it first")]
    MissingGrant { origin: Origin, path: AbsPath },
    #[error(
        "the workspace {0} is or holds a home folder or a whole drive; change to a project folder, name one with \
         --workspace, or pass --write {0} if you mean it"
    )]
    BroadWorkspace(AbsPath),
    #[error(
        "git's config includes {0}, which does not exist, so a command could make it and your git would obey it; \
         create it, even empty, or remove the include"
    )]
    MissingGitInclude(AbsPath),
    #[error("cannot use --git: {0}")]
    Git(String),
    #[error("--gpu is not available on Windows")]
    GpuUnsupported,
    #[error("a profile may have at most {limit} {kind}, and this one has {count}")]
    TooMany { kind: &'static str, count: usize, limit: usize },
}
