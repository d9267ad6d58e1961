//! The Win32 layer, on Windows or under Wine: the runner's protocol, pipes, jobs, quoting, DPAPI and lists.
//!
//! Nothing here is evidence of confinement, since Wine enforces none. `hedgerow doctor` tests that on a real host.
#![allow(clippy::unwrap_used, reason = "test fixtures")]

#[cfg(windows)]
mod leftovers;
#[cfg(windows)]
mod objects;
#[cfg(windows)]
mod roles;
#[cfg(windows)]
mod runner;

#[cfg(windows)]
fn main() -> std::process::ExitCode {
    if let Some(code) = roles::play() {
        return code;
    }
    let trial = |(name, test): (&str, fn())| {
        libtest_mimic::Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let trials = runner::TESTS.into_iter().chain(leftovers::TESTS).chain(objects::TESTS).map(trial).collect();
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}

/// `scripts/check-windows` builds these tests for Windows and runs them.
#[cfg(not(windows))]
fn main() {}
