use std::fmt::{self, Display, Formatter};

use hedgerow_policy::network::Reach;
use hedgerow_policy::printable;

use super::{Crowd, Explanation, Plan};

/// Paths longer than this push their origin to the right, so that one of them does not widen every line.
const PATH_COLUMN_LIMIT: usize = 60;

impl Display for Explanation {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let has = self.host_backend.map_or("none".to_owned(), |backend| backend.to_string());
        field(out, "Sandbox needed", if self.should_sandbox { "yes" } else { "no, so nothing below is enforced" })?;
        field(out, "Back end", format_args!("{} (this OS has: {has})", self.backend))?;
        self.refusal.iter().try_for_each(|refusal| field(out, "Will not start", refusal))?;
        list(out, "Guarantees", &self.guarantees)?;
        list(out, "Missing", &self.missing_guarantees)?;
        list(out, "Workspace", &self.workspace_roots)?;
        field(out, "Starts in", &self.cwd)?;
        if self.has_untrusted_config {
            field(out, "Config", "the workspace's file only narrows, until `hedgerow trust`")?;
        }
        self.write_network(out)?;
        self.write_rules(out)?;
        self.plan.iter().try_for_each(|plan| write!(out, "\nPlan:\n{plan}"))?;
        self.write_command_line(out)
    }
}

impl Explanation {
    fn write_network(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match &self.network.reach {
            Reach::Blocked => field(out, "Network", "blocked")?,
            Reach::Open => field(out, "Network", "open")?,
            Reach::Listed(hosts) => {
                field(out, "Network", "listed hosts only")?;
                let names = std::iter::once("Allowed hosts").chain(std::iter::repeat("Narrowed to"));
                names.zip(hosts.allow_lists()).try_for_each(|(name, hosts)| list(out, name, hosts))?;
                list(out, "Denied hosts", hosts.denied())?;
            }
        }
        list(out, "Host ports", &self.network.host_ports)?;
        list(out, "Published ports", &self.network.publish)?;
        list(out, "Unix sockets", self.network.unix_sockets.iter().map(printable))
    }

    fn write_rules(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.rules.is_empty() {
            return field(out, "Files", "no rules");
        }
        writeln!(out, "\nFiles (the deepest rule decides, a glob beats them all, and no rule means deny):")?;
        let among = |crowd| Vec::from_iter(self.rules.iter().filter(|rule| rule.crowd == crowd));
        let [shown, idle, drives] = [None, Some(Crowd::MissingSecrets), Some(Crowd::OtherDrives)].map(among);
        let width = shown.iter().map(|rule| rule.path.chars().count()).max().unwrap_or(0).min(PATH_COLUMN_LIMIT);
        shown
            .iter()
            .try_for_each(|rule| writeln!(out, "  {:<5}  {:<width$}  {}", rule.access, rule.path, rule.origin))?;
        if let Some(first) = drives.first() {
            writeln!(out, "  {:<5}  {} more drives", first.access, drives.len())?;
        }
        if !idle.is_empty() {
            writeln!(out, "  deny   {} more credential stores, which do not exist here", idle.len())?;
        }
        Ok(())
    }

    fn write_command_line(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut words: Vec<_> = self.argv.iter().map(|word| quoted(word)).collect();
        if let (Some(Plan::Seatbelt(plan)), false) = (&self.plan, words.is_empty()) {
            // Both are shown above.
            words.splice(2..3 + plan.parameters.len(), ["POLICY -DNAME=VALUE...".to_owned()]);
        }
        if words.is_empty() { Ok(()) } else { writeln!(out, "\nCommand line:\n  {}", words.join(" ")) }
    }
}

impl Display for Plan {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Linux(plan) => plan.fmt(out),
            Self::Seatbelt(plan) => plan.fmt(out),
            Self::Windows(plan) => plan.fmt(out),
        }
    }
}

fn field(out: &mut Formatter<'_>, name: &str, value: impl Display) -> fmt::Result {
    writeln!(out, "{:<17}{value}", format!("{name}:"))
}

/// Nothing for an empty list.
fn list(out: &mut Formatter<'_>, name: &str, items: impl IntoIterator<Item = impl Display>) -> fmt::Result {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { Ok(()) } else { field(out, name, items.join(", ")) }
}

fn quoted(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|character| character.is_alphanumeric() || "-_./=:".contains(character));
    if is_plain { word.to_owned() } else { format!("'{}'", printable(word).replace('\'', r"'\''")) }
}
