//! Host names and addresses, parsed once so that the matcher and the resolver cannot read them differently.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;
/// No spelling of a valid name is longer than this, so longer input is refused before any work is done on it.
const MAX_INPUT: usize = 4 * (MAX_NAME + 1);

/// Text that is not a host, a port or a pattern.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not valid: {reason}")]
pub struct HostError {
    text: String,
    reason: &'static str,
}

impl HostError {
    pub(super) fn new(text: &str, reason: &'static str) -> Self {
        Self { text: text.chars().take(MAX_NAME).collect(), reason }
    }

    /// Blames `text`, of which the invalid text was a part.
    pub(super) fn within(self, text: &str) -> Self {
        Self::new(text, self.reason)
    }
}

/// A DNS name in its one normal form: lower case, IDN labels in Punycode, no trailing dot.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostName(String);

impl HostName {
    /// What `localhost` stands for.
    pub const LOCALHOST_ADDRESSES: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

    /// The name `localhost`.
    pub fn localhost() -> Self {
        Self("localhost".to_owned())
    }

    /// The name as ASCII text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is `localhost`, which means the loopback addresses whatever a resolver says.
    pub fn is_localhost(&self) -> bool {
        self.0 == "localhost"
    }

    /// Whether this name lies strictly below `parent`.
    pub(super) fn is_below(&self, parent: &Self) -> bool {
        self.0.strip_suffix(&parent.0).is_some_and(|labels| labels.ends_with('.'))
    }
}

impl FromStr for HostName {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let invalid = |reason| HostError::new(text, reason);
        if text.len() > MAX_INPUT {
            return Err(invalid("the name is too long"));
        }
        let ascii = idna::domain_to_ascii_cow(text.as_bytes(), idna::AsciiDenyList::EMPTY)
            .map_err(|_| invalid("it is not a well-formed international name"))?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
            return Err(invalid("a name holds only letters, digits, hyphens, underscores and dots"));
        }
        if name.len() > MAX_NAME || name.split('.').any(|label| label.len() > MAX_LABEL) {
            return Err(invalid("the name is too long"));
        }
        if name.split('.').any(str::is_empty) {
            return Err(invalid("the name has an empty part"));
        }
        // Resolvers take `127.1`, `0x7f000001` and `0177.0.0.1` for addresses.
        if name.rsplit('.').next().is_some_and(is_number) {
            return Err(invalid("write an IPv4 address as four decimal numbers, such as 192.0.2.1"));
        }
        Ok(Self(name.to_owned()))
    }
}

fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A name or an address.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Host {
    /// A DNS name.
    Name(HostName),
    /// An address. Parsing and `From` turn an IPv4-mapped IPv6 address into its IPv4 form.
    Address(IpAddr),
}

impl From<IpAddr> for Host {
    fn from(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }
}

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if bracketed.is_some() || text.contains(':') {
            let address = bracketed.unwrap_or(text).parse::<Ipv6Addr>();
            let address = address.map_err(|_| HostError::new(text, "it is not an IPv6 address"))?;
            return Ok(IpAddr::V6(address).into());
        }
        match text.parse::<Ipv4Addr>() {
            Ok(address) => Ok(Self::Address(address.into())),
            Err(_) => text.parse().map(Self::Name),
        }
    }
}

/// Shows the host as a URL holds it, with an IPv6 address in brackets.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Where a connection is meant to go.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    /// The name or address.
    pub host: Host,
    /// The TCP port.
    pub port: u16,
}

impl Target {
    /// The three spellings of `port` on the loopback.
    pub(crate) fn loopbacks(port: u16) -> [Self; 3] {
        let [v4, v6] = HostName::LOCALHOST_ADDRESSES.map(Host::Address);
        [Host::Name(HostName::localhost()), v4, v6].map(|host| Self { host, port })
    }

    /// Parses `HOST[:PORT]`. Without a `default_port`, the port is required.
    pub fn parse(text: &str, default_port: Option<u16>) -> Result<Self, HostError> {
        if text.contains("://") {
            return Err(HostError::new(text, "give HOST:PORT, not a URL"));
        }
        let (host, port) = split_port(text);
        let host = host.parse::<Host>().map_err(|error| error.within(text))?;
        let port = match port {
            Some(port) => parse_port(port).map_err(|error| error.within(text))?,
            None => default_port.ok_or_else(|| HostError::new(text, "it needs a port, as in example.com:443"))?,
        };
        Ok(Self { host, port })
    }
}

impl FromStr for Target {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        Self::parse(text, None)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Splits off `:PORT`. The colons of an IPv6 address without brackets all belong to the address.
pub(super) fn split_port(text: &str) -> (&str, Option<&str>) {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.contains(']') => (host, Some(port)),
        _ => (text, None),
    }
}

pub(super) fn parse_port(text: &str) -> Result<u16, HostError> {
    match text.parse() {
        Ok(port @ 1..) if !text.starts_with('+') => Ok(port),
        _ => Err(HostError::new(text, "a port is a number from 1 to 65535")),
    }
}
