//! All that a sandbox is worked out from.

use std::net::SocketAddr;
use std::sync::Arc;

use hedgerow_policy::{AbsPath, Policy};

use super::{Brief, Sandbox};
use crate::{GlobMatch, Host, Plan};

#[derive(Debug)]
pub struct Blueprint {
    pub policy: Arc<Policy>,
    pub host: Host,
    /// This and `replaced` are as for [`Plan::new`].
    pub matches: Vec<GlobMatch>,
    pub replaced: Vec<(AbsPath, String)>,
    pub has_broker: bool,
    /// This and `proxy` are as in a [`Brief`].
    pub watches: bool,
    pub proxy: Option<SocketAddr>,
    /// As in a [`Sandbox`].
    pub journal: AbsPath,
}

impl Blueprint {
    pub fn sandbox(&self) -> Sandbox {
        let Self { policy, host, matches, replaced, has_broker, watches, proxy, journal } = self;
        let brief = || Brief { policy: policy.clone(), matches: matches.clone(), watches: *watches, proxy: *proxy };
        Sandbox {
            plan: Plan::new(policy, *host, matches, replaced),
            broker: has_broker.then(brief),
            limits: policy.limits,
            journal: journal.clone(),
            shares_loopback: false,
        }
    }

    /// Whether it is bound to give the same sandbox.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let Self { policy, host, matches, replaced, has_broker, watches, proxy, journal } = self;
        Arc::ptr_eq(policy, &other.policy)
            && (host, matches, replaced, journal) == (&other.host, &other.matches, &other.replaced, &other.journal)
            && (has_broker, watches, proxy) == (&other.has_broker, &other.watches, &other.proxy)
    }
}
