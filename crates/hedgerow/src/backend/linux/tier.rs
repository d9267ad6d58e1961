//! Finds the tier that this host allows, by trying.

use std::borrow::Cow;
use std::sync::OnceLock;

use hedgerow_linux::Host;
use hedgerow_linux::launch::Failure;
use hedgerow_policy::Guarantees;

use super::failure::start_error;
use crate::backend::Job;
use crate::{Error, Result};

/// The inner failure may be a refusal that another tier gets round.
pub(super) type Attempt<T> = Result<std::result::Result<T, Failure>>;

/// Starts with the most that a host can offer, and gives up what this one refuses. So the usual launch tries nothing twice.
pub(super) fn in_best_tier<T>(job: &Job, start: impl Fn(&Job, Host) -> Attempt<T>) -> Result<(T, Guarantees)> {
    let (mut job, mut host, mut refusals) = (Cow::Borrowed(job), Host::current(), Vec::new());
    // To try a better tier again would take the session's proxy from the commands that run.
    let session = job.session.clone();
    let settled = session.as_ref().map(|member| &member.runs.linux.first_refusals);
    let known = settled.and_then(OnceLock::get).cloned();
    let mut known = known.unwrap_or_else(|| Vec::from_iter(job.head_start.refusal.clone())).into_iter();
    loop {
        let guarantees = job.settle(&host.gives(), |_| {
            format!("use Linux 7.1 or later with Landlock switched on, or let the broker start ({})", said(&refusals))
        })?;
        let refusal = match known.next().map_or_else(|| start(&job, host), |refusal| Ok(Err(refusal)))? {
            Ok(started) => {
                settled.map(|settled| settled.set(refusals));
                return Ok((started, guarantees));
            }
            Err(failure @ Failure::NamespacesRefused { .. }) if host.has_namespaces => {
                host.has_namespaces = false;
                if job.site.can_replace_tmp {
                    job = Cow::Owned(job.with_host_tmp()?);
                }
                failure
            }
            Err(failure @ Failure::BrokerRefused { .. }) if host.allows_broker => {
                host.allows_broker = false;
                failure
            }
            Err(failure) => return Err(start_error(&job, failure)),
        };
        refusals.push(refusal);
        if !host.has_a_tier() {
            return Err(no_tier(host, &refusals));
        }
    }
}

fn said(refusals: &[Failure]) -> String {
    refusals.iter().map(Failure::to_string).collect::<Vec<_>>().join("; ")
}

fn no_tier(host: Host, refusals: &[Failure]) -> Error {
    let mut remedies: Vec<_> = refusals.iter().map(Failure::remedy).collect();
    let mut cause = said(refusals);
    if host.allows_broker {
        cause +=
            &format!("; and without namespaces it takes Landlock ABI 2, where this host has {}", host.landlock_abi);
        remedies.push("use Linux 5.19 or later with Landlock switched on (add `landlock` to the `lsm=` boot option)");
        remedies.push("if this is inside another sandbox, run it outside");
    }
    Error::Setup { step: "build a sandbox on this host".into(), cause, remedy: remedies.join("; or ") }
}
