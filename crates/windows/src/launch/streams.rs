//! Connects the command to the launcher's standard streams.
//!
//! Files and pipes are handed over as they are. The user's console never is: the command could read it back and
//! type into it. It gets a pseudoconsole, or a pipe for each stream that is a console.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::thread::{self, JoinHandle};

use super::{Size, Streams};
use crate::sys::console::{self, RawMode};
use crate::sys::process::Process;

const CTRL_Z: u8 = 0x1A;

/// Copies between the console and the command.
#[derive(Debug, Default)]
pub(super) struct Relay {
    outputs: Vec<JoinHandle<()>>,
    raw_mode: Option<RawMode>,
    /// Whether none of the streams is a console or a terminal.
    pub is_idle: bool,
}

impl Relay {
    /// Puts the handles for the command into `runner`. With `terminal`, standard input and output are the keys and the
    /// screen of a new terminal of that size.
    pub fn start(runner: &Process, terminal: Option<Size>) -> io::Result<(Self, Streams)> {
        let (input, output, error) = (io::stdin(), io::stdout(), io::stderr());
        let handles = [input.as_handle(), output.as_handle(), error.as_handle()];
        let (mut relay, consoles) = (Self::default(), handles.map(console::is_console));
        if let Some(size) = terminal {
            let pipes = [runner.give(handles[0])?, runner.give(handles[1])?];
            return Ok((relay, Streams::Terminal { pipes, size, inherits_cursor: false }));
        } else if handles.into_iter().all(console::is_interactive) {
            relay.raw_mode = Some(RawMode::enter()?);
            let pipes = [relay_input(runner, true)?, relay.relay_output(runner, io::stdout())?];
            return Ok((relay, Streams::Terminal { pipes, size: console::size()?, inherits_cursor: true }));
        }
        relay.is_idle = consoles == [false; 3];
        let numbers = [
            if consoles[0] { relay_input(runner, false) } else { hand_over(runner, handles[0]) }?,
            if consoles[1] { relay.relay_output(runner, io::stdout()) } else { hand_over(runner, handles[1]) }?,
            if consoles[2] { relay.relay_output(runner, io::stderr()) } else { hand_over(runner, handles[2]) }?,
        ];
        Ok((relay, Streams::Handles(numbers)))
    }

    fn relay_output(&mut self, runner: &Process, console: impl Write + Send + 'static) -> io::Result<usize> {
        let (reader, writer) = io::pipe()?;
        self.outputs.push(thread::spawn(move || copy_text(reader, console)));
        runner.give(writer.as_handle())
    }

    /// The size of the user's console, if the command's terminal stands for it.
    pub fn console_size(&self) -> Option<Size> {
        self.raw_mode.as_ref().and_then(|_| console::size().ok())
    }

    /// Waits until all output has been shown. The runner and the command must have ended.
    pub fn finish(self) {
        self.outputs.into_iter().for_each(|output| drop(output.join()));
        drop(self.raw_mode);
    }
}

/// A launcher that was started without a stream gives the command `NUL` for it.
fn hand_over(runner: &Process, handle: BorrowedHandle<'_>) -> io::Result<usize> {
    if handle.as_raw_handle().is_null() {
        return runner.give(File::options().read(true).write(true).open("NUL")?.as_handle());
    }
    runner.give(handle)
}

fn relay_input(runner: &Process, is_raw: bool) -> io::Result<usize> {
    let (reader, mut writer) = io::pipe()?;
    // It ends with the process: a read from a console cannot be waited out.
    thread::spawn(move || {
        // Rust reads Ctrl-Z as the end of the input, which would close a pseudoconsole. There it is a key like any other.
        while io::copy(&mut io::stdin(), &mut writer).is_ok() && is_raw && writer.write_all(&[CTRL_Z]).is_ok() {}
    });
    runner.give(reader.as_handle())
}

/// A console takes only valid text, and a character may be split between two reads.
fn copy_text(mut from: impl Read, mut to: impl Write) {
    let (mut buffer, mut held) = ([0; 8192], 0);
    while let Ok(count @ 1..) = from.read(&mut buffer[held..]) {
        let filled = held + count;
        let tail = buffer[..filled].utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        held = if str::from_utf8(tail).is_err_and(|error| error.error_len().is_none()) { tail.len() } else { 0 };
        // If the console is gone, keep draining, so that the command does not block.
        let _ = to.write_all(String::from_utf8_lossy(&buffer[..filled - held]).as_bytes()).and_then(|()| to.flush());
        buffer.copy_within(filled - held..filled, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_characters_are_joined_and_stray_bytes_replaced() {
        let mut shown = Vec::new();
        copy_text(b"a\xe2\x82".chain(&b"\xac\xffb"[..]), &mut shown);
        assert_eq!(String::from_utf8(shown).unwrap(), "a€\u{fffd}b");
    }
}
