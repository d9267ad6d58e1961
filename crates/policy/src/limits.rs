//! Limits on what one command, with all that it starts, may use.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

/// A limit that is not set does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Memory in use at one time, such as "2G".
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub memory: Option<Size>,
    /// Processes and threads alive at one time.
    pub processes: Option<NonZeroU64>,
    /// Processor time, summed over all processes.
    pub cpu_seconds: Option<NonZeroU64>,
    /// Output that Hedgerow captures, both streams together, such as "10M".
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub output: Option<Size>,
}

impl Limits {
    /// The tighter of each pair.
    #[must_use]
    pub(crate) fn tightest(self, other: Self) -> Self {
        fn least<T: Ord>(left: Option<T>, right: Option<T>) -> Option<T> {
            left.into_iter().chain(right).min()
        }
        Self {
            memory: least(self.memory, other.memory),
            processes: least(self.processes, other.processes),
            cpu_seconds: least(self.cpu_seconds, other.cpu_seconds),
            output: least(self.output, other.output),
        }
    }

    /// The first of the limits that only a back end can enforce, if any is set.
    pub fn for_back_end(&self) -> Option<Limit> {
        let memory = self.memory.map(|_| Limit::Memory);
        memory.or(self.processes.map(|_| Limit::Processes)).or(self.cpu_seconds.map(|_| Limit::Cpu))
    }
}

/// The name of a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Memory,
    Processes,
    Cpu,
    Output,
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A number of bytes, written as `512`, `64K`, `1.5G` or `2GiB`. The units are powers of 1024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "String")]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = || {
            let text = text.trim().to_ascii_uppercase();
            let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
            let unit = &text[number.len()..];
            let unit = unit.strip_suffix("IB").or(unit.strip_suffix('B')).unwrap_or(unit);
            let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit)?;
            let (whole, fraction) = number.trim_end().split_once('.').unwrap_or((number.trim_end(), ""));
            let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << (10 * power))?;
            u64::try_from(scaled / 10_u128.checked_pow(fraction.len().try_into().ok()?)?).ok()
        };
        bytes().filter(|&bytes| bytes > 0).map(Self).ok_or("expected a size above zero, such as 512M or 2G")
    }
}

impl From<Size> for String {
    fn from(size: Size) -> Self {
        size.0.to_string()
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::Size;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [("512", 512), ("64k", 64 << 10), ("1.5G", 3 << 29), ("2 GiB", 2 << 30), ("3MB", 3 << 20)]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "0", "-1", "G", "1X", "1.2.3", "99999999999T"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
