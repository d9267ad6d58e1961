//! Failures, each with its step, its cause and where one is known its remedy.

use std::{fmt, io};

use hedgerow_policy::printable;
use serde::{Deserialize, Serialize};

/// The remedy for anything that setup creates and finds broken.
pub(crate) const RUN_SETUP: &str = "run `hedgerow setup`, which creates or repairs the sandbox accounts and rules";

/// Why the Windows sandbox could not do something. It crosses process borders as JSON.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    /// What was being done, as it reads after "cannot".
    pub step: String,
    /// Why it failed.
    pub cause: String,
    /// The Windows error code, if Windows reported one.
    pub code: Option<i32>,
    /// What the user can do about it.
    pub remedy: Option<String>,
}

/// The result of a step.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// How the step of starting the command itself begins.
    pub(crate) const STARTING: &str = "run ";

    /// The exit code of `timeout(1)` for this failure: 127 if the command was not found, 126 if it could not be
    /// started, and otherwise 125.
    pub fn exit_code(&self) -> u8 {
        match (self.step.starts_with(Self::STARTING), self.code) {
            (true, Some(2 | 3)) => 127,
            (true, _) => 126,
            (false, _) => 125,
        }
    }

    /// The cause, the code and the remedy.
    pub fn explanation(&self) -> String {
        let code = self.code.filter(|code| explain(*code).is_some()).map(|code| format!(" (Windows error {code})"));
        let remedy = self.remedy.as_ref().map(|remedy| format!("\n  remedy: {}", printable(remedy)));
        printable(&self.cause) + &code.unwrap_or_default() + &remedy.unwrap_or_default()
    }

    pub(crate) fn new(step: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { step: step.to_string(), cause: cause.to_string(), code: None, remedy: None }
    }

    pub(crate) fn remedy(self, remedy: impl fmt::Display) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }

    fn from_io(step: impl fmt::Display, error: &io::Error) -> Self {
        let code = error.raw_os_error();
        match code.and_then(explain) {
            Some((cause, remedy)) => Self { code, ..Self::new(step, cause).remedy(remedy) },
            None => Self { code, ..Self::new(step, error) },
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", printable(&self.step), self.explanation())
    }
}

impl std::error::Error for Error {}

/// Names the step that an operating system error belongs to.
pub(crate) trait Step<T> {
    fn step(self, step: impl fmt::Display) -> Result<T>;
}

impl<T> Step<T> for io::Result<T> {
    fn step(self, step: impl fmt::Display) -> Result<T> {
        self.map_err(|error| Error::from_io(step, &error))
    }
}

/// The cause and the remedy of the codes that are known to stop sandboxes.
fn explain(code: i32) -> Option<(&'static str, &'static str)> {
    Some(match code {
        5 => (
            "access is denied",
            "for a folder, take ownership of it (`takeown /r /f FOLDER`) or leave it out of the profile; \
             for a program, check that the sandbox may read it (`--read`) and that antivirus is not blocking it",
        ),
        225 | 226 | 1260 | 4551 => (
            "antivirus or an application control policy blocked the program",
            "allow it, and hedgerow-runner.exe under Program Files, in that product or policy",
        ),
        267 => (
            "the folder does not exist for the sandbox account; drive letters and shares belong to one logon",
            "work in a folder on a local drive",
        ),
        740 => {
            ("the program demands administrator rights, which nothing in the sandbox has", "run it outside the sandbox")
        }
        1058 => {
            ("the Secondary Logon service is disabled", "as an administrator, run `sc config seclogon start= demand`")
        }
        1168 | 1326 | 1330 | 1331 | 1907 => {
            ("the sandbox account's password, state or profile is not as setup left it", RUN_SETUP)
        }
        1223 => {
            ("the request for administrator rights was declined", "approve it, or use `--windows-level unelevated`")
        }
        1312 | 1920 => (
            "Store (MSIX) programs cannot start in the sandbox's logon session",
            "install the program from its MSI or ZIP package, and put that first on PATH",
        ),
        1344 => (
            "an access control list or a token is full",
            "run `hedgerow setup --remove` to clear old entries, or deny folders instead of many files",
        ),
        1385 => (
            "the sandbox account lacks the right \"Allow log on locally\" (SeInteractiveLogonRight)",
            "ask an administrator to give that right to the local Hedgerow-* group, and to leave it out of \
             \"Deny log on locally\"",
        ),
        1909 => ("the sandbox account is locked out", RUN_SETUP),
        2245 => (
            "the password policy refused a random password of 68 characters",
            "ask an administrator which password filter is installed",
        ),
        // Their texts are not in the system's own table.
        2100..3000 => ("Windows' account service refused", "`net helpmsg` with that number gives the reason"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(code: i32) -> Error {
        Err::<(), _>(io::Error::from_raw_os_error(code)).step("log on").unwrap_err()
    }

    #[test]
    fn known_codes_get_a_cause_and_a_remedy() {
        for code in [5, 267, 740, 1223, 1312, 1326, 1385, 1907, 1909, 2224] {
            let text = failure(code).to_string();
            assert!(
                text.starts_with("cannot log on: ") && text.contains(&format!("error {code})\n  remedy: ")),
                "{text}"
            );
        }
        assert!(failure(1385).cause.contains("SeInteractiveLogonRight"));
    }

    #[test]
    fn other_codes_keep_their_number() {
        assert_eq!((failure(31).code, failure(31).remedy), (Some(31), None));
    }

    #[test]
    fn a_file_name_cannot_steer_the_terminal() {
        assert!(!Error::new("open \x1b[2J", "no").to_string().contains('\x1b'));
    }
}
