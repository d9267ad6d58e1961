//! One proxy for all of a session's commands, since they share a loopback and may outlast each other.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use hedgerow_linux::launch::{Commons, Failure};
use hedgerow_linux::{GatewayPlan, Host, Scanner};
use hedgerow_policy::Network;
use hedgerow_policy::network::Refusal;
use hedgerow_proxy::{Refusals, RunningProxy};

use super::gateway::{Contact, HostDoor, Prepared};
use super::tier::Attempt;
use crate::backend::Job;
use crate::error::{FREE_RESOURCES, Step};
use crate::mutex::lock;

/// A process that another thread is starting holds the last proxy's ports, until it executes its program.
const RETRIES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(20);

/// The records of the commands that are running.
type Audience = Mutex<Vec<Weak<Mutex<Refusals>>>>;

#[derive(Debug, Default)]
pub(crate) struct Shared {
    pub commons: Commons,
    pub scanner: Scanner,
    /// What the host refused before the first command started, which decides the tier of the others.
    pub first_refusals: OnceLock<Vec<Failure>>,
    proxies: Mutex<Proxies>,
    audience: Arc<Audience>,
}

#[derive(Debug, Default)]
struct Proxies {
    current: Option<Current>,
    /// Those from before an approval, which still carry their connections.
    replaced: Vec<Arc<RunningProxy>>,
    /// Each proxy takes it over from the last.
    door: Option<HostDoor>,
}

#[derive(Debug)]
struct Current {
    serves: (Network, Host),
    contact: Contact,
    proxy: Arc<RunningProxy>,
}

impl Shared {
    /// Whether the session's proxy holds the published ports.
    pub fn has_proxy(&self) -> bool {
        lock(&self.proxies).current.is_some()
    }

    /// Has a proxy serve the job's network, if that needs one, and tell the job what it refuses from now on.
    pub(super) fn connect(&self, job: &Job, host: Host, helper: &Path) -> Attempt<Contact> {
        let (mut proxies, serves) = (lock(&self.proxies), (job.policy.network.clone(), host));
        let mut retries = 0;
        if let Some(outdated) = proxies.current.take_if(|current| current.serves != serves) {
            outdated.proxy.close_entrances();
            proxies.replaced.push(outdated.proxy);
            retries = RETRIES;
        }
        if !serves.0.needs_proxy() {
            return Ok(Ok(Contact::default()));
        }
        let Proxies { current, door, .. } = &mut *proxies;
        let current = match current {
            Some(current) => current,
            none => loop {
                match self.start_proxy(job, host, helper, door) {
                    Ok(Ok(started)) => break none.insert(started),
                    _ if retries > 0 => std::thread::sleep(PAUSE),
                    Ok(Err(failure)) => return Ok(Err(failure)),
                    Err(error) => return Err(error),
                }
                retries -= 1;
            },
        };
        let mut audience = lock(&self.audience);
        audience.retain(|record| record.strong_count() > 0);
        audience.push(job.relay.listen_to(&current.proxy));
        Ok(Ok(current.contact.clone()))
    }

    fn start_proxy(&self, job: &Job, host: Host, helper: &Path, door: &mut Option<HostDoor>) -> Attempt<Current> {
        let (network, prepared) = (job.policy.network.clone(), Prepared::new(job, host, door.clone())?);
        let plan = GatewayPlan::new(&network).unwrap_or_default();
        let gateway = host.has_namespaces.then(|| self.commons.gateway(helper)).transpose();
        let opened = gateway.and_then(|way| Ok((way.as_ref().map(|way| way.open(plan)).transpose()?, way)));
        let (doors, gateway) = match opened {
            Ok(opened) => opened,
            Err(failure) => return Ok(Err(failure)),
        };
        let (contact, audience) = (prepared.contact(), self.audience.clone());
        *door = contact.on_host.clone().or(door.take());
        let (proxy, entrances) = prepared.with_doors(doors.unwrap_or_default(), gateway);
        let proxy = proxy.witness(move |refusal| tell(&audience, refusal)).serve(entrances);
        let proxy = Arc::new(proxy.step("start the proxy", FREE_RESOURCES)?);
        Ok(Ok(Current { serves: (network, host), contact, proxy }))
    }
}

/// Delivers what the commands sent, and frees the published ports before the session is gone.
impl Drop for Shared {
    fn drop(&mut self) {
        let Proxies { current, replaced, .. } = std::mem::take(&mut *lock(&self.proxies));
        let all = current.map(|current| current.proxy).into_iter().chain(replaced);
        all.filter_map(Arc::into_inner).for_each(|proxy| drop(proxy.finish()));
    }
}

fn tell(audience: &Audience, refusal: &Refusal) {
    lock(audience).iter().filter_map(Weak::upgrade).for_each(|record| lock(&record).record(refusal));
}
