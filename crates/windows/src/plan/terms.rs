//! What a plan refuses, what it cannot promise, and what it tells the command's tools.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use hedgerow_policy::git::spelling;
use hedgerow_policy::{AbsPath, Access, Guarantee, Policy};

use super::Level;
use crate::{Error, Result};

pub(super) fn refuse_unsupported(policy: &Policy, level: Level) -> Result<()> {
    let (network, elevated) = (&policy.network, level == Level::Elevated);
    let names_ports = !network.publish.is_empty() || !network.host_ports.is_empty();
    let (step, cause, remedy) = if policy.is_unrestricted() {
        ("allow writes everywhere", "Windows grants writes folder by folder", "name the writable folders")
    } else if network.list().is_some() && !elevated {
        ("enforce a host allow-list", "the unelevated level has no firewall rule", "use the elevated level")
    } else if names_ports && elevated && !network.is_open() {
        ("open a loopback port", "only an administrator can change the firewall rules", "use `--network`")
    } else if network.publish.iter().any(|port| port.host != port.sandbox) {
        ("publish a port under another number", "Windows has one loopback for all", "use the same number twice")
    } else if !network.unix_sockets.is_empty() {
        ("open a Unix socket", "on Windows that takes the right to write its file", "use `--write` on the socket")
    } else {
        return Ok(());
    };
    Err(Error::new(step, cause).remedy(remedy))
}

/// Where the user and the command share repositories: the workspace and the other roots that the profile names.
pub(crate) fn repository_roots(policy: &Policy) -> Vec<AbsPath> {
    let named = policy.boundaries().map(|boundary| boundary.rule).filter(|rule| rule.origin.is_explicit());
    let others = named.filter(|rule| rule.access == Access::Write && !policy.workspace_roots.contains(&rule.path));
    policy.workspace_roots.iter().chain(others.map(|rule| &rule.path)).cloned().collect()
}

/// Git distrusts a repository that another account owns, and Schannel finds no credentials under a restricted token.
pub(super) fn variables(policy: &Policy) -> BTreeMap<String, String> {
    let roots = repository_roots(policy).into_iter().map(|root| String::from_utf8_lossy(&spelling(&root)).into_owned());
    let trusted = roots.flat_map(|root| [format!("{root}/*"), root]).map(|folder| ("safe.directory", folder));
    let inherited = policy.variables.get(OsStr::new("GIT_CONFIG_COUNT")).and_then(|count| count.to_str()?.parse().ok());
    let mut count: u64 = inherited.map_or(0, |count: u32| count.into());
    // Cargo's built-in git has only Schannel.
    let other_tls = [("CURL_SSL_BACKEND", "openssl"), ("CARGO_NET_GIT_FETCH_WITH_CLI", "true")];
    let mut variables = BTreeMap::from(other_tls.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for (name, value) in trusted.chain([("http.sslBackend", "openssl".to_owned())]) {
        variables.insert(format!("GIT_CONFIG_KEY_{count}"), name.to_owned());
        variables.insert(format!("GIT_CONFIG_VALUE_{count}"), value);
        count += 1;
    }
    variables.insert("GIT_CONFIG_COUNT".to_owned(), count.to_string());
    variables
}

pub(super) fn gaps(level: Level, reads_by_default: bool) -> BTreeMap<Guarantee, String> {
    let mut gaps = BTreeMap::from([(Guarantee::DnsBlocked, "Windows resolves names in a service outside the sandbox")]);
    if level == Level::Unelevated {
        gaps.extend([
            (Guarantee::WriteConfined, "at the unelevated level, the user's own files can still be deleted or moved"),
            (Guarantee::ReadDenied, "at the unelevated level, the command reads whatever the user can"),
            (Guarantee::NetworkBlocked, "at the unelevated level, the network is only discouraged"),
            (Guarantee::ProcessesIsolated, "at the unelevated level, the user's processes can be read"),
            (Guarantee::ProcessesEnded, "at the unelevated level, work can be handed to the user's Task Scheduler"),
        ]);
    } else if !reads_by_default {
        gaps.insert(Guarantee::ReadDenied, "on Windows, whatever every local user may read stays readable");
    }
    gaps.into_iter().map(|(guarantee, reason)| (guarantee, reason.to_owned())).collect()
}
