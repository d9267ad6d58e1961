//! What the launcher and the runner say to each other: JSON in frames that carry a version and a length.

use std::io::{self, Read, Write};

use hedgerow_policy::{Guarantees, Limit, Limits};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Canary;
use crate::acl::Sid;
use crate::text::Wide;
use crate::{Error, Level};

/// Raise it with any change to these types. An installed runner may be older than the launcher.
const VERSION: u32 = 3;
const MAX_FRAME: u32 = 16 << 20;

/// The size of a terminal, in cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Its width.
    pub columns: i16,
    /// Its height.
    pub rows: i16,
}

/// Handles that the launcher has put into the runner. The command's data never travels in frames.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Streams {
    /// Standard input, output and error.
    Handles([usize; 3]),
    /// A pseudoconsole.
    Terminal {
        /// The pipes for its keys and its screen.
        pipes: [usize; 2],
        /// Its first size.
        size: Size,
        /// Whether it goes on at the cursor of a screen in use, which it asks for through the pipes. If not, it clears
        /// the screen.
        inherits_cursor: bool,
    },
}

/// One command, and how to confine it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    /// The level.
    pub level: Level,
    /// The plan's restricting SIDs.
    pub restricting: Vec<Sid>,
    /// What must hold before the command starts.
    pub canary: Canary,
    /// The executable.
    pub executable: Wide,
    /// The command line.
    pub command_line: Wide,
    /// The working folder.
    pub folder: Wide,
    /// The environment block. It travels here because command lines end up in logs.
    pub environment: Wide,
    /// The command's desktop.
    pub desktop: String,
    /// The command's input and output.
    pub streams: Streams,
    /// What the command and all that it starts may use.
    pub limits: Limits,
    /// Whether what the command leaves running when it exits by itself stays, until an order ends it.
    pub may_linger: bool,
}

/// From the launcher. When the pipe closes, the runner ends the command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The first message, and the only one of its kind.
    Run(Box<Request>),
    /// The terminal has a new size.
    Resize(Size),
    /// End the command and all that it started.
    Terminate,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// Its exit code.
    pub code: u32,
    /// Whether the launcher ended it because its time was up.
    pub timed_out: bool,
    /// The limit that ended it.
    pub limit_hit: Option<Limit>,
    /// Whether processes that it started remain.
    pub left_running: bool,
}

impl From<u32> for Exit {
    fn from(code: u32) -> Self {
        Self { code, timed_out: false, limit_hit: None, left_running: false }
    }
}

/// From the runner, the helper or setup.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// The command is running. The canary passed, but for these guarantees, which the user agreed to go without.
    Started(Guarantees),
    /// The command has ended. If it has left processes running, this comes again when they have ended too.
    Exited(Exit),
    /// The work was not done.
    Failed(Error),
}

/// Writes one frame.
pub fn send(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).ok().filter(|length| *length <= MAX_FRAME).ok_or_else(too_large)?;
    pipe.write_all(&[&VERSION.to_le_bytes()[..], &length.to_le_bytes(), &body].concat())
}

/// Reads one frame.
pub fn receive<T: DeserializeOwned>(pipe: &mut impl Read) -> io::Result<T> {
    let mut header = [[0; 4]; 2];
    pipe.read_exact(header.as_flattened_mut())?;
    let [version, length] = header.map(u32::from_le_bytes);
    if version != VERSION {
        let cause =
            format!("it speaks version {version}, not {VERSION}; `hedgerow setup` installs the matching runner");
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    if length > MAX_FRAME {
        return Err(too_large());
    }
    let mut body = vec![0; length as usize];
    pipe.read_exact(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

fn too_large() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the message is larger than 16 MiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn framed() -> Vec<u8> {
        let mut bytes = Vec::new();
        send(&mut bytes, &Reply::Exited(7.into())).unwrap();
        bytes
    }

    #[test]
    fn a_frame_may_arrive_in_pieces_but_not_in_part() {
        let bytes = framed();
        for cut in 0..bytes.len() {
            assert_eq!(receive::<Reply>(&mut bytes[..cut].chain(&bytes[cut..])).unwrap(), Reply::Exited(7.into()));
            assert_eq!(receive::<Reply>(&mut &bytes[..cut]).unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
        }
    }

    #[test]
    fn another_version_or_a_huge_length_is_refused_before_the_body() {
        let refusal = |index: usize| {
            let mut bytes = framed();
            bytes[index] = 200;
            receive::<Reply>(&mut &bytes[..8]).unwrap_err().to_string()
        };
        assert!(refusal(0).contains("version 200") && refusal(0).contains("hedgerow setup"));
        assert!(refusal(7).contains("16 MiB"));
    }
}
