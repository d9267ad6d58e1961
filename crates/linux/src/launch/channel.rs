use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, send, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) const MOST_DESCRIPTORS: usize = 16;
/// The bytes before each message, which say how long it is.
const LENGTH: usize = size_of::<u32>();
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS));

/// Messages between our own processes, apart from the command's output. Nothing is read ahead, so it can be polled.
///
/// A message does not say what type it has, so both ends must name the same one.
#[derive(Debug)]
pub(crate) struct Channel(UnixStream);

impl Channel {
    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(near, far)| (Self(near), Self(far)))
    }

    /// The bytes that carry `message`.
    pub fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
        let mut frame = postcard::to_extend(message, vec![0; LENGTH]).map_err(io::Error::other)?;
        let length = u32::try_from(frame.len() - LENGTH).map_err(io::Error::other)?;
        frame[..LENGTH].copy_from_slice(&length.to_ne_bytes());
        Ok(frame)
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.send_with(message, &[])
    }

    pub fn send_with(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.send_frame(&Self::frame(message)?, descriptors)
    }

    pub fn send_frame(&self, frame: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors for one message"));
        }
        // An embedding program may not be ignoring SIGPIPE.
        let with_descriptors = || sendmsg(&self.0, &[IoSlice::new(frame)], &mut control, SendFlags::NOSIGNAL);
        // The broker's filter traps `sendmsg`, and the command's process may have to report before that is served.
        let mut sent = if descriptors.is_empty() { 0 } else { retry_on_intr(with_descriptors)? };
        while sent < frame.len() {
            sent += retry_on_intr(|| send(&self.0, &frame[sent..], SendFlags::NOSIGNAL))?;
        }
        Ok(())
    }

    /// The next message, or `None` once the other end has closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        Ok(self.receive_with()?.map(|(message, _)| message))
    }

    /// The next message, where there must be one.
    pub fn expect<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.receive_with()?.ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    pub fn receive_with<T: DeserializeOwned>(&self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        let mut length = [0; LENGTH];
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            recvmsg(&self.0, &mut [IoSliceMut::new(&mut length)], &mut control, RecvFlags::CMSG_CLOEXEC)
        });
        let count = match received.map(|received| received.bytes) {
            // A peer that closes with unread messages resets the connection.
            Ok(0) | Err(rustix::io::Errno::CONNRESET) => return Ok(None),
            other => other?,
        };
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                descriptors.extend(received);
            }
        }
        (&self.0).read_exact(&mut length[count..])?;
        let mut body = vec![0; u32::from_ne_bytes(length) as usize];
        (&self.0).read_exact(&mut body)?;
        Ok(Some((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors)))
    }

    /// What has happened at the other end by now.
    pub fn events(&self) -> PollFlags {
        let mut sources = [PollFd::new(self, PollFlags::IN)];
        let _ = poll(&mut sources, Some(&Timespec::default()));
        sources[0].revents()
    }

    /// Tells the other end that nothing more will come, which ends its run.
    pub fn hang_up(&self) {
        let _ = self.0.shutdown(std::net::Shutdown::Write);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl From<Channel> for OwnedFd {
    fn from(channel: Channel) -> Self {
        channel.0.into()
    }
}

/// Waits until a source has an event, or `patience` runs out, and says which have one.
pub(crate) fn wait_for_any<const COUNT: usize>(
    sources: [Option<(BorrowedFd<'_>, PollFlags)>; COUNT],
    patience: Option<&Timespec>,
) -> rustix::io::Result<[bool; COUNT]> {
    let mut polled: Vec<_> = sources.iter().flatten().map(|(source, events)| PollFd::new(source, *events)).collect();
    retry_on_intr(|| poll(&mut polled, patience))?;
    let mut events = polled.iter().map(|source| !source.revents().is_empty());
    Ok(sources.map(|source| source.is_some() && events.next() == Some(true)))
}
