//! The hosts that a session has been asked about.

use std::fmt;
use std::sync::{Arc, Mutex};

use hedgerow_policy::network::{HostPattern, Target};

use crate::mutex::lock;
use crate::{Command, Manager, Scope};

type Ask = Arc<dyn Fn(&Target) -> Option<Scope> + Send + Sync>;

/// Running commands add to it, from their proxies' threads.
#[derive(Default)]
pub(crate) struct SessionHosts {
    pub ask: Option<Ask>,
    standing: Arc<Mutex<Vec<HostPattern>>>,
}

impl SessionHosts {
    /// `manager`, with the hosts that were approved from now on added to its allow-list, if it has one.
    pub fn widen(&self, manager: Manager) -> Manager {
        let standing = self.standing();
        if standing.is_empty() {
            return manager;
        }
        let mut permissions = manager.permissions().clone();
        permissions.network.allow.iter_mut().for_each(|allow| allow.extend_from_slice(&standing));
        manager.with_permissions(permissions)
    }

    pub fn attach(&self, command: &mut Command) {
        let (Some(ask), standing) = (self.ask.clone(), self.standing.clone()) else { return };
        command.ask_about_hosts(move |target| {
            let entry = target.clone().into();
            // Another command may have had the answer since this one started.
            if lock(&standing).contains(&entry) {
                return true;
            }
            let scope = ask(target);
            lock(&standing).extend((scope == Some(Scope::Session)).then_some(entry));
            scope.is_some()
        });
    }

    fn standing(&self) -> Vec<HostPattern> {
        lock(&self.standing).clone()
    }
}

impl fmt::Debug for SessionHosts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.standing()).finish()
    }
}
