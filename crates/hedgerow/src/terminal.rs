//! Running a command on a pseudo-terminal of its own.

use std::fs::File;
use std::io::{self, Read, Write};

pub(crate) use self::os::take_if_unowned;
use crate::allowance::Allowance;
use crate::error::Step;
use crate::{Child, Command, Result, Stdio};

/// The size of a terminal, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// The keyboard and the screen of a command's terminal. A `&Terminal` reads and writes, so threads can share it.
#[derive(Debug)]
pub struct Terminal(os::Pty, Allowance);

impl Command {
    /// Starts the command with a new terminal as all three of its streams, in place of any that were set.
    pub fn spawn_in_terminal(&mut self, size: TerminalSize) -> Result<(Child, Terminal)> {
        let (pty, [input, output, error]) =
            os::Pty::open(self, size).step("open a terminal", "run the command with pipes")?;
        let child = self.stdin(input).stdout(output).stderr(error).spawn();
        // The screen does not end while we hold the command's side.
        self.stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
        #[cfg(windows)]
        let pty = pty.attach(self, child.as_ref().ok());
        let child = child?;
        let terminal = Terminal(pty, child.allowance.clone());
        Ok((child, terminal))
    }
}

impl Terminal {
    /// The command is told by `SIGWINCH`, or on Windows by a console event.
    pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
        self.0.resize(size)
    }
}

impl Read for &Terminal {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.1.admit(self.0.read(buffer)?))
    }
}

impl Write for &Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.keys().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(unix)]
mod os {
    use rustix::fs::{Mode, OFlags};
    use rustix::termios::{Winsize, tcsetwinsize};

    use super::{Command, File, Read, TerminalSize, io};

    #[derive(Debug)]
    pub struct Pty(File);

    impl Pty {
        /// Our side, and the command's three streams.
        pub fn open(_: &mut Command, size: TerminalSize) -> io::Result<(Self, [File; 3])> {
            // Unlike `posix_openpt`, this sets close-on-exec in the same step on every Unix.
            let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
            let ours = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
            rustix::pty::grantpt(&ours)?;
            rustix::pty::unlockpt(&ours)?;
            let theirs = rustix::fs::open(rustix::pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
            let (ours, theirs) = (Self(ours.into()), File::from(theirs));
            ours.resize(size)?;
            Ok((ours, [theirs.try_clone()?, theirs.try_clone()?, theirs]))
        }

        pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
            Ok(tcsetwinsize(&self.0, Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 })?)
        }

        /// Linux reports the end of the screen as an error.
        pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
            let is_hang_up = |error: &_| rustix::io::Errno::from_io_error(error) == Some(rustix::io::Errno::IO);
            (&self.0).read(buffer).or_else(|error| if is_hang_up(&error) { Ok(0) } else { Err(error) })
        }

        pub fn keys(&self) -> &File {
            &self.0
        }
    }

    /// If `input` is a terminal other than ours, `command` will lead a session on it, so that its keys send signals.
    #[allow(unsafe_code)]
    pub fn take_if_unowned(command: &mut std::process::Command, input: &File) -> bool {
        let is_unowned = rustix::termios::isatty(input) && rustix::termios::tcgetsid(input).is_err();
        let take = || {
            rustix::process::setsid()?;
            let _ = rustix::process::ioctl_tiocsctty(rustix::stdio::stdin());
            Ok(())
        };
        if is_unowned {
            // SAFETY: `take` makes two system calls, and neither allocates nor locks.
            unsafe { std::os::unix::process::CommandExt::pre_exec(command, take) };
        }
        is_unowned
    }
}

/// The pseudoconsole is the runner's. We hold the far ends of its two pipes.
#[cfg(windows)]
mod os {
    use std::os::windows::io::OwnedHandle;
    use std::sync::Arc;

    use super::{Child, Command, File, Read, TerminalSize, io};
    use crate::backend::Running;

    #[derive(Debug)]
    pub struct Pty {
        keys: io::PipeWriter,
        screen: io::PipeReader,
        running: Option<Arc<dyn Running>>,
    }

    impl Pty {
        /// Our side, and the launcher's three streams. `command` asks for the terminal until [`Pty::attach`].
        pub fn open(command: &mut Command, size: TerminalSize) -> io::Result<(Self, [File; 3])> {
            if !command.manager.should_sandbox() {
                return Err(io::Error::new(io::ErrorKind::Unsupported, "on Windows, only a sandbox has one"));
            }
            let ((input, keys), (screen, output)) = (io::pipe()?, io::pipe()?);
            let streams: [OwnedHandle; 3] = [input.into(), output.try_clone()?.into(), output.into()];
            command.terminal = Some(size);
            Ok((Self { keys, screen, running: None }, streams.map(File::from)))
        }

        pub fn attach(self, command: &mut Command, child: Option<&Child>) -> Self {
            command.terminal = None;
            Self { running: child.map(|child| child.running.clone()), ..self }
        }

        pub fn resize(&self, size: TerminalSize) -> io::Result<()> {
            self.running.iter().for_each(|running| running.resize(size));
            Ok(())
        }

        pub fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
            (&self.screen).read(buffer)
        }

        pub fn keys(&self) -> &io::PipeWriter {
            &self.keys
        }
    }

    pub fn take_if_unowned(_: &mut std::process::Command, _: &File) -> bool {
        false
    }
}
