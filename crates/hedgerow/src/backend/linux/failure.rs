//! A launch's failure, as the user is told of it.

use std::io;

use hedgerow_linux::launch::Failure;
use hedgerow_policy::{Access, RealDisk};

use super::start_of;
use crate::Error;
use crate::backend::Job;

pub(super) fn start_error(job: &Job, failure: Failure) -> Error {
    let Failure::Exec { errno, lacks } = failure else { return setup_error(failure) };
    let cause = io::Error::from_raw_os_error(errno);
    let reason = lacks.map(|needed| format!("{needed} is missing or hidden")).or_else(|| why_hidden(job));
    let explained = reason.map(|reason| io::Error::new(cause.kind(), reason));
    Job::exec_error(&job.program, explained.unwrap_or(cause))
}

/// Names the rule, if the host has the program and the policy hides it.
fn why_hidden(job: &Job) -> Option<String> {
    let program = start_of(job, &Default::default()).program_paths().into_iter().find(|path| path.is_file())?;
    let path = job.policy.follow(&job.cwd, program.as_os_str().as_encoded_bytes(), &RealDisk);
    let decision = job.policy.decide(&path);
    (decision.access == Access::Deny).then(|| format!("the policy hides {path} ({})", decision.reason))
}

pub(super) fn setup_error(failure: Failure) -> Error {
    let remedy = failure.remedy().to_owned();
    match failure {
        Failure::Setup { step, cause, .. }
        | Failure::NamespacesRefused { step, cause }
        | Failure::BrokerRefused { step, cause } => Error::Setup { step, cause, remedy },
        Failure::NameTaken { .. } => {
            Error::Setup { step: "keep a name protected".into(), cause: failure.to_string(), remedy }
        }
        Failure::Unhideable { ref path } => {
            Error::Setup { step: format!("hide {path}"), cause: failure.to_string(), remedy }
        }
        Failure::Stale | Failure::Exec { .. } => {
            Error::Setup { step: "execute the command".into(), cause: failure.to_string(), remedy }
        }
    }
}
