//! The calls that fail at once, because the broker could not judge them.

use libc::{ENOSYS, EOPNOTSUPP, EPERM, c_long};

use super::steps::{Steps, if_any_bit, if_one_of, if_sharing_descriptors, unless_null};
use crate::broker::duties::{Duties, Duty};
use crate::launch::filter::{I386, choose, fail, finish, if_equal, load, load_argument};
use crate::launch::sys::landlock::HEDGEROW;

/// Requests that change a file through a descriptor that is only open for reading.
#[rustfmt::skip]
const CHANGING_IOCTLS: &[u32] = &[
    // Inode flags, project IDs and generations.
    0x4008_6602, 0x4004_6602, 0x401C_5820, 0x4008_7602, 0x4008_6604,
    // fs-verity, which makes a file read-only for good, and an encryption policy.
    0x4080_6685, 0x800C_6613,
    // Btrfs: making and removing subvolumes and snapshots, and setting their flags.
    0x5000_9401, 0x5000_940E, 0x5000_940F, 0x5000_9417, 0x5000_9418, 0x5000_943F, 0x4008_941A,
    // FAT's attributes.
    0x4004_7211,
];
/// Landlock would refuse the terminal that this opens. After `EPERM`, libraries open it by name, through the broker.
const TIOCGPTPEER: u32 = 0x5441;
/// `FIOSETOWN` and `SIOCSPGRP` keep the ID of the process to signal in memory.
const SIGNALLING_IOCTLS: &[u32] = &[0x8901, 0x8902];
const LOCK_LIMIT: u32 = 10;
const F_SETOWN_EX: u32 = 15;
/// `socketcall`, `socketpair`, `bind`, `connect`, `sendmmsg`, `sendto` and `sendmsg`.
const I386_SOCKET_CALLS: &[u32] = &[102, 360, 361, 362, 345, 369, 370];
const I386_CLONE: u32 = 120;
const CLONE3: u32 = 435;

pub fn native(duties: Duties) -> Vec<(c_long, Steps)> {
    let always = |number, errno| (number, vec![fail(errno)]);
    let set_dumpable = [libc::PR_SET_DUMPABLE.cast_unsigned()];
    let mut refusals = vec![
        // The broker cannot read the memory of a process that hides it. The call seems to succeed, as ssh-agent needs.
        (libc::SYS_prctl, if_one_of(0, &set_dumpable, fail(0))),
        // The limit on file locks marks the processes of an inner run.
        (libc::SYS_setrlimit, if_one_of(0, &[LOCK_LIMIT], fail(EPERM))),
        (libc::SYS_prlimit64, [vec![load_argument(1)], if_equal(LOCK_LIMIT, unless_null(2, fail(EPERM)))].concat()),
    ];
    if duties.has(Duty::Datagrams) {
        // Its flags are in memory. Programs fall back to `clone`, as they do in containers.
        refusals.push(always(CLONE3.into(), ENOSYS));
    }
    if duties.has(Duty::Signals) {
        // The descriptor could be swapped after the broker had looked at it. Programs fall back to `kill`.
        refusals.push(always(libc::SYS_pidfd_send_signal, ENOSYS));
        refusals.push((libc::SYS_fcntl, if_one_of(1, &[F_SETOWN_EX], fail(EPERM))));
        refusals.push((libc::SYS_ioctl, if_one_of(1, SIGNALLING_IOCTLS, fail(EPERM))));
    }
    if duties.enforces {
        let allow = finish(libc::SECCOMP_RET_ALLOW);
        let fast_open = |number, flags| (number, if_any_bit(flags, libc::MSG_FASTOPEN, fail(EOPNOTSUPP)));
        refusals.extend([
            (libc::SYS_ioctl, if_one_of(1, CHANGING_IOCTLS, fail(EOPNOTSUPP))),
            (libc::SYS_ioctl, if_one_of(1, &[TIOCGPTPEER], fail(EPERM))),
            // Programs fall back to older calls: openat2, setxattrat, removexattrat and file_setattr.
            always(libc::SYS_openat2, ENOSYS),
            always(463, ENOSYS),
            always(466, ENOSYS),
            always(469, ENOSYS),
            // What the broker does for a program would pass by that program's own rules, so it must not rely on any.
            (libc::SYS_landlock_create_ruleset, choose(3, &[HEDGEROW], allow, fail(EOPNOTSUPP))),
            // Nothing could be mounted there. An inner run learns at once that it needs this tier.
            (libc::SYS_clone, if_any_bit(0, libc::CLONE_NEWNS, fail(EPERM))),
            // TCP Fast Open connects without `connect`.
            fast_open(libc::SYS_sendto, 3),
            fast_open(libc::SYS_sendmsg, 2),
            fast_open(libc::SYS_sendmmsg, 3),
        ]);
    }
    refusals
}

/// The broker reads only native calls. Expects the architecture to be loaded.
pub fn foreign(duties: Duties) -> Steps {
    let kill = finish(libc::SECCOMP_RET_KILL_PROCESS);
    if duties.enforces {
        return vec![kill];
    }
    let refusals = I386_SOCKET_CALLS.iter().flat_map(|&number| if_equal(number, vec![fail(EPERM)]));
    let clones = [if_equal(I386_CLONE, if_sharing_descriptors(fail(EPERM))), if_equal(CLONE3, vec![fail(ENOSYS)])];
    let body =
        [load(0)].into_iter().chain(refusals).chain(clones.concat()).chain([finish(libc::SECCOMP_RET_ALLOW)]).collect();
    [if_equal(I386, body), vec![kill]].concat()
}
