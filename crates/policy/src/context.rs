//! The `environment_context` XML, which tells a model what its commands may do.

use std::collections::HashSet;
use std::fmt::Display;

use crate::network::Reach;
use crate::{AbsPath, Access, DenyGlob, Enforcement, Node, Origin, Policy, Special, printable};

/// What the XML says besides the policy. What is `None` is left out.
#[derive(Clone, Debug)]
pub struct Surroundings {
    pub cwd: AbsPath,
    /// A name such as `bash`.
    pub shell: Option<String>,
    /// `YYYY-MM-DD`.
    pub current_date: Option<String>,
    /// An IANA name such as `Etc/UTC`.
    pub timezone: Option<String>,
}

/// One thing that the profile named. A policy keeps these for their order and spelling; access comes from its rules.
#[derive(Clone, Debug)]
pub(crate) enum Listed {
    Path(AbsPath),
    /// A special path, and one of the real paths that it stands for.
    Special(Special, AbsPath),
    Glob(DenyGlob),
    PrivateTemp,
}

impl Policy {
    /// The `environment_context` element, without a final line break.
    pub fn context(&self, surroundings: &Surroundings) -> String {
        let Surroundings { cwd, shell, current_date, timezone } = surroundings;
        let mut lines = vec![text_element("cwd", cwd)];
        for (name, text) in [("shell", shell), ("current_date", current_date), ("timezone", timezone)] {
            lines.extend(text.iter().map(|text| text_element(name, text)));
        }
        lines.extend([self.network_element(), self.filesystem_element()]);
        format!("<environment_context>\n  {}\n</environment_context>", lines.join("\n  "))
    }

    fn network_element(&self) -> String {
        let network = &self.network;
        let (enabled, mut content) = match &network.reach {
            Reach::Open => (true, String::new()),
            Reach::Listed(list) if list.allow_lists().all(|hosts| !hosts.is_empty()) => {
                let names = std::iter::once("allowed").chain(std::iter::repeat("narrowed_to"));
                let allowed = names.zip(list.allow_lists()).map(|(name, hosts)| list_element(name, hosts));
                (true, allowed.chain([list_element("denied", list.denied())]).collect())
            }
            Reach::Listed(_) | Reach::Blocked => (false, String::new()),
        };
        content += &list_element("host_ports", &network.host_ports);
        content += &list_element("published_ports", &network.publish);
        content.extend(network.unix_sockets.iter().map(|path| text_element("unix_socket", path)));
        element("network", &format!(r#" enabled="{enabled}""#), &content)
    }

    fn filesystem_element(&self) -> String {
        let (profile, file_system) = match self.enforcement {
            Enforcement::Disabled => ("disabled", "unrestricted"),
            Enforcement::External => ("external", "external"),
            Enforcement::Managed if self.is_unrestricted() => ("managed", "unrestricted"),
            Enforcement::Managed => ("managed", "restricted"),
        };
        let depth = self.globs.scan_depth_hint.map(|depth| format!(r#" glob_scan_max_depth="{depth}""#));
        let attributes = format!(r#" type="{file_system}"{}"#, depth.unwrap_or_default());
        let file_system = element("file_system", &attributes, &self.entry_elements());
        let roots: String = self.workspace_roots.iter().map(|root| text_element("root", root)).collect();
        let profile = element("permission_profile", &format!(r#" type="{profile}""#), &file_system);
        element("filesystem", "", &(element("workspace_roots", "", &roots) + &profile))
    }

    /// The profile's entries in their own order, then the baseline.
    fn entry_elements(&self) -> String {
        let mut entries = Vec::new();
        let mut shown_by_name = HashSet::new();
        for listed in &self.listing {
            entries.extend(match listed {
                Listed::Path(path) => self.rules.at(path).map(|rule| (rule.access, text_element("path", &rule.path))),
                Listed::Special(special, path) => self.rules.at(path).and_then(|rule| {
                    // These two can stand for many folders, so one that another entry changes is shown by its path.
                    let is_changed = match special {
                        Special::Minimal => rule.access != Access::Read,
                        Special::Root => rule.access != self.rules.access(&self.workspace_roots[0].root()),
                        _ => false,
                    };
                    (!is_changed && rule.origin != Origin::PrivateTemp).then(|| {
                        shown_by_name.insert(&rule.path);
                        (rule.access, text_element("special", special.name()))
                    })
                }),
                Listed::Glob(glob) => Some((Access::Deny, text_element("glob", glob.full_pattern()))),
                Listed::PrivateTemp => {
                    self.temp.as_ref().map(|_| (Access::Write, text_element("special", Special::Tmpdir.name())))
                }
            });
        }
        // The rest differ from one back end to the next, or hide nothing that exists.
        let others = self.rules().filter(|rule| match rule.origin {
            Origin::PrivateTemp | Origin::PrivateCache | Origin::HostTemp | Origin::Link => false,
            Origin::PrivateGit => rule.access == Access::Write,
            Origin::Secret => rule.node != Node::Missing,
            _ => !shown_by_name.contains(&rule.path),
        });
        entries.extend(others.map(|rule| (rule.access, text_element("path", &rule.path))));

        let mut seen = HashSet::new();
        let entry_element = |(access, content): &(Access, String)| {
            let is_final = if *access == Access::Deny { r#" escalatable="false""# } else { "" };
            element("entry", &format!(r#" access="{access}"{is_final}"#), content)
        };
        entries.iter().filter(|entry| seen.insert(*entry)).map(entry_element).collect()
    }
}

fn element(name: &str, attributes: &str, content: &str) -> String {
    if content.is_empty() {
        format!("<{name}{attributes} />")
    } else {
        format!("<{name}{attributes}>{content}</{name}>")
    }
}

/// Nothing for an empty list.
fn list_element(name: &str, items: &[impl Display]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    if items.is_empty() { String::new() } else { text_element(name, items.join(",")) }
}

/// Control characters are spelt out, since XML forbids most of them and an element must stay on its line.
fn text_element(name: &str, text: impl Display) -> String {
    let mut escaped = String::new();
    for character in printable(text.to_string()).chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&apos;",
            '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => escaped.extend(character.escape_unicode()),
            _ => escaped.push(character),
        }
    }
    element(name, "", &escaped)
}
