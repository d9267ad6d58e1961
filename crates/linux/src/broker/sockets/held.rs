//! Sockets where `pidfd_getfd` is forbidden, as in Docker: the broker makes each one, and keeps a duplicate for as
//! long as it could still be given an address.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;

use rustix::fs::fstat;
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};

use crate::broker::caller::Caller;
use crate::broker::resolve::kind_of;
use crate::broker::tree;

#[derive(Debug, Default)]
pub struct Held {
    by_inode: HashMap<u64, OwnedFd>,
    bound: HashSet<u64>,
    sweep_at: usize,
}

impl Held {
    pub fn keep(&mut self, socket: &OwnedFd) -> Result<()> {
        if self.by_inode.len() >= self.sweep_at.max(128) {
            self.sweep();
        }
        self.by_inode.insert(fstat(socket)?.st_ino, fcntl_dupfd_cloexec(socket, 0)?);
        Ok(())
    }

    pub fn find(&self, caller: &Caller, descriptor: i32) -> Result<Option<OwnedFd>> {
        let status = fstat(caller.handle(descriptor)?)?;
        if !kind_of(&status).is_socket() {
            return Err(Errno::NOTSOCK);
        }
        self.by_inode.get(&status.st_ino).map(|socket| fcntl_dupfd_cloexec(socket, 0)).transpose()
    }

    pub fn note_bound(&mut self, inode: u64) {
        self.bound.insert(inode);
    }

    pub fn let_go(&mut self, inode: u64) {
        self.by_inode.remove(&inode);
        self.bound.remove(&inode);
    }

    /// Programs find a free port by binding a socket and closing it. Our duplicate must not keep that port taken.
    pub fn free_ports(&mut self) {
        if !self.bound.is_empty() {
            self.sweep();
        }
    }

    /// Lets go of the sockets that no process has open.
    fn sweep(&mut self) {
        let inodes = |process: i32| {
            tree::numbers_in(&format!("/proc/{process}/fd"))
                .filter_map(move |descriptor| rustix::fs::stat(format!("/proc/{process}/fd/{descriptor}")).ok())
        };
        let open: HashSet<_> = tree::members(tree::own_init()).flat_map(inodes).map(|status| status.st_ino).collect();
        self.by_inode.retain(|inode, _| open.contains(inode));
        self.bound.retain(|inode| open.contains(inode));
        self.sweep_at = 2 * self.by_inode.len();
    }
}
