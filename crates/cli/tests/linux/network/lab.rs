//! A fixture whose commands run beside `mock_site.py`, in its namespaces.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};

use crate::fixture::{Fixture, text};

pub const ALLOW: &[&str] = &["--allow-host", "allowed.example.com"];

pub struct Lab {
    pub fixture: Fixture,
    site: Child,
}

impl Lab {
    pub fn new() -> Self {
        let fixture = Fixture::new();
        let mut site = fixture.command("unshare");
        site.args(["--map-root-user", "--net", "--mount", "python3", "-c", include_str!("mock_site.py")]);
        let mut site = site.arg(fixture.path("outside")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(site.stdout.take().unwrap()).read_line(&mut ready).unwrap();
        assert_eq!(ready, "ready\n", "the mock site needs unshare, ip, openssl, git and python3");
        Self { fixture, site }
    }

    /// A shell line to run unconfined, with the tools of whoever runs the tests. They trust the site's certificate.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.fixture.command("nsenter");
        command.args(["--user", "--net", "--mount", "--preserve-credentials", "--target", &self.site.id().to_string()]);
        // With nsenter's own flag, the working folder would stay on the other namespace's mount, and have no path.
        command.args(["env", "-C"]).arg(self.fixture.path("ws")).args(["bash", "-ec", line]);
        let path = format!("{}:/usr/bin:/bin:{}", self.fixture.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("CARGO", env!("CARGO"));
        command.envs(["PIP_CONFIG_FILE", "npm_config_globalconfig"].map(|name| (name, "/dev/null")));
        for name in ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"] {
            command.env(name, self.fixture.path("outside/ca.pem"));
        }
        command
    }

    pub fn confined(&self, flags: &[&str], line: &str) -> Command {
        let mut command = self.shell(r#"exec hedgerow run "$@""#);
        command.arg("bash").args(flags).args(["--", "bash", "-ec", &format!("echo started; {line}")]);
        command
    }

    #[track_caller]
    pub fn outside(&self, line: &str) -> String {
        succeeded(&self.shell(line).output().unwrap())
    }

    /// The line must succeed confined; returns what it printed.
    #[track_caller]
    pub fn inside(&self, flags: &[&str], line: &str) -> String {
        succeeded(&self.confined(flags, line).output().unwrap()).strip_prefix("started\n").unwrap().to_owned()
    }

    /// The line must start and fail confined; returns its standard error, with ours.
    #[track_caller]
    pub fn fails(&self, flags: &[&str], line: &str) -> String {
        let output = self.confined(flags, line).output().unwrap();
        assert!(output.stdout.starts_with(b"started\n") && !output.status.success(), "`{line}`: {output:?}");
        text(&output.stderr)
    }

    /// As [`Lab::fails`], and the line must then succeed unconfined.
    #[track_caller]
    pub fn stopped(&self, flags: &[&str], line: &str) -> String {
        let errors = self.fails(flags, line);
        self.outside(line);
        errors
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        drop(self.site.stdin.take());
        let _ = self.site.wait();
    }
}

#[track_caller]
fn succeeded(output: &Output) -> String {
    assert!(output.status.success(), "{}:\n{}{}", output.status, text(&output.stdout), text(&output.stderr));
    text(&output.stdout)
}

/// A shell line that sends a word to the site's echo server, or another one, and needs it back.
pub fn echo(host: &str, port: u16) -> String {
    format!("exec 3<>/dev/tcp/{host}/{port}; echo ping >&3; read -r -t 30 word <&3; test $word = ping")
}
