//! Unix sockets. The command may reach those that it or its session has bound, and those that the policy grants.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};

use hedgerow_policy::{Attempt, printable};
use rustix::fs::{AtFlags, Mode, OFlags, StatxFlags, fstat, openat, statx};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use rustix::time::{ClockId, clock_gettime};

use super::ledger::Claim;
use super::{Destination, Socket, Sockets, family_of, tables};
use crate::broker::caller::Caller;
use crate::broker::files::{Files, watch};
use crate::broker::resolve::{Entry, Given, Object, by_handle, identity};
use crate::broker::sys::socket;
use crate::launch::ruleset::{Rights, Ruleset};

#[derive(Debug, Default)]
pub struct Own {
    /// Each socket file, held so that no other file gets its inode number.
    files: HashMap<(u64, u64), OwnedFd>,
    /// The socket that has each abstract name. Every type of socket has its own names.
    names: HashMap<(SocketType, Vec<u8>), u64>,
}

enum Name<'a> {
    Path(&'a [u8]),
    Abstract(&'a [u8]),
}

fn parse(address: &[u8]) -> Result<Name<'_>> {
    let name = address.get(2..).filter(|_| family_of(address) == Some(AddressFamily::UNIX)).ok_or(Errno::INVAL)?;
    Ok(match name {
        [] => Name::Abstract(name),
        [0, name @ ..] => Name::Abstract(name),
        _ => Name::Path(name.split(|&byte| byte == 0).next().unwrap_or(name)),
    })
}

fn address_of(path: &[u8]) -> Vec<u8> {
    [&AddressFamily::UNIX.as_raw().to_ne_bytes()[..], path].concat()
}

impl Sockets {
    pub(super) fn bind_unix(&mut self, files: &Files, caller: &Caller, socket: &Socket, address: &[u8]) -> Result<()> {
        let text = match parse(address)? {
            Name::Path(text) | Name::Abstract(text) if text.contains(&b'\n') => return Err(Errno::INVAL),
            Name::Path(text) => text,
            Name::Abstract(_) => {
                socket::bind(socket.descriptor.as_fd(), address)?;
                // The kernel chooses the name if none was given.
                let bound = SocketAddrUnix::try_from(rustix::net::getsockname(&socket.descriptor)?)?;
                let name = bound.abstract_name().unwrap_or_default().to_vec();
                if self.unix.names.len() % 1024 == 1023 {
                    let closed = self.unix.names.extract_if(|_, inode| !tables::is_unix_socket_open(*inode));
                    closed.for_each(|((kind, name), _)| self.run.ledger.remove(Claim::Name(kind, &name)));
                }
                self.run.ledger.add(Claim::Name(socket.kind, &name));
                self.unix.names.insert((socket.kind, name), socket.inode);
                return Ok(());
            }
        };
        let entry = files.find_new(Given { caller, folder: libc::AT_FDCWD, text })?;
        if entry.status().is_ok() {
            return Err(Errno::ADDRINUSE);
        }
        files.check_entry(&entry)?;
        files.adopt_umask(caller)?;
        let before = clock_gettime(ClockId::RealtimeCoarse);
        self.bind_at(caller, socket, &entry, text)?;
        files.note_made(&entry);

        // A host's socket that was renamed into its place meanwhile is older.
        let file =
            openat(&entry.folder, entry.bare_name(), OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        let facts = statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME)?;
        let born = (facts.stx_btime.tv_sec, i64::from(facts.stx_btime.tv_nsec));
        if facts.stx_mask & StatxFlags::BTIME.bits() == 0 || born >= (before.tv_sec, before.tv_nsec) {
            // A claim must end while its file is still held.
            let removed = self.unix.files.extract_if(|_, file| !fstat(file).is_ok_and(|status| status.st_nlink > 0));
            removed.for_each(|(identity, _held)| self.run.ledger.remove(Claim::File(identity)));
            let identity = identity(&fstat(&file)?);
            self.run.ledger.add(Claim::File(identity));
            self.unix.files.insert(identity, file);
        }
        Ok(())
    }

    /// `bind` takes no handle, and `getsockname` returns the path as it was given. So where it is safe, the broker
    /// uses the caller's own words, and otherwise the last name alone, from inside the folder that it judged.
    fn bind_at(&self, caller: &Caller, socket: &Socket, entry: &Entry, text: &[u8]) -> Result<()> {
        let bind_from = |folder: &OwnedFd, text: &[u8]| {
            rustix::process::fchdir(folder)?;
            socket::bind(socket.descriptor.as_fd(), &address_of(text))
        };
        let (layout, folder) = (&self.run.layout, entry.path.parent().ok_or(Errno::INVAL)?);
        let cannot_move = layout.policy.movable_ancestors(&entry.path).iter().all(|folder| layout.is_pinned(folder));
        if cannot_move && self.run.outer.is_none() && text == entry.path.as_bytes() {
            return bind_from(&entry.folder, text);
        }
        // Wherever the path has come to lead, the mounts decide, or else a Landlock rule for this one folder.
        let start = caller.handle(libc::AT_FDCWD)?;
        let is_same_to_us = !text.starts_with(b"/proc/") && !text.starts_with(b"/dev/fd/");
        let is_whole = layout.floor_and_access(&folder).0 == layout.floor_and_access(&folder).1;
        if is_same_to_us && !self.run.host.has_landlock() {
            return bind_from(&start, text);
        }
        if is_same_to_us && is_whole {
            let confined = || {
                let ruleset = Ruleset::new(self.run.host).map_err(|_| Errno::NOMEM)?;
                ruleset.allow(&entry.folder, Rights::WRITE)?;
                ruleset.enforce().map_err(|_| Errno::ACCESS)?;
                bind_from(&start, text)
            };
            return std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().spawn_scoped(scope, confined).map_err(|_| Errno::NOMEM)?;
                thread.join().unwrap_or(Err(Errno::IO))
            });
        }
        bind_from(&entry.folder, &entry.name)
    }

    pub(super) fn judge_unix(&self, caller: &Caller, socket: &Socket, address: Vec<u8>) -> Result<Destination> {
        match parse(&address)? {
            Name::Path(text) => {
                let given = Given { caller, folder: libc::AT_FDCWD, text };
                self.judge_file(given.object(true).inspect_err(|_| watch::note_unseen_socket(&self.run, given))?)
            }
            Name::Abstract(name) => {
                // A network namespace has abstract names of its own.
                let is_private = !self.run.duties.enforces && !self.run.layout.policy.network.is_open();
                let bound = self.unix.names.get(&(socket.kind, name.to_vec()));
                let is_own = bound.is_some_and(|&inode| is_private || tables::is_unix_socket_open(inode));
                if is_own || (is_private && self.run.ledger.has(Claim::Name(socket.kind, name))) {
                    return Ok(Destination::plain(address));
                }
                if self.run.duties.watches && tables::is_name_taken_on_host(name) {
                    self.run.record(Attempt::ConnectAbstract(printable(name)));
                }
                Err(Errno::CONNREFUSED)
            }
        }
    }

    fn judge_file(&self, file: Object) -> Result<Destination> {
        let address = address_of(by_handle(&file.handle).as_bytes());
        let path = file.path()?.filter(|_| file.kind().is_socket()).ok_or(Errno::CONNREFUSED)?;
        let identity = identity(&file.status);
        let is_ours = self.unix.files.contains_key(&identity) || self.run.ledger.has(Claim::File(identity));
        if is_ours || self.run.layout.policy.network.allows_socket(&path) {
            return Ok(Destination { address, _handle: Some(file.handle) });
        }
        // Servers remove a socket file that refuses connections. This probe sends nothing, and no server sees it.
        let probe = rustix::net::socket(AddressFamily::UNIX, SocketType::DGRAM, None)?;
        if socket::connect(probe.as_fd(), &address) == Err(Errno::CONNREFUSED) {
            return Err(Errno::CONNREFUSED);
        }
        self.run.record(Attempt::ConnectPath(path));
        Err(Errno::ACCESS)
    }
}
