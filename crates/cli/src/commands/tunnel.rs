use std::io;
use std::process::ExitCode;

use hedgerow::policy::Target;

use crate::Result;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  hedgerow run --allow-host git.example.com:22 -- \\
    ssh -o ProxyCommand='hedgerow tunnel %h %p' git.example.com")]
pub struct Arguments {
    /// A name or an address
    host: hedgerow::policy::Host,
    /// The TCP port
    port: u16,
}

impl Arguments {
    pub fn run(self) -> Result<ExitCode> {
        let url = std::env::var("ALL_PROXY").map_err(|_| "`tunnel` is for use inside a sandbox with an allow-list")?;
        hedgerow::tunnel(&url, &Target { host: self.host, port: self.port }, io::stdin(), io::stdout())?;
        Ok(ExitCode::SUCCESS)
    }
}
