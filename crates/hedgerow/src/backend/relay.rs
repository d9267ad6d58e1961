//! The proxy of one run. It lives in the program that started the command, outside the sandbox.

use std::ffi::OsStr;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use hedgerow_policy::network::Target;
use hedgerow_policy::{Denial, Variables};
use hedgerow_proxy::{Credentials, Entrance, Proxy, Refusals, RunningProxy, Upstream};

use super::Job;
use crate::error::{FREE_RESOURCES, Step};
use crate::mutex::lock;
use crate::{Outcome, Result, site};

/// Decides about a host that is not on the allow-list.
#[derive(Clone)]
pub(crate) struct HostAsker(pub Arc<dyn Fn(&Target) -> bool + Send + Sync>);

impl fmt::Debug for HostAsker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("HostAsker")
    }
}

/// Holds the proxy, if the run has one, and afterwards what it and the back end refused.
#[derive(Debug, Default)]
pub(crate) struct Relay(Mutex<(Option<Source>, Refusals)>, OnceLock<(Vec<Denial>, bool)>);

#[derive(Debug)]
enum Source {
    #[cfg_attr(windows, allow(dead_code, reason = "there the back end holds the proxy"))]
    Own(RunningProxy),
    /// A proxy that may outlast the command, and what it has refused since the command started.
    Shared(Weak<RunningProxy>, Arc<Mutex<Refusals>>),
}

impl Relay {
    /// Returns the record for `proxy`'s refusals, which lasts until the command has ended.
    #[cfg(target_os = "linux")]
    pub fn listen_to(&self, proxy: &Arc<RunningProxy>) -> Weak<Mutex<Refusals>> {
        let record = Arc::default();
        let listening = Arc::downgrade(&record);
        lock(&self.0).0 = Some(Source::Shared(Arc::downgrade(proxy), record));
        listening
    }

    /// Keeps the denials that a back end watched for, and whether that is all of them.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can watch"))]
    pub fn note_watched(&self, explain: impl FnOnce() -> (Vec<Denial>, bool)) {
        self.1.get_or_init(explain);
    }

    #[cfg_attr(windows, allow(dead_code, reason = "there the back end holds the proxy"))]
    pub fn start(&self, proxy: Proxy, entrances: Vec<Entrance>) -> Result<()> {
        let running = proxy.serve(entrances).step("start the proxy", FREE_RESOURCES)?;
        lock(&self.0).0 = Some(Source::Own(running));
        Ok(())
    }

    /// As [`Self::start`], but the proxy is the caller's to stop.
    pub fn start_lasting(&self, proxy: Proxy, entrances: Vec<Entrance>) -> Result<Arc<RunningProxy>> {
        let record = Arc::<Mutex<Refusals>>::default();
        let noted = record.clone();
        let running = proxy.witness(move |refusal| lock(&noted).record(refusal)).serve(entrances);
        let running = Arc::new(running.step("start the proxy", FREE_RESOURCES)?);
        lock(&self.0).0 = Some(Source::Shared(Arc::downgrade(&running), record));
        Ok(running)
    }

    /// Stops the proxy once the command has ended, and adds its refusals to `outcome`. May be called again.
    pub fn finish(&self, mut outcome: Outcome) -> Result<Outcome> {
        let (running, refusals) = &mut *lock(&self.0);
        match running.take() {
            Some(Source::Own(proxy)) => *refusals = proxy.finish().step("run the proxy", FREE_RESOURCES)?,
            Some(Source::Shared(proxy, record)) => {
                proxy.upgrade().inspect(|proxy| proxy.catch_up());
                *refusals = lock(&record).clone();
            }
            None => {}
        }
        if let Some(watched) = self.1.get() {
            (outcome.denials, outcome.denials_complete) = watched.clone();
        }
        outcome.denials.extend(refusals.list.iter().cloned().map(Denial::from));
        outcome.denials_complete &= !refusals.truncated;
        Ok(outcome)
    }
}

impl Job {
    /// The proxy for this job's policy, chained to the one in the launcher's environment.
    pub fn proxy(&self) -> Result<Proxy> {
        let mut proxy = Proxy::new(self.policy.network.clone());
        if self.policy.network.list().is_none() {
            return Ok(proxy);
        }
        if let Some(HostAsker(ask)) = self.host_asker.clone() {
            proxy = proxy.asker(move |target| ask(target));
        }
        let variable = |name: &str| {
            Some(self.site.variables.get(&site::variable_name(OsStr::new(name)))?.to_string_lossy().into())
        };
        Ok(proxy.upstream(
            Upstream::from_variables(variable).step("chain to your proxy", "correct or unset that variable")?,
        ))
    }

    /// The command's environment, pointed at a proxy on loopback `port`.
    pub fn variables_for_proxy(
        &self,
        port: u16,
        credentials: Option<&Credentials>,
        direct_loopback: bool,
    ) -> Variables {
        let mut variables = self.variables.clone();
        for (name, value) in hedgerow_proxy::environment(port, credentials, direct_loopback) {
            variables.insert(site::variable_name(name.as_ref()), value.into());
        }
        variables
    }
}
