//! Grants as flags, which is how a denial offers them and how a person reads them.

use hedgerow::Grant;
use hedgerow::policy::{Access, Entry, EntryPath, NetworkRules};
use hedgerow::{Scope, Session};

/// Files and the whole network, and also single hosts and ports.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    grant: Grant,
    network: NetworkRules,
}

impl From<Grant> for Wish {
    fn from(grant: Grant) -> Self {
        Self { grant, network: NetworkRules::default() }
    }
}

impl Wish {
    /// Takes only the flags that a session can add.
    pub fn from_flags(flags: &[String]) -> Result<Self, String> {
        let (mut wish, mut words) = (Self::default(), flags.iter().map(String::as_str));
        while let Some(word) = words.next() {
            let (flag, joined) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                let value = joined.or_else(|| words.next()).filter(|value| !value.is_empty());
                value.ok_or_else(|| format!("{flag} needs a value"))
            };
            let path = |text: &str, access| Entry::new(EntryPath::Path(text.into()), access);
            match flag {
                "--network" if joined.is_none() => wish.grant.network = true,
                "--read" => wish.grant.entries.push(path(value()?, Access::Read)),
                "--write" => wish.grant.entries.push(path(value()?, Access::Write)),
                "--deny" => wish.grant.entries.push(match value()? {
                    text if EntryPath::looks_like_glob(text) => Entry::new(EntryPath::Glob(text.into()), Access::Deny),
                    text => path(text, Access::Deny),
                }),
                "--allow-host" => wish.network.allow.get_or_insert_default().push(parse(flag, value()?)?),
                "--host-port" => wish.network.host_ports.push(parse::<std::num::NonZeroU16>(flag, value()?)?.get()),
                _ => {
                    let known = "--read, --write, --deny, --network, --allow-host and --host-port";
                    return Err(format!("{word:?} cannot be added to an open session; a grant takes {known}"));
                }
            }
        }
        Ok(wish)
    }

    /// The same wish with real paths, as a person should see it.
    pub fn resolved(&self, session: &Session) -> hedgerow::Result<Self> {
        Ok(Self { grant: session.resolve(&self.grant)?, network: self.network.clone() })
    }

    /// Records what this asks for and `granted` gives, and returns that.
    pub fn approve(&self, granted: &Self, session: &mut Session, scope: Scope) -> hedgerow::Result<Self> {
        let grant = session.approve(&self.grant, &granted.grant, scope)?.unwrap_or_default();
        Ok(Self { grant, network: session.approve_hosts(&self.network, &granted.network, scope) })
    }

    /// Each permission on its own, as flags.
    pub fn items(&self) -> Vec<Vec<String>> {
        let item = |flag: &str, value: &dyn ToString| vec![flag.to_owned(), value.to_string()];
        let files = self.grant.entries.iter().filter_map(|entry| {
            let (EntryPath::Path(text) | EntryPath::Glob(text)) = &entry.path else { return None };
            Some(match entry.access {
                Access::Read => item("--read", text),
                Access::Write => item("--write", text),
                Access::Deny => item("--deny", text),
            })
        });
        let hosts = self.network.allow.iter().flatten().map(|host| item("--allow-host", host));
        let ports = self.network.host_ports.iter().map(|port| item("--host-port", port));
        let mut seen = std::collections::HashSet::new();
        let all = files.chain(self.grant.network.then(|| vec!["--network".to_owned()])).chain(hosts).chain(ports);
        all.filter(|item| seen.insert(item.clone())).collect()
    }
}

fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(flag: &str, text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("{flag}: {error}"))
}
