//! The network settings as written, and what they resolve to.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::host::{HostError, Target, parse_port};
use super::list::{HostList, Permit, Refusal};
use super::pattern::HostPattern;
use crate::AbsPath;

/// Network settings beyond on and off, from flags, config or a grant.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkRules {
    /// The allow-list. `Some` always restricts, even when it is empty and the network is enabled.
    pub allow: Option<Vec<HostPattern>>,
    /// Hosts that nothing allows.
    pub deny: Vec<HostPattern>,
    /// Ports of the sandbox that appear on the host's loopback.
    pub publish: Vec<PublishedPort>,
    /// Ports on the host's loopback that the sandbox may reach.
    pub host_ports: Vec<u16>,
    /// Paths of the host's Unix sockets that the sandbox may reach.
    pub unix_sockets: Vec<String>,
}

impl NetworkRules {
    /// Whether nothing is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether a host list is in force, which always makes a sandbox needed.
    pub(crate) fn is_managed(&self) -> bool {
        self.allow.is_some() || !self.deny.is_empty()
    }

    /// Adds everything in `other`.
    pub fn merge(&mut self, other: &Self) {
        if let Some(allow) = &other.allow {
            extend_unique(self.allow.get_or_insert_default(), allow);
        }
        extend_unique(&mut self.deny, &other.deny);
        extend_unique(&mut self.publish, &other.publish);
        extend_unique(&mut self.host_ports, &other.host_ports);
        extend_unique(&mut self.unix_sockets, &other.unix_sockets);
    }
}

fn extend_unique<T: Clone + PartialEq>(items: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !items.contains(item) {
            items.push(item.clone());
        }
    }
}

/// `[HOST_PORT:]PORT`: a port of the sandbox, and where it appears on the host's loopback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublishedPort {
    /// The port on the host.
    pub host: u16,
    /// The port that the command listens on.
    pub sandbox: u16,
}

impl FromStr for PublishedPort {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let (host, sandbox) = text.split_once(':').unwrap_or((text, text));
        let port = |part| parse_port(part).map_err(|error| error.within(text));
        Ok(Self { host: port(host)?, sandbox: port(sandbox)? })
    }
}

impl fmt::Display for PublishedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host == self.sandbox { self.host.fmt(f) } else { write!(f, "{}:{}", self.host, self.sandbox) }
    }
}

impl TryFrom<String> for PublishedPort {
    type Error = HostError;

    fn try_from(text: String) -> Result<Self, HostError> {
        text.parse()
    }
}

impl From<PublishedPort> for String {
    fn from(port: PublishedPort) -> Self {
        port.to_string()
    }
}

/// How much of the network a command reaches, apart from the narrow grants.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// None of it.
    #[default]
    Blocked,
    /// The listed hosts, through the proxy.
    Listed(HostList),
    /// All of it.
    Open,
}

/// The network part of a policy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    /// What lies beyond the narrow grants.
    pub reach: Reach,
    /// Ports of the sandbox that appear on the host's loopback.
    pub publish: Vec<PublishedPort>,
    /// Ports on the host's loopback that the sandbox may reach.
    pub host_ports: Vec<u16>,
    /// The host's Unix sockets that the sandbox may reach. In a policy, these are real, absolute paths.
    pub unix_sockets: Vec<String>,
}

impl Network {
    /// Resolves `rules` for a profile whose network is `enabled` or not. Socket paths are taken as they are.
    pub fn new(enabled: bool, rules: &NetworkRules) -> Self {
        let listed = |allow| Reach::Listed(HostList::new(allow, rules.deny.clone()));
        let reach = match &rules.allow {
            Some(allow) => listed(allow.clone()),
            None if !enabled => Reach::Blocked,
            None if rules.deny.is_empty() => Reach::Open,
            None => listed(HostPattern::everywhere()),
        };
        let mut host_ports = rules.host_ports.clone();
        // A back end may open a host port without asking the proxy, so the deny list is applied here.
        let denied = HostList::new(Vec::new(), rules.deny.clone());
        host_ports.retain(|&port| Target::loopbacks(port).iter().all(|to| denied.check_not_denied(to).is_ok()));
        Self { reach, publish: rules.publish.clone(), host_ports, unix_sockets: rules.unix_sockets.clone() }
    }

    /// Whether the command shares the host's network.
    pub fn is_open(&self) -> bool {
        self.reach == Reach::Open
    }

    /// Whether some IP traffic is allowed, but not all.
    pub fn needs_proxy(&self) -> bool {
        !self.is_open() && (self.list().is_some() || !self.publish.is_empty() || !self.host_ports.is_empty())
    }

    /// The real paths of the granted Unix sockets. A folder grants the sockets below it.
    pub fn socket_paths(&self) -> impl Iterator<Item = AbsPath> {
        self.unix_sockets.iter().map(|path| AbsPath::unix_root().join(path.trim_start_matches('/')))
    }

    /// Whether the Unix socket at the real path `socket` is granted.
    pub fn allows_socket(&self, socket: &AbsPath) -> bool {
        self.socket_paths().any(|granted| socket.starts_with(&granted))
    }

    /// The allow-list, if one is in force.
    pub fn list(&self) -> Option<&HostList> {
        match &self.reach {
            Reach::Listed(list) => Some(list),
            Reach::Blocked | Reach::Open => None,
        }
    }

    /// Whether `target` is one of the granted ports on the host's loopback.
    pub fn is_host_port(&self, target: &Target) -> bool {
        self.host_ports.contains(&target.port) && Target::loopbacks(target.port).contains(target)
    }

    /// Decides about a connection, as far as that is possible without resolving a name.
    pub fn check(&self, target: &Target) -> Result<Permit, Refusal> {
        match &self.reach {
            Reach::Open => Ok(Permit { rule: "the network is enabled".to_owned() }),
            _ if self.is_host_port(target) => Ok(Permit { rule: format!("host port {}", target.port) }),
            Reach::Listed(list) => list.check(target),
            Reach::Blocked => Err(Refusal::new(target, "the network is blocked").offering_target(target)),
        }
    }

    /// Decides about one of the addresses that an allowed `target` resolved to.
    pub fn check_address(&self, target: &Target, address: IpAddr) -> Result<Permit, Refusal> {
        let resolved = Target { host: address.into(), port: target.port };
        match self.list() {
            Some(list) if !self.is_host_port(&resolved) => list.check_address(target, address),
            _ => self.check(&resolved),
        }
    }

    /// What both allow.
    pub fn intersection(&self, other: &Self) -> Self {
        let reach = match (self.reach.clone(), other.reach.clone()) {
            (Reach::Blocked, _) | (_, Reach::Blocked) => Reach::Blocked,
            (Reach::Open, reach) | (reach, Reach::Open) => reach,
            (Reach::Listed(ours), Reach::Listed(theirs)) => Reach::Listed(ours.intersection(theirs)),
        };
        let mut both = Self { reach, ..Self::default() };
        for (one, another) in [(self, other), (other, self)] {
            let reaches = |port: &&u16| Target::loopbacks(**port).iter().all(|target| another.check(target).is_ok());
            extend_unique(&mut both.host_ports, &one.host_ports.iter().filter(reaches).copied().collect::<Vec<_>>());
            let publishes = |port: &&PublishedPort| another.is_open() || another.publish.contains(port);
            extend_unique(&mut both.publish, &one.publish.iter().filter(publishes).copied().collect::<Vec<_>>());
        }
        both.unix_sockets =
            self.unix_sockets.iter().filter(|path| other.unix_sockets.contains(path)).cloned().collect();
        both
    }
}
