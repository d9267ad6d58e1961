//! The three executables as users call them. Each module needs a kind of host, so each is run by name:
//! `wine` by `scripts/check-windows`, and `git` and `enforced` by the GitHub workflow, after `hedgerow setup`.
#![cfg(windows)]
#![allow(clippy::unwrap_used, reason = "test fixtures")]

mod enforced;
mod git;
mod wine;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use hedgerow::policy::WindowsLevel;
use hedgerow::{Guarantee, Manager, Permissions};

/// A throwaway workspace, home and folder outside both.
struct Fixture(tempfile::TempDir);

impl Fixture {
    fn new() -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        ["workspace/.git", "home", "outside"].iter().for_each(|name| fs::create_dir_all(fixture.path(name)).unwrap());
        fixture
    }

    fn path(&self, relative: &str) -> PathBuf {
        relative.split('/').fold(self.0.path().to_owned(), |path, name| path.join(name))
    }

    fn hedgerow(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_hedgerow"));
        command
            .args(arguments)
            .current_dir(self.path("workspace"))
            .envs(["USERPROFILE", "HOME"].map(|name| (name, self.path("home"))));
        command.output().unwrap()
    }

    /// Runs `script` in cmd, under `flags`.
    fn run(&self, flags: &[&str], script: &str) -> Output {
        self.hedgerow(&[&["run"], flags, &["--", "cmd", "/d", "/c", script]].concat())
    }
}

/// A manager that gets as far as the launch.
fn lenient_manager(fixture: &Fixture, workspace: &str) -> Manager {
    let permissions = Permissions {
        windows_level: WindowsLevel::Unelevated,
        accept_missing: Guarantee::ALL.into(),
        ..Permissions::default()
    };
    let variables = std::env::vars_os().chain([("USERPROFILE".into(), fixture.path("home").into())]);
    let manager = Manager::with_environment(fixture.path(workspace), permissions, variables).unwrap();
    manager.with_helper(env!("CARGO_BIN_EXE_hedgerow"))
}

#[rustfmt::skip]
const UNELEVATED: &[&str] = &[
    "--windows-level", "unelevated",
    "--accept-missing", "write-confined", "--accept-missing", "read-denied",
    "--accept-missing", "network-blocked", "--accept-missing", "processes-isolated",
];
const UNCONFINED: &[&str] = &["--profile", ":danger-full-access"];

fn assert_ends(output: &Output, code: i32, message: &str) {
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && errors.contains(message), "{}: {errors}", output.status);
}
