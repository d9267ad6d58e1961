//! The broker, on hosts that `scripts/as-host` imitates.

mod denials;
mod hosts;
mod races;
mod reruns;
mod work;

use crate::fixture::Fixture;

/// This host as it is.
const PLAIN: &str = "";
const CONTAINER: &str = "container";
/// A container that forbids `pidfd_getfd` too.
const DOCKER: &str = "container,no-getfd";

/// The start of a shell line that runs Hedgerow on `host`. The script is copied, for a user who cannot enter the checkout.
fn on(fixture: &Fixture, host: &str) -> String {
    std::fs::write(fixture.path("bin/as-host"), include_str!("../../../../../scripts/as-host")).unwrap();
    let imitation = format!("python3 -S {} {host} ", fixture.path("bin/as-host").display());
    format!("{}hedgerow run", if host == PLAIN { "" } else { &imitation })
}

/// Runs a shell script confined on `host`. It must succeed; returns what it printed.
#[track_caller]
fn run(fixture: &Fixture, host: &str, flags: &str, script: &str) -> String {
    std::fs::write(fixture.path("bin/script"), script).unwrap();
    fixture.outside(&format!("{} {flags} -- bash -e ../bin/script", on(fixture, host)))
}

/// Builds a C program, and returns its path.
fn compile(fixture: &Fixture, source: &str) -> String {
    std::fs::write(fixture.path("bin/program.c"), source).unwrap();
    fixture.outside("gcc -O1 -pthread -o $OUTSIDE/program ../bin/program.c");
    fixture.path("outside/program").display().to_string()
}
