//! Confines one command by a profile given as JSON. Its flags are those of Codex's helper, so it can stand in for that.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use hedgerow::policy::Preference;
use hedgerow::{Guarantee, Manager, Permissions, Profile};
// For its allocator.
use hedgerow_cli as _;

/// Runs a command under a permission profile. Any other flag is refused, never ignored.
#[derive(Debug, Parser)]
#[command(name = "hedgerow-linux-sandbox", version)]
#[command(group = clap::ArgGroup::new("policy").args(["permission_profile", "permissions"]).required(true))]
struct Arguments {
    /// The workspace that the profile's relative and special paths refer to
    #[arg(long, value_name = "DIR")]
    sandbox_policy_cwd: PathBuf,
    /// Where the command starts [default: the workspace]
    #[arg(long, value_name = "DIR")]
    command_cwd: Option<PathBuf>,
    /// The profile, as JSON
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Profile>(text))]
    permission_profile: Option<Profile>,
    /// In place of a profile: one with Hedgerow's further settings, as the library writes it
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Permissions>(text))]
    permissions: Option<Permissions>,
    /// Run even if this host cannot give the guarantee
    #[arg(long, value_name = "GUARANTEE")]
    accept_missing: Vec<Guarantee>,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    hedgerow::init();
    match Arguments::try_parse().map(run) {
        Ok(Ok(outcome)) => outcome.exit(),
        Ok(Err(error)) => {
            let _ = writeln!(io::stderr(), "hedgerow: {error}");
            ExitCode::from(error.exit_code())
        }
        Err(usage) => {
            let _ = usage.print();
            ExitCode::from(if usage.use_stderr() { 125 } else { 0 })
        }
    }
}

fn run(arguments: Arguments) -> hedgerow::Result<hedgerow::Outcome> {
    let mut permissions =
        arguments.permissions.unwrap_or_else(|| arguments.permission_profile.unwrap_or_default().into());
    // Whoever wraps a command in this helper has already decided that it needs a sandbox.
    permissions.preference = Preference::Require;
    permissions.accept_missing.extend(arguments.accept_missing);
    let manager = Manager::new(&arguments.sandbox_policy_cwd, permissions)?;
    let mut command = manager.command(&arguments.command[0]);
    command.args(&arguments.command[1..]).current_dir(arguments.command_cwd.unwrap_or_default()).run_in_place()
}
