//! What this back end finds out and sets going before a job's policy is known.

use std::sync::{Arc, Mutex};

use hedgerow_linux::launch::{self, Claim, Failure};
use hedgerow_policy::{Policy, Site};

use crate::mutex::lock;
use crate::session_runs::Membership;

#[derive(Clone, Debug)]
pub(crate) struct HeadStart {
    /// Why namespaces will be refused, where that is known without trying.
    pub refusal: Option<Failure>,
    claim: Arc<Mutex<Option<Claim>>>,
}

impl HeadStart {
    /// Corrects `site` for a host that will refuse mounts.
    pub fn new(site: &mut Site) -> Self {
        let refusal = launch::foreseen_refusal();
        site.can_replace_tmp &= refusal.is_none();
        Self { refusal, claim: Arc::default() }
    }

    /// Has the session's spare sandbox make its last guards while the `likely` policy is still being checked.
    pub fn claim_spare(&self, session: Option<&Membership>, likely: &Arc<Policy>) {
        // A private git folder is not ready for a sandbox's checks until it has been brought in step.
        if let Some(member) = session.filter(|_| likely.git.is_empty()) {
            *lock(&self.claim) = Some(member.runs.linux.commons.claim(likely));
        }
    }

    pub fn take_claim(&self) -> Option<Claim> {
        lock(&self.claim).take()
    }
}
