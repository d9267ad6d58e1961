//! The flags that open part of the network.

use hedgerow::policy::NetworkRules;
use hedgerow::policy::{HostPattern, PublishedPort};

#[derive(Debug, clap::Args)]
pub struct NetworkFlags {
    /// Reach only the listed hosts: a name, '*.name', '**.name', an address or a range [default ports: 80, 443]
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow_host: Vec<HostPattern>,
    /// Never reach this host, whatever else allows it [default ports: all]
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    deny_host: Vec<HostPattern>,
    /// Show a port of the sandbox on this machine's loopback, as for a dev server
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    publish: Vec<PublishedPort>,
    /// Reach one port on this machine's loopback, as for a local database
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    host_port: Vec<u16>,
    /// Reach one of this machine's Unix sockets, as for ssh-agent
    #[arg(long, value_name = "PATH", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    unix_socket: Vec<String>,
}

impl NetworkFlags {
    pub fn rules(&self) -> NetworkRules {
        NetworkRules {
            allow: (!self.allow_host.is_empty()).then(|| self.allow_host.clone()),
            deny: self.deny_host.clone(),
            publish: self.publish.clone(),
            host_ports: self.host_port.clone(),
            unix_sockets: self.unix_socket.clone(),
        }
    }
}
