use std::ffi::OsString;
use std::fmt;

use hedgerow_policy::network::PublishedPort;
use hedgerow_policy::{AbsPath, Guarantee, Guarantees, Policy, printable};
use serde::Serialize;

use crate::text::Text;
use crate::{files, network};

/// The only launcher that is trusted. It lies on the sealed system volume, whereas one on `PATH` could be anyone's.
pub const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Half of `ARG_MAX`, which leaves room for the command's own arguments and environment.
const SIZE_LIMIT: usize = 512 * 1024;

/// A Seatbelt policy, and the values that it refers to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plan {
    /// Holds none of the user's paths, so no name can change its meaning.
    pub policy: String,
    /// Each name with its path or regular expression.
    pub parameters: Vec<(String, String)>,
}

/// What a plan depends on besides the policy.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The loopback port of this run's proxy. Without one, listed hosts are out of reach.
    pub proxy_port: Option<u16>,
    /// What the policy's globs match now.
    pub glob_matches: Vec<AbsPath>,
    /// Marks this run's denials in the system log, for [`crate::log::attempts`].
    pub log_tag: Option<u64>,
}

/// Why Seatbelt cannot enforce a policy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    #[error("{0} is not UTF-8, as every macOS path is")]
    NotUtf8(AbsPath),
    #[error("Seatbelt knows {0} only by its name without /System/Volumes/Data")]
    DataVolume(AbsPath),
    #[error("Seatbelt cannot express a bracket expression in {0}; list the alternatives in braces")]
    Glob(String),
    #[error("macOS has one loopback, so the port in `{0}` cannot change its number")]
    RenumberedPort(PublishedPort),
    #[error("the policy takes {0} bytes, and a command line has room for {SIZE_LIMIT}; deny folders, not their files")]
    TooLarge(usize),
}

/// What Seatbelt can promise under `policy`.
pub fn gives(policy: &Policy) -> Guarantees {
    let is_given = |guarantee: &Guarantee| match guarantee {
        // A process can leave its group, and nothing else ties it to the run.
        Guarantee::ProcessesEnded => false,
        // The certificate service, which comes with a host list, looks up names on the command's behalf.
        Guarantee::DnsBlocked => policy.network.list().is_none(),
        _ => true,
    };
    Guarantee::ALL.into_iter().filter(is_given).collect()
}

impl Plan {
    pub fn new(policy: &Policy, facts: &Facts) -> Result<Self, PlanError> {
        let mut text = Text::new(facts.log_tag);
        text.section(include_str!("sbpl/base.sb"));
        files::write(&mut text, policy, &facts.glob_matches)?;
        network::write(&mut text, policy, facts.proxy_port)?;
        text.section(include_str!("sbpl/last.sb"));
        // It is the one exception to the last section.
        if policy.gpu {
            text.section(include_str!("sbpl/gpu.sb"));
        }

        let plan = text.finish();
        let size = plan.policy.len() + plan.definitions().map(|definition| definition.len()).sum::<usize>();
        if size > SIZE_LIMIT { Err(PlanError::TooLarge(size)) } else { Ok(plan) }
    }

    /// The command line that runs `command` under this plan.
    pub fn wrap(&self, command: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
        let start = [SANDBOX_EXEC, "-p", &self.policy].map(OsString::from);
        start.into_iter().chain(self.definitions().map(OsString::from)).chain(["--".into()]).chain(command).collect()
    }

    fn definitions(&self) -> impl Iterator<Item = String> {
        self.parameters.iter().map(|(name, value)| ["-D", name, "=", value].concat())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n; Parameters", self.policy)?;
        self.parameters.iter().try_for_each(|(name, value)| writeln!(out, ";   {name:<12} {}", printable(value)))
    }
}
