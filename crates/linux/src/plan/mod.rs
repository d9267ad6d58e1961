//! What to mount and what to grant, as data.

mod display;
mod gateway;
mod grants;
mod mounts;
mod resolver_files;
mod scan;
mod ssh_config;

pub use gateway::{Door, GatewayPlan};
use hedgerow_policy::{AbsPath, Access, Node, Policy};
pub use resolver_files::resolver_files;
pub use scan::{GlobMatch, Scanner, scan};
use serde::{Deserialize, Serialize};
pub use ssh_config::ssh_config_files;

use crate::Host;

/// Everything that the launcher does to confine a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub host: Host,
    /// The access to `/`, and so to whatever no mount covers.
    pub root: Access,
    /// Parents first.
    pub mounts: Vec<Mount>,
    /// Folders that must not be renamed or removed, since a guard would move with them. Parents first.
    pub pins: Vec<AbsPath>,
    /// Landlock's rules.
    pub grants: Vec<Grant>,
    /// Whether the command gets a network namespace that has only a loopback device.
    pub private_network: bool,
    /// The ways out of that namespace.
    pub gateway: Option<GatewayPlan>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    pub target: AbsPath,
    pub source: Source,
    pub place: Place,
}

/// What a mount shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A file or tree of the host.
    Host { path: AbsPath, writable: bool },
    /// A device, or a folder of devices, of the host.
    Device,
    /// Nothing. With a stand-in it can be opened, and a file holds that text; without, opening it fails.
    Mask { stand_in: Option<String>, holds_mounts: bool },
    /// A few harmless devices, with private terminals and message queues.
    Dev,
    /// An empty file system in memory.
    Memory,
    /// The sandbox's own processes.
    Proc,
}

/// Where a mount's target lies, which decides what happens if nothing is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// In a read-only part of the host.
    ReadOnly,
    /// As `ReadOnly`, and not there now. It is covered if it appears.
    Absent,
    /// In a writable part of the host.
    Writable,
    /// As `Writable`, and an empty folder holds the name while it is missing.
    Reserved,
    /// In a mount of our own, where the launcher makes it.
    Ours,
}

/// A Landlock rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Write(AbsPath),
    Read(AbsPath),
    /// Listing folders, but not reading files.
    List(AbsPath),
    /// Connecting to a Unix socket of the host.
    Connect(AbsPath),
    /// Reading each entry that the folder has at launch, but for those named.
    ReadEntries {
        folder: AbsPath,
        /// In order.
        except: Vec<AbsPath>,
    },
}

impl Plan {
    /// `matches` is what [`scan`] found for the policy's globs, and `replaced` is from [`resolver_files`].
    pub fn new(policy: &Policy, host: Host, matches: &[GlobMatch], replaced: &[(AbsPath, String)]) -> Self {
        let root = policy.decide(&AbsPath::unix_root()).access;
        if !host.has_namespaces {
            // The broker works from the policy itself, and Landlock's rules follow the entries that folders have at launch.
            let (mounts, pins, grants) = Default::default();
            // The proxy listens on the host's own loopback, so the gateway has no doors.
            let gateway = policy.network.needs_proxy().then(GatewayPlan::default);
            return Self { host, root, mounts, pins, grants, private_network: false, gateway };
        }
        let mounts = mounts::plan(policy, matches, replaced);
        let mut pins = policy.pinned_folders();
        let movable = matches.iter().filter(|found| !found.by_name_alone);
        pins.extend(movable.flat_map(|found| policy.movable_ancestors(&found.path)));
        // A mount point cannot be renamed as it is.
        pins.retain(|pin| mounts.binary_search_by(|mount| mount.target.cmp(pin)).is_err());
        Self {
            host,
            root,
            grants: if host.has_landlock() { grants::plan(policy) } else { Vec::new() },
            mounts,
            pins: pins.into_iter().collect(),
            private_network: !policy.network.is_open(),
            gateway: GatewayPlan::new(&policy.network),
        }
    }

    /// Whether a port is published. Init then joins the network namespace, to make the sockets that lead in.
    pub fn publishes(&self) -> bool {
        self.gateway.as_ref().is_some_and(|gateway| !gateway.publish.is_empty())
    }

    /// The paths where the launcher may leave an empty folder while the command runs.
    pub fn reserved(&self) -> impl Iterator<Item = &AbsPath> {
        self.mounts.iter().filter(|mount| mount.place == Place::Reserved).map(|mount| &mount.target)
    }
}

impl Mount {
    /// Whether it only takes access away from what its target would show without it.
    pub fn is_guard(&self) -> bool {
        self.place != Place::Ours && matches!(self.source, Source::Mask { .. } | Source::Host { writable: false, .. })
    }
}

/// Whether a path could be, or could become, a folder that another run made to hold a name.
fn may_need_reserving(node: &Node) -> bool {
    matches!(node, Node::Missing | Node::Folder | Node::Unknown)
}
