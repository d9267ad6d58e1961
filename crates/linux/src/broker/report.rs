//! Turns what a broker saw into denials. This runs outside the sandbox, where the host's own mounts can be seen.

use hedgerow_policy::{AbsPath, Attempt, Attempts, Denial, Policy, RealDisk};
use rustix::fs::CWD;

use super::resolve::mount_of;

/// Explains each attempt that the sandbox stopped, and the host would not have.
pub fn denials(policy: &Policy, attempts: &Attempts) -> Vec<Denial> {
    policy.denials(attempts.iter().filter(|attempt| !crosses_hosts_mounts(attempt)), &RealDisk)
}

fn crosses_hosts_mounts(attempt: &Attempt) -> bool {
    let nearest_mount = |path: &AbsPath| {
        std::iter::once(path.clone()).chain(path.ancestors()).find_map(|path| mount_of(CWD, path.as_bytes()).ok())
    };
    match attempt {
        Attempt::IfExists(_, attempt) => crosses_hosts_mounts(attempt),
        Attempt::Crossing { from, to, .. } => nearest_mount(from) != nearest_mount(to),
        _ => false,
    }
}
