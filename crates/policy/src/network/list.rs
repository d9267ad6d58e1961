//! The allow-list's decisions: first about the host that was asked for, then about each address that it resolves to.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::address::{Scope, destination};
use super::host::{Host, HostName, Target};
use super::pattern::{HostPattern, Hosts, Ports};

/// Hosts that may be reached. Deny wins, and an empty list allows nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostList {
    allow: Vec<HostPattern>,
    deny: Vec<HostPattern>,
    /// Further allow-lists that must agree. They stay apart because an entry's reach depends on its form: an exact
    /// name merged with a wildcard would gain private addresses that the wildcard never gave.
    limits: Vec<Vec<HostPattern>>,
}

/// Why a connection is allowed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Permit {
    /// The deciding rule, in words.
    pub rule: String,
}

/// Why a connection is refused.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Refusal {
    /// What was asked for, as printable text.
    pub target: String,
    /// The deciding rule, in words.
    pub rule: String,
    /// The flags that would allow it, where any should be offered.
    pub grant: Option<Vec<String>>,
}

impl Refusal {
    /// A refusal that no flag lifts.
    pub fn new(target: impl ToString, rule: impl ToString) -> Self {
        Self { target: target.to_string(), rule: rule.to_string(), grant: None }
    }

    pub(super) fn offering(self, flag: &str, value: impl ToString) -> Self {
        Self { grant: Some(vec![flag.to_owned(), value.to_string()]), ..self }
    }

    /// Offers the narrowest flag that lists `target`.
    pub(super) fn offering_target(self, target: &Target) -> Self {
        if Hosts::Exact(HostName::localhost()).contain(&target.host) {
            self.offering("--host-port", target.port)
        } else if Ports::WEB.contains(&target.port) {
            self.offering("--allow-host", &target.host)
        } else {
            self.offering("--allow-host", target)
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is refused: {}", self.target, self.rule)?;
        self.grant.iter().try_for_each(|flags| write!(f, ". To allow it: {}", flags.join(" ")))
    }
}

const UNLISTED: &str = "not on the allow-list";
const NARROWED: &str = "outside the narrower allow-list of the workspace's config";

impl HostList {
    /// A list from its entries.
    pub fn new(allow: Vec<HostPattern>, deny: Vec<HostPattern>) -> Self {
        Self { allow, deny, limits: Vec::new() }
    }

    /// The allow entries.
    pub fn allowed(&self) -> &[HostPattern] {
        &self.allow
    }

    /// The allow entries, then each further list that a host must be on.
    pub fn allow_lists(&self) -> impl Iterator<Item = &[HostPattern]> {
        std::iter::once(&self.allow).chain(&self.limits).map(Vec::as_slice)
    }

    /// The deny entries.
    pub fn denied(&self) -> &[HostPattern] {
        &self.deny
    }

    /// Adds an allow entry. Deny entries still win over it.
    pub fn allow(&mut self, pattern: HostPattern) {
        if !self.allow.contains(&pattern) {
            self.allow.push(pattern);
        }
    }

    /// What both lists allow.
    pub fn intersection(mut self, other: Self) -> Self {
        self.deny.extend(other.deny);
        self.limits.push(other.allow);
        self.limits.extend(other.limits);
        self
    }

    /// Decides about `target` before anything is resolved. For a name, [`Self::check_address`] must follow.
    pub fn check(&self, target: &Target) -> Result<Permit, Refusal> {
        self.check_not_denied(target)?;
        let allows = |entry: &HostPattern| entry.ports.allow(target.port) && entry.hosts.list(&target.host);
        self.decide(allows, Refusal::new(target, UNLISTED).offering_target(target))
    }

    /// Decides whether `name` may be looked up, which is so when it is allowed on some port.
    pub fn check_lookup(&self, name: &HostName) -> Result<Permit, Refusal> {
        let host = Host::Name(name.clone());
        let on_every_port = |entry: &&HostPattern| !matches!(entry.ports, Ports::Only(_));
        if let Some(entry) = self.deny.iter().filter(on_every_port).find(|entry| entry.covers(&host)) {
            return Err(Refusal::new(name, format_args!("deny {entry}")));
        }
        self.decide(|entry| entry.hosts.list(&host), Refusal::new(name, UNLISTED).offering("--allow-host", name))
    }

    /// Decides about one of the addresses that an allowed `target` resolved to.
    pub fn check_address(&self, target: &Target, address: IpAddr) -> Result<Permit, Refusal> {
        let address = address.to_canonical();
        let resolved = Target { host: address.into(), port: target.port };
        self.check_not_denied(&resolved)
            .map_err(|denied| Refusal::new(target, format_args!("it resolves to {address}: {}", denied.rule)))?;

        let scope = Scope::of(address);
        let refusal = |kind| Refusal::new(target, format_args!("it resolves to the {kind} address {address}"));
        let refusal = match scope {
            Scope::Public => Refusal::new(target, UNLISTED).offering_target(target),
            Scope::Private => refusal("private").offering_target(target),
            Scope::Local => refusal("local").offering_target(&resolved),
        };
        let by_name = |hosts: &Hosts| match scope {
            Scope::Public => hosts.list(&target.host),
            Scope::Private => matches!(hosts, Hosts::Exact(_)) && hosts.list(&target.host),
            Scope::Local => false,
        };
        let allows = |entry: &HostPattern| {
            entry.ports.allow(target.port) && (by_name(&entry.hosts) || entry.hosts.list_address(address))
        };
        self.decide(allows, refusal)
    }

    /// Refuses `target` if a deny entry covers it.
    pub fn check_not_denied(&self, target: &Target) -> Result<(), Refusal> {
        let behind_gateway = match target.host {
            Host::Address(address) => Some(Host::Address(destination(address))),
            Host::Name(_) => None,
        };
        let covers = |entry: &HostPattern| [&target.host].into_iter().chain(&behind_gateway).any(|h| entry.covers(h));
        match self.deny.iter().find(|entry| entry.ports.deny(target.port) && covers(entry)) {
            Some(entry) => Err(Refusal::new(target, format_args!("deny {entry}"))),
            None => Ok(()),
        }
    }

    fn decide(&self, allows: impl Fn(&HostPattern) -> bool, unlisted: Refusal) -> Result<Permit, Refusal> {
        if !self.limits.iter().all(|limit| limit.iter().any(&allows)) {
            return Err(Refusal::new(unlisted.target, NARROWED));
        }
        let entry = self.allow.iter().find(|entry| allows(entry)).ok_or(unlisted)?;
        Ok(Permit { rule: format!("allow {entry}") })
    }
}
