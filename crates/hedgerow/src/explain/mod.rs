//! What would happen to a command on any OS, worked out without starting or changing anything.

mod display;
mod elsewhere;

use std::ffi::OsString;
use std::path::Path;

use elsewhere::Elsewhere;
use hedgerow_policy::{AbsPath, Access, Guarantees, Network, Node, Os, Policy, Rule, Site};
use serde::Serialize;

use crate::helper::{self, Helper};
use crate::{Backend, Manager, Result, backend, site, wrap};

/// Stands for the port that a run's proxy gets when it starts.
const EXAMPLE_PROXY_PORT: u16 = 49_152;

/// The decisions, the rules and the plan. `Display` is for people, and `Serialize` for programs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    pub os: Os,
    /// Whether the permissions call for a sandbox.
    pub should_sandbox: bool,
    /// The back end that the OS has, needed or not.
    pub host_backend: Option<Backend>,
    /// The one that would be used.
    pub backend: Backend,
    /// Why the command would not start.
    pub refusal: Option<String>,
    /// What would be enforced.
    pub guarantees: Guarantees,
    /// What the policy needs and the back end does not give.
    pub missing_guarantees: Guarantees,
    /// The wrapped command line. Empty if the command would not start.
    pub argv: Vec<String>,
    pub cwd: AbsPath,
    pub workspace_roots: Vec<AbsPath>,
    /// Whether a workspace config that is not trusted is limited to narrowing.
    pub has_untrusted_config: bool,
    /// Parents first, then the globs.
    pub rules: Vec<ExplainedRule>,
    pub network: Network,
    pub plan: Option<Plan>,
}

#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExplainedRule {
    pub access: Access,
    /// A path or a glob, with control characters escaped.
    pub path: String,
    /// Where the rule came from, in words.
    pub origin: String,
    #[serde(skip)]
    crowd: Option<Crowd>,
}

/// Rules that a person needs only to hear of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Crowd {
    /// Those that hide a credential store that this host does not have.
    MissingSecrets,
    /// Those that give a drive the same as the workspace's.
    OtherDrives,
}

/// One OS's plan.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Plan {
    Linux(hedgerow_linux::Plan),
    Seatbelt(hedgerow_macos::Plan),
    /// With made-up SIDs.
    Windows(Box<hedgerow_windows::Plan>),
}

impl Manager {
    /// How `command`, which may be empty, would be confined on `os` if this host's files were there.
    pub fn explain(&self, os: Option<Os>, cwd: Option<&Path>, command: &[OsString]) -> Result<Explanation> {
        let os = os.unwrap_or(self.site.os);
        let (should_sandbox, host_backend) = (self.should_sandbox(), Backend::of(os, self.permissions.windows_level));
        let backend = host_backend.filter(|_| should_sandbox).unwrap_or(Backend::None);

        let disk = Elsewhere::new(os, &self.site);
        let (mut site, cwd) = (disk.site(&self.site), disk.path(&site::working_folder(&self.site, cwd)?));
        site.needed_paths.push(cwd.clone());
        site.can_replace_tmp &= backend == Backend::Linux;
        let policy = Policy::resolve(&self.permissions, &site, &disk)?;

        let (plan, gives, wrapper) = match backend {
            Backend::Linux => {
                let (host, matches) = (linux_host(), hedgerow_linux::scan(&policy));
                let replaced =
                    [hedgerow_linux::resolver_files(&policy), hedgerow_linux::ssh_config_files(&policy, host)].concat();
                let plan = hedgerow_linux::Plan::new(&policy, host, &matches, &replaced);
                let helper = self.linux_helper(&site, &policy, !command.is_empty())?;
                (
                    Some(Plan::Linux(plan)),
                    host.gives(),
                    wrap::linux_wrapper(helper, &self.permissions, &site.workspace, &cwd)?,
                )
            }
            Backend::Seatbelt => {
                let proxy_port = policy.network.list().map(|_| EXAMPLE_PROXY_PORT);
                let facts = hedgerow_macos::Facts { proxy_port, ..backend::seatbelt_facts(&policy) };
                let plan = hedgerow_macos::Plan::new(&policy, &facts)?;
                let wrapper = plan.wrap([]);
                (Some(Plan::Seatbelt(plan)), hedgerow_macos::gives(&policy), wrapper)
            }
            // Hedgerow wraps it at spawn, so the command line stays as it is.
            Backend::Windows => {
                let facts = hedgerow_windows::Facts::example(site.homes.first().unwrap_or(&site.private_root).clone());
                let plan =
                    hedgerow_windows::Plan::new(&policy, backend::windows_level(&self.permissions), &facts, &disk)?;
                let gives = plan.guarantees();
                (Some(Plan::Windows(plan.into())), gives, Vec::new())
            }
            Backend::None => (None, Guarantees::new(), Vec::new()),
        };

        let missing_guarantees = if should_sandbox { &policy.needs() - &gives } else { Guarantees::new() };
        let refusal = match missing_guarantees.difference(&self.permissions.accept_missing).next() {
            _ if should_sandbox && host_backend.is_none() => Some(backend::WINDOWS_IS_OFF.to_string()),
            Some(name) => {
                Some(format!("the back end cannot give `{name}`; to go without it, pass --accept-missing {name}"))
            }
            None => None,
        };
        let argv = wrapper.iter().chain(command).filter(|_| refusal.is_none());
        Ok(Explanation {
            os,
            should_sandbox,
            host_backend,
            backend,
            guarantees: backend::enforced(&policy, &gives),
            missing_guarantees,
            argv: argv.map(|word| word.to_string_lossy().into_owned()).collect(),
            refusal,
            cwd,
            has_untrusted_config: self.permissions.ceiling.is_some(),
            rules: rules(&policy),
            workspace_roots: policy.workspace_roots,
            network: policy.network,
            plan,
        })
    }

    /// A command line for this host must name a helper that exists. Any other names it as `PATH` would.
    fn linux_helper(&self, site: &Site, policy: &Policy, has_command: bool) -> Result<OsString> {
        let beside_us = helper::own_executable().map(|own| own.with_file_name(helper::LINUX_HELPER));
        let found = match beside_us.filter(|helper| helper.is_file()) {
            _ if site.os != self.site.os => return Ok(helper::LINUX_HELPER.into()),
            Some(helper) => Ok(helper),
            None => Helper::executable(self.installed_helper().as_ref(), policy),
        };
        found.map(Into::into).or_else(|error| if has_command { Err(error) } else { Ok(helper::LINUX_HELPER.into()) })
    }
}

fn linux_host() -> hedgerow_linux::Host {
    #[cfg(target_os = "linux")]
    return hedgerow_linux::Host::current();
    #[cfg(not(target_os = "linux"))]
    hedgerow_linux::Host::TYPICAL
}

fn rules(policy: &Policy) -> Vec<ExplainedRule> {
    let own_drive = policy.workspace_roots[0].root();
    let crowd = |rule: &Rule| {
        let is_other_drive =
            rule.path.is_root() && rule.path != own_drive && rule.access == policy.decide(&own_drive).access;
        let is_missing_secret = rule.node == Node::Missing && rule.stand_in().is_some();
        is_missing_secret.then_some(Crowd::MissingSecrets).or(is_other_drive.then_some(Crowd::OtherDrives))
    };
    let paths = policy.rules().map(|rule| ExplainedRule {
        access: rule.access,
        path: rule.path.to_string(),
        origin: rule.origin.to_string(),
        crowd: crowd(rule),
    });
    let globs = policy.globs.iter().map(|glob| ExplainedRule {
        access: Access::Deny,
        path: glob.full_pattern(),
        origin: glob.origin.to_string(),
        crowd: None,
    });
    paths.chain(globs).collect()
}
