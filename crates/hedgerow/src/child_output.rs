use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::allowance::Allowance;
use crate::backend::Running;

/// The reading end of a command's output. It ends when the command does, even if a server that the command left in the
/// background still holds the pipe. What that prints later is discarded. It also ends at the output limit.
pub struct ChildOutput {
    pipe: File,
    running: Arc<dyn Running>,
    allowance: Allowance,
    /// Once the command has ended, how much of what it printed is unread.
    unread: Option<u64>,
    /// Takes what comes after the end.
    later: Option<Box<dyn Write + Send + Sync>>,
}

impl ChildOutput {
    pub(crate) fn new(pipe: File, running: Arc<dyn Running>, allowance: Allowance) -> Self {
        Self { pipe, running, allowance, unread: None, later: Some(Box::new(io::sink())) }
    }

    /// Keeps what is printed after the command's end, once this has been read to that point.
    pub fn send_later_output_to(&mut self, sink: impl Write + Send + Sync + 'static) {
        self.later = Some(Box::new(sink));
    }

    /// Waits for output or for the command's end. In the second case, returns how much the pipe holds.
    #[cfg(unix)]
    fn wait(&self) -> io::Result<Option<u64>> {
        use rustix::event::{PollFd, PollFlags, poll};
        let Some(notice) = self.running.end_notice() else { return Ok(None) };
        let mut sources = [PollFd::new(&notice, PollFlags::IN), PollFd::new(&self.pipe, PollFlags::IN)];
        poll(&mut sources, None)?;
        Ok((!sources[0].revents().is_empty()).then(|| rustix::io::ioctl_fionread(&self.pipe)).transpose()?)
    }

    #[cfg(windows)]
    fn wait(&self) -> io::Result<Option<u64>> {
        self.running.await_output(&self.pipe)
    }

    /// A server would stop at a full pipe, and die at a closed one.
    fn drain(&mut self) -> io::Result<()> {
        if let Some(mut sink) = self.later.take().filter(|_| self.running.has_processes()) {
            let mut pipe = self.pipe.try_clone()?;
            std::thread::Builder::new().spawn(move || io::copy(&mut pipe, &mut sink))?;
        }
        Ok(())
    }
}

impl Read for ChildOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_none() {
            self.unread = self.wait()?;
        }
        match self.unread {
            None => Ok(self.allowance.admit(self.pipe.read(buffer)?)),
            Some(0) => self.drain().map(|()| 0),
            Some(unread) => {
                let count = (&self.pipe).take(unread).read(buffer)?;
                self.unread = Some(unread - count as u64);
                Ok(self.allowance.admit(count))
            }
        }
    }
}

/// The bare pipe, which ends when the last process closes it, and does not count towards the output limit.
impl From<ChildOutput> for File {
    fn from(output: ChildOutput) -> Self {
        output.pipe
    }
}

impl fmt::Debug for ChildOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ChildOutput").field(&self.pipe).finish()
    }
}
