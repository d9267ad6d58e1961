//! The flags and the allocator that Hedgerow's executables share.

mod network_flags;
pub mod policy_flags;
mod work_flags;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// musl's own maps and unmaps memory some 150 times in a launch.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
