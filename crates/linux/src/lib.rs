//! The Linux back end: namespaces, with Landlock and seccomp as further layers; or, where a host allows no
//! namespaces, Landlock and seccomp with a broker.
//!
//! A [`Plan`] is plain data and can be computed on any OS. [`launch`] carries it out.

#[cfg(target_os = "linux")]
mod broker;
#[cfg(target_os = "linux")]
mod disk;
#[cfg(target_os = "linux")]
mod entries;
mod host;
#[cfg(target_os = "linux")]
pub mod launch;
#[cfg(target_os = "linux")]
mod mutex;
mod plan;

#[cfg(target_os = "linux")]
pub use broker::denials;
#[cfg(target_os = "linux")]
pub use disk::HostDisk;
#[cfg(not(target_os = "linux"))]
pub use hedgerow_policy::RealDisk as HostDisk;
pub use host::Host;
pub use plan::{
    Door, GatewayPlan, GlobMatch, Grant, Mount, Place, Plan, Scanner, Source, resolver_files, scan, ssh_config_files,
};
