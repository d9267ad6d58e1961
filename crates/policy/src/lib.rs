//! Permission profiles, and the policy that every back end enforces.
//!
//! [`Permissions`] say what the user wants, with symbolic paths. [`Policy::resolve`] turns them into absolute rules
//! for one [`Site`]. Nothing here depends on the OS it runs on, so any OS's policy can be computed on any other.
#![forbid(unsafe_code)]

mod caches;
mod config;
mod context;
mod denial;
mod disk;
mod environment;
mod error;
pub mod git;
mod globs;
mod grant;
mod guarantee;
mod limits;
mod need;
pub mod network;
mod os;
mod path;
mod permissions;
mod policy;
mod profile;
mod resolve;
mod rule;
mod rule_tree;
mod site;
mod terminal_text;

pub use caches::{Planting, PrivateCaches, Seed};
pub use config::{Choice, Config, ConfigError, ConfigPaths};
pub use context::Surroundings;
pub use denial::{Attempt, Attempts, Denial, Operation};
pub use disk::{Disk, Entries, MemoryDisk, Node, RealDisk, SMALL_FILE_LIMIT};
pub use environment::{EnvironmentRules, Inherit, Variables};
pub use error::PolicyError;
pub use globs::{DenyGlob, DenyGlobs, FolderGlobs};
pub use grant::{Grant, ResolvedGrant};
pub use guarantee::{Guarantee, Guarantees};
pub use limits::{Limit, Limits, Size};
pub use need::should_sandbox;
pub use network::{Network, NetworkRules};
pub use os::Os;
pub use path::AbsPath;
pub use permissions::{Permissions, Preference, WindowsLevel};
pub use policy::{Boundary, Decision, Enforcement, Policy, PrivateTemp, Reason};
pub use profile::{Access, Entry, EntryPath, FileSystem, NetworkAccess, Profile, Special};
pub use rule::{Origin, Rule};
pub use site::Site;
pub use terminal_text::printable;
