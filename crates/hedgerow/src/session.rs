use std::ffi::OsStr;
use std::sync::Arc;

use hedgerow_policy::network::Target;
use hedgerow_policy::{Grant, NetworkRules, RealDisk, ResolvedGrant};
use serde::{Deserialize, Serialize};

use crate::session_hosts::SessionHosts;
use crate::session_runs::{Membership, SessionRuns};
use crate::{Command, LiveCommand, Manager, Result};

/// A [`Manager`]'s permissions, the grants approved since, and the commands that run. Dropping it ends those.
///
/// What one command leaves in the background stays for the next to reach. On Linux they share a loopback.
#[derive(Debug)]
pub struct Session {
    base: Manager,
    standing: ResolvedGrant,
    for_next_command: ResolvedGrant,
    hosts: SessionHosts,
    /// The approved hosts and ports, by [`Scope`].
    reach: [NetworkRules; 2],
    runs: Arc<SessionRuns>,
}

/// How long an approval lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// For the next [`Session::command`].
    Command,
    /// From now on.
    Session,
}

impl Session {
    /// On Linux, from its first command on, a session builds the next command's sandbox ahead, and
    /// searches only the folders that have changed for what its deny globs match.
    pub fn new(mut base: Manager) -> Self {
        base.last_policy.get_or_insert_default();
        let nothing = ResolvedGrant::empty(base.site.os);
        Self {
            base,
            standing: nothing.clone(),
            for_next_command: nothing,
            hosts: SessionHosts::default(),
            reach: Default::default(),
            runs: Arc::default(),
        }
    }

    /// Records what was both `asked` and `granted`, and returns it. If that is nothing, nothing changes.
    pub fn approve(&mut self, asked: &Grant, granted: &Grant, scope: Scope) -> Result<Option<Grant>> {
        let Some(approval) = self.manager()?.permissions().approve(asked, granted, &self.base.site, &RealDisk)? else {
            return Ok(None);
        };
        let approved = approval.to_grant()?;
        let held = match scope {
            Scope::Command => &mut self.for_next_command,
            Scope::Session => &mut self.standing,
        };
        *held = held.merge(&approval);
        Ok(Some(approved))
    }

    /// Under an allow-list, calls `ask` about each unlisted host while a command's connection waits.
    ///
    /// `None` refuses it, and [`Scope::Command`] allows it for the command that is running.
    pub fn ask_about_hosts(&mut self, ask: impl Fn(&Target) -> Option<Scope> + Send + Sync + 'static) {
        self.hosts.ask = Some(Arc::new(ask));
    }

    /// As [`Session::approve`], for allowed hosts and the host's ports. Each must be named alike on both sides.
    pub fn approve_hosts(&mut self, asked: &NetworkRules, granted: &NetworkRules, scope: Scope) -> NetworkRules {
        let is_granted = |host: &&_| granted.allow.iter().flatten().any(|granted| granted == *host);
        let hosts: Vec<_> = asked.allow.iter().flatten().filter(is_granted).cloned().collect();
        let approval = NetworkRules {
            allow: Some(hosts).filter(|hosts| !hosts.is_empty()),
            host_ports: asked.host_ports.iter().copied().filter(|port| granted.host_ports.contains(port)).collect(),
            ..NetworkRules::default()
        };
        self.reach[scope as usize].merge(&approval);
        approval
    }

    /// `grant` with real paths, which is what a person should be shown before approving it.
    pub fn resolve(&self, grant: &Grant) -> Result<Grant> {
        Ok(self.manager()?.permissions().resolve_grant(grant, &self.base.site, &RealDisk)?.to_grant()?)
    }

    /// All that was approved from now on.
    pub fn standing_grant(&self) -> Result<Grant> {
        Ok(self.standing.to_grant()?)
    }

    /// A manager with the permissions that the next command would get, as for [`Manager::context`].
    pub fn manager(&self) -> Result<Manager> {
        let manager = self.with_grants()?;
        if self.reach.iter().all(NetworkRules::is_empty) {
            return Ok(manager);
        }
        // A list would narrow a network that is open, or open but for its denied hosts.
        let network = manager.policy()?.network;
        if network.is_open() {
            return Ok(manager);
        }
        let mut permissions = manager.permissions().clone();
        permissions.try_amend(|layer| {
            layer.network.allow = layer.network.allow.take().or_else(|| Some(network.list()?.allowed().to_vec()));
            self.reach.iter().for_each(|hosts| layer.network.merge(hosts));
            Result::Ok(())
        })?;
        Ok(manager.with_permissions(permissions))
    }

    fn with_grants(&self) -> Result<Manager> {
        let grant = self.standing.merge(&self.for_next_command);
        let base = self.hosts.widen(self.base.clone());
        if grant.is_empty() {
            return Ok(base);
        }
        Ok(base.with_permissions(base.permissions().with_grant(&grant, &base.site, &RealDisk)?))
    }

    /// The next command. It uses up the approvals for one command, and watches for denials.
    pub fn command(&mut self, program: impl AsRef<OsStr>) -> Result<Command> {
        let manager = self.manager();
        // With a deny list, the whole network too is reached through a proxy.
        let has_own_hosts = !self.reach[Scope::Command as usize].is_empty() || self.for_next_command.has_network();
        let has_own_grant = has_own_hosts || !self.for_next_command.is_empty();
        self.for_next_command = ResolvedGrant::empty(self.base.site.os);
        self.reach[Scope::Command as usize] = NetworkRules::default();
        let mut command = manager?.command(program);
        self.hosts.attach(&mut command);
        command.watch_denials(true);
        command.session = Some(Membership { runs: self.runs.clone(), has_own_grant, has_own_hosts });
        Ok(command)
    }

    /// The commands that run, or have left processes behind, oldest first.
    pub fn live_commands(&self) -> Vec<LiveCommand> {
        self.runs.list()
    }

    /// Kills all that remains of a command, and waits until it is gone. Returns false if nothing did.
    pub fn stop(&self, id: u32) -> bool {
        self.runs.end(|run| run == id)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.runs.end(|_| true);
    }
}
