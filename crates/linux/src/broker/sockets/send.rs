//! `sendto`, `sendmsg` and `sendmmsg`, which can give each datagram an address of its own.
//!
//! A filter cannot tell one kind of socket from another, and a second thread could swap them, so the broker mostly
//! sends on all.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType};

use super::{Destination, Socket, Sockets, read_address};
use crate::broker::caller::{Answer, Caller, Reply, int};
use crate::broker::sys::{socket, thread};

/// A stream takes the rest in a further call, and no datagram is as large.
const MOST_BYTES: usize = 8 << 20;
const MOST_PIECES: usize = 1024;
const MOST_CONTROL: usize = 128 << 10;
/// The sizes of `struct cmsghdr`, `struct msghdr` and `struct mmsghdr`.
const CONTROL_HEADER: usize = 16;
const HEADER: u64 = 56;
const COUNTED_HEADER: u64 = 64;

#[derive(Debug, Default)]
struct Message {
    /// `None` for a datagram that nobody would get.
    to: Option<Destination>,
    data: Vec<u8>,
    control: Vec<u8>,
    /// What `control` passes on.
    descriptors: Vec<OwnedFd>,
    sent: usize,
}

fn size(word: u64) -> usize {
    usize::try_from(word).unwrap_or(usize::MAX)
}

impl Sockets {
    pub fn send_to(&mut self, caller: &Caller) -> Answer {
        let [_, data, length, flags, address, address_length] = caller.arguments;
        let socket = self.socket_of(caller)?.ok_or(Errno::BADF)?;
        let to = self.destination(caller, &socket, address, address_length)?;
        let message = Message { to, data: caller.bytes(data, size(length).min(MOST_BYTES))?, ..Message::default() };
        deliver(caller, socket, message, int(flags), |_, sent| Ok(sent))
    }

    pub fn send_message(&mut self, caller: &Caller) -> Answer {
        // Asked first: a thread could swap the socket and then end.
        let is_alone = caller.is_alone();
        let socket = self.socket_of(caller)?.ok_or(Errno::BADF)?;
        if is_alone && socket.family == AddressFamily::UNIX && socket.kind != SocketType::DGRAM {
            // It can only send to its peer, which then learns the true sender. Chromium finds its children that way.
            return Ok(Reply::Continue);
        }
        let message = self.read_message(caller, &socket, caller.arguments[1])?;
        deliver(caller, socket, message, int(caller.arguments[2]), |_, sent| Ok(sent))
    }

    /// Sends those that go at once, and waits only for the first. The caller learns how many went.
    pub fn send_messages(&mut self, caller: &Caller) -> Answer {
        let [_, headers, count, flags, ..] = caller.arguments;
        let mut done = 0;
        for index in 0..u64::from(int(count).cast_unsigned()).min(MOST_PIECES as u64) {
            let header = headers.wrapping_add(index * COUNTED_HEADER);
            let note = move |caller: &Caller, sent: i64| {
                caller.write(header.wrapping_add(HEADER), &sent.to_le_bytes()[..4]).map(|()| 1)
            };
            let flags = if index == 0 { int(flags) } else { int(flags) | libc::MSG_DONTWAIT };
            let socket = self.socket_of(caller)?.ok_or(Errno::BADF)?;
            let is_stream = socket.kind == SocketType::STREAM;
            match self
                .read_message(caller, &socket, header)
                .and_then(|message| deliver(caller, socket, message, flags, note))
            {
                // After a part of one message, the next must not follow.
                Ok(Reply::Value(_)) if !is_stream => done += 1,
                answer if index == 0 => return answer,
                _ => break,
            }
        }
        Ok(Reply::Value(done))
    }

    fn destination(
        &mut self,
        caller: &Caller,
        socket: &Socket,
        address: u64,
        length: u64,
    ) -> Result<Option<Destination>> {
        // Other kinds of socket send to their peer, whatever the address.
        if address == 0 || int(length) == 0 || matches!(socket.kind, SocketType::STREAM | SocketType::SEQPACKET) {
            return Ok(Some(Destination::default()));
        }
        match self.judge(caller, socket, read_address(caller, address, length)?) {
            Err(Errno::CONNREFUSED) if socket.is_inet() => Ok(None),
            judged => judged.map(Some),
        }
    }

    fn read_message(&mut self, caller: &Caller, socket: &Socket, header: u64) -> Result<Message> {
        let [address, address_length, pieces, count, control, control_length] = caller.words(header)?;
        if size(count) > MOST_PIECES || size(control_length) > MOST_CONTROL {
            return Err(Errno::MSGSIZE);
        }
        let mut message =
            Message { to: self.destination(caller, socket, address, address_length)?, ..Message::default() };
        for index in 0..count {
            let [start, length] = caller.words(pieces.wrapping_add(index * 16))?;
            message.data.extend(caller.bytes(start, size(length).min(MOST_BYTES - message.data.len()))?);
        }
        let mut rest = &caller.bytes(control, size(control_length))?[..];
        while let Some((length, tag)) =
            rest.split_first_chunk().and_then(|(length, tag)| Some((length, tag.first_chunk::<8>()?)))
        {
            let length = size(u64::from_ne_bytes(*length));
            let mut item = rest.get(..length).filter(|_| length >= CONTROL_HEADER).ok_or(Errno::INVAL)?.to_vec();
            rest = rest.get(length.next_multiple_of(8)..).unwrap_or_default();
            let [level, kind] = [0, 1].map(|half| i32::from_ne_bytes(tag.as_chunks().0[half]));
            match (level, kind) {
                (libc::SOL_SOCKET, libc::SCM_RIGHTS) => {
                    for number in item[CONTROL_HEADER..].as_chunks_mut().0 {
                        let passed = caller.take(i32::from_ne_bytes(*number))?;
                        *number = passed.as_raw_fd().to_ne_bytes();
                        message.descriptors.push(passed);
                    }
                }
                // The kernel takes only the sender's own process ID, and adds the broker's if the receiver asks.
                (libc::SOL_SOCKET, libc::SCM_CREDENTIALS) => continue,
                (libc::SOL_IP, libc::IP_TTL | libc::IP_TOS)
                | (libc::SOL_IPV6, libc::IPV6_HOPLIMIT | libc::IPV6_TCLASS) => {}
                // Others can choose another device or route.
                (libc::SOL_IP | libc::SOL_IPV6, _) if self.confines_network() => continue,
                _ => {}
            }
            item.resize(length.next_multiple_of(8), 0);
            message.control.extend(item);
        }
        Ok(message)
    }
}

impl Message {
    /// Sends what is left, and returns how much has gone in all.
    fn send(&mut self, socket: &Socket, flags: i32) -> Result<usize> {
        let Some(to) = &self.to else { return Ok(self.data.len()) };
        let control = if self.sent == 0 { &self.control[..] } else { &[] };
        // Our copy of the data is gone when the call returns.
        let flags = (flags | libc::MSG_NOSIGNAL) & !libc::MSG_ZEROCOPY;
        match socket::send(socket.descriptor.as_fd(), [&to.address, &self.data[self.sent..], control], flags, [0; 2]) {
            Ok(count) => self.sent += count,
            Err(errno) if self.sent == 0 => return Err(errno),
            Err(_) => {}
        }
        Ok(self.sent)
    }
}

/// `result` turns the number of bytes sent into the call's result.
fn deliver(
    caller: &Caller,
    socket: Socket,
    mut message: Message,
    flags: i32,
    result: impl Fn(&Caller, i64) -> Result<i64> + Send + 'static,
) -> Answer {
    // Its address has not been judged. Programs fall back to `connect`.
    if flags & libc::MSG_FASTOPEN != 0 && socket.is_inet() {
        return Err(Errno::OPNOTSUPP);
    }
    let first_try = message.send(&socket, flags | libc::MSG_DONTWAIT);
    let is_unfinished = first_try.map_or_else(|errno| errno == Errno::AGAIN, |sent| sent < message.data.len());
    let (caller, raises_signal) =
        (caller.clone(), socket.kind == SocketType::STREAM && flags & libc::MSG_NOSIGNAL == 0);
    let finish = move |sent: Result<usize>| {
        if sent == Err(Errno::PIPE) && raises_signal {
            thread::signal(caller.status()?.process, caller.thread, libc::SIGPIPE)?;
        }
        result(&caller, i64::try_from(sent?).map_err(|_| Errno::INVAL)?).map(Reply::Value)
    };
    if is_unfinished && flags & libc::MSG_DONTWAIT == 0 && socket.blocks() && socket.family != AddressFamily::NETLINK {
        return Ok(Reply::Later(Box::new(move || finish(message.send(&socket, flags)))));
    }
    finish(first_try)
}
