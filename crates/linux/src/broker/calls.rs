//! Which calls the broker handles, and how. The filter is built from this table, so the two cannot disagree.

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};

use super::caller::{Answer, Caller, int};
use super::duties::Duty;
use super::files::{Change, Name, Times};
use super::sys::ipc::Kind;
use super::{Layer, processes, shells};

/// The calls of one number that are trapped. Arguments are counted from 0.
#[derive(Clone, Copy, Debug)]
pub enum When {
    Always,
    /// An `int` is not zero.
    Given(u32),
    /// An `int` has this value.
    Is(u32, i32),
    /// `access` asks about writing, or about anything where looks are watched.
    AsksToWrite(u32),
    /// A path is on the first stack, as the command's arguments are.
    #[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
    OnStack(u32),
    /// With these flags, `stat` is not walking a tree, as `git status` and `find` do at great speed. A walk starts from a
    /// descriptor, or follows no link and has its paths elsewhere than on the stack.
    Looks(u32),
    /// `open`'s flags lack `O_PATH`. A handle that can be neither read nor written needs no rule.
    Opens(u32),
    /// Unless the spare registers hold the number with which the listener is handed over.
    NotHandover,
}

pub struct Trap {
    pub number: c_long,
    pub duty: Duty,
    pub when: When,
    pub handle: fn(&mut Layer, &Caller, [u64; 6]) -> Answer,
}

const fn trap(number: c_long, duty: Duty, when: When, handle: fn(&mut Layer, &Caller, [u64; 6]) -> Answer) -> Trap {
    Trap { number, duty, when, handle }
}

const fn file(number: c_long, handle: fn(&mut Layer, &Caller, [u64; 6]) -> Answer) -> Trap {
    trap(number, Duty::Files, When::Always, handle)
}

fn at(folder: u64, address: u64) -> Name {
    Name { folder: int(folder), address: Some(address) }
}

fn here(address: u64) -> Name {
    Name { folder: AT_FDCWD, address: Some(address) }
}

fn open_file(descriptor: u64) -> Name {
    Name { folder: int(descriptor), address: None }
}

/// The calls that set times take a null path to mean the descriptor itself.
fn at_or_open(folder: u64, address: u64) -> Name {
    if address == 0 && int(folder) != AT_FDCWD { open_file(folder) } else { at(folder, address) }
}

fn set_attribute(a: [u64; 6]) -> Change {
    Change::SetAttribute { name: a[1], value: a[2], size: a[3], flags: int(a[4]) }
}

const FCHMODAT2: c_long = 452;
const NO_FOLLOW: i32 = AT_SYMLINK_NOFOLLOW;
const ITSELF: i32 = AT_EMPTY_PATH;

use Duty::{Datagrams, Files, NewSockets, Processes, Signals, Sockets};
use When::{Always, AsksToWrite, Given, Is, Looks, NotHandover, Opens};

#[rustfmt::skip]
const EVERYWHERE: &[Trap] = &[
    trap(libc::SYS_openat, Files, Opens(2), |b, c, a| b.files.open(c, at(a[0], a[1]), int(a[2]), int(a[3]))),
    file(libc::SYS_openat2, |b, c, a| b.files.open_extended(c, at(a[0], a[1]), a[2])),
    file(libc::SYS_mkdirat, |b, c, a| b.files.make_folder(c, at(a[0], a[1]), int(a[2]))),
    file(libc::SYS_mknodat, |b, c, a| b.files.make_node(c, at(a[0], a[1]), int(a[2]))),
    file(libc::SYS_unlinkat, |b, c, a| b.files.remove(c, at(a[0], a[1]), int(a[2]))),
    file(libc::SYS_symlinkat, |b, c, a| b.files.make_symlink(c, a[0], at(a[1], a[2]))),
    file(libc::SYS_linkat, |b, c, a| b.files.link(c, at(a[0], a[1]), at(a[2], a[3]), int(a[4]))),
    file(libc::SYS_renameat2, |b, c, a| b.files.rename(c, at(a[0], a[1]), at(a[2], a[3]), int(a[4]))),
    // Landlock has no say in what follows, but for truncation from Linux 6.2.
    file(libc::SYS_truncate, |b, c, a| b.files.change(c, here(a[0]), 0, Change::Length(a[1]))),
    file(libc::SYS_fchmod, |b, c, a| b.files.change(c, open_file(a[0]), ITSELF, Change::Mode(int(a[1])))),
    file(libc::SYS_fchmodat, |b, c, a| b.files.change(c, at(a[0], a[1]), 0, Change::Mode(int(a[2])))),
    file(FCHMODAT2, |b, c, a| b.files.change(c, at(a[0], a[1]), int(a[3]), Change::Mode(int(a[2])))),
    file(libc::SYS_fchown, |b, c, a| b.files.change(c, open_file(a[0]), ITSELF, Change::Owner(int(a[1]), int(a[2])))),
    file(libc::SYS_fchownat, |b, c, a| b.files.change(c, at(a[0], a[1]), int(a[4]), Change::Owner(int(a[2]), int(a[3])))),
    file(libc::SYS_utimensat, |b, c, a| b.files.change(c, at_or_open(a[0], a[1]), int(a[3]), Change::Times(Times::Nano, a[2]))),
    file(libc::SYS_setxattr, |b, c, a| b.files.change(c, here(a[0]), 0, set_attribute(a))),
    file(libc::SYS_lsetxattr, |b, c, a| b.files.change(c, here(a[0]), NO_FOLLOW, set_attribute(a))),
    file(libc::SYS_fsetxattr, |b, c, a| b.files.change(c, open_file(a[0]), ITSELF, set_attribute(a))),
    file(libc::SYS_removexattr, |b, c, a| b.files.change(c, here(a[0]), 0, Change::RemoveAttribute(a[1]))),
    file(libc::SYS_lremovexattr, |b, c, a| b.files.change(c, here(a[0]), NO_FOLLOW, Change::RemoveAttribute(a[1]))),
    file(libc::SYS_fremovexattr, |b, c, a| b.files.change(c, open_file(a[0]), ITSELF, Change::RemoveAttribute(a[1]))),
    trap(libc::SYS_faccessat, Files, AsksToWrite(2), |b, c, a| b.files.ask(c, at(a[0], a[1]), int(a[2]), 0)),
    trap(libc::SYS_faccessat2, Files, AsksToWrite(2), |b, c, a| b.files.ask(c, at(a[0], a[1]), int(a[2]), int(a[3]))),
    trap(libc::SYS_newfstatat, Duty::Looks, Looks(3), |b, c, a| b.files.look(c, at(a[0], a[1]), int(a[3]))),
    trap(libc::SYS_statx, Duty::Looks, Looks(2), |b, c, a| b.files.look(c, at(a[0], a[1]), int(a[2]))),
    trap(libc::SYS_chdir, Duty::Looks, Always, |b, c, a| b.files.look(c, here(a[0]), 0)),
    trap(libc::SYS_rt_sigaction, Files, Is(0, libc::SIGCHLD), |_, c, a| shells::catch_children(c, a[1])),
    file(libc::SYS_execve, |b, c, a| b.files.execute(c, here(a[0]), 0)),
    file(libc::SYS_execveat, |b, c, a| b.files.execute(c, at(a[0], a[1]), int(a[4]))),
    trap(libc::SYS_umask, Processes, Always, |b, c, a| b.files.note_umask(c, int(a[0]))),

    trap(libc::SYS_socket, NewSockets, Always, |b, c, _| b.sockets.create(c)),
    trap(libc::SYS_socketpair, NewSockets, Always, |b, c, _| b.sockets.create_pair(c)),
    trap(libc::SYS_bind, Sockets, Always, |b, c, _| b.sockets.bind(&mut b.files, c)),
    trap(libc::SYS_listen, Sockets, Always, |b, c, _| b.sockets.listen(c)),
    trap(libc::SYS_connect, Sockets, Always, |b, c, _| b.sockets.connect(c)),
    trap(libc::SYS_sendto, Datagrams, Given(5), |b, c, _| b.sockets.send_to(c)),
    trap(libc::SYS_sendmsg, Datagrams, NotHandover, |b, c, _| b.sockets.send_message(c)),
    trap(libc::SYS_sendmmsg, Datagrams, Always, |b, c, _| b.sockets.send_messages(c)),

    trap(libc::SYS_kill, Signals, Always, |_, c, _| processes::send_signal(c)),
    trap(libc::SYS_tkill, Signals, Always, |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_tgkill, Signals, Always, |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_rt_sigqueueinfo, Signals, Always, |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_rt_tgsigqueueinfo, Signals, Always, |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_fcntl, Signals, Is(1, libc::F_SETOWN), |_, c, _| processes::act_on(c, 2)),
    // A limit on CPU time kills as surely as a signal, and the rest can starve a process.
    trap(libc::SYS_prlimit64, Processes, Given(0), |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_sched_setaffinity, Processes, Given(0), |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_sched_setattr, Processes, Given(0), |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_sched_setparam, Processes, Given(0), |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_sched_setscheduler, Processes, Given(0), |_, c, _| processes::act_on(c, 0)),
    trap(libc::SYS_setpriority, Processes, Always, |_, c, _| processes::set_priority(c, 0)),
    trap(libc::SYS_ioprio_set, Processes, Always, |_, c, _| processes::set_priority(c, 1)),
    // Joining the caller's process group would let the terminal's job control stop the caller too.
    trap(libc::SYS_setpgid, Processes, Given(1), |_, c, _| processes::join_group(c)),

    trap(libc::SYS_mq_open, Processes, Always, |b, c, _| b.files.adopt_umask(c).and_then(|()| b.ipc().open_queue(c))),
    trap(libc::SYS_mq_unlink, Processes, Always, |b, c, _| b.ipc().unlink_queue(c)),
    trap(libc::SYS_shmget, Processes, Always, |b, c, _| b.ipc().get(c, Kind::Memory)),
    trap(libc::SYS_shmat, Processes, Always, |b, c, _| b.ipc().use_one(c, Kind::Memory)),
    trap(libc::SYS_shmctl, Processes, Always, |b, c, _| b.ipc().control(c, Kind::Memory)),
    trap(libc::SYS_semget, Processes, Always, |b, c, _| b.ipc().get(c, Kind::Semaphores)),
    trap(libc::SYS_semop, Processes, Always, |b, c, _| b.ipc().use_one(c, Kind::Semaphores)),
    trap(libc::SYS_semtimedop, Processes, Always, |b, c, _| b.ipc().use_one(c, Kind::Semaphores)),
    trap(libc::SYS_semctl, Processes, Always, |b, c, _| b.ipc().control(c, Kind::Semaphores)),
    trap(libc::SYS_msgget, Processes, Always, |b, c, _| b.ipc().get(c, Kind::Queue)),
    trap(libc::SYS_msgsnd, Processes, Always, |b, c, _| b.ipc().use_one(c, Kind::Queue)),
    trap(libc::SYS_msgrcv, Processes, Always, |b, c, _| b.ipc().use_one(c, Kind::Queue)),
    trap(libc::SYS_msgctl, Processes, Always, |b, c, _| b.ipc().control(c, Kind::Queue)),
];

/// The calls from before the `*at` family, which newer architectures lack.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[Trap] = &[
    trap(libc::SYS_open, Files, Opens(1), |b, c, a| b.files.open(c, here(a[0]), int(a[1]), int(a[2]))),
    file(libc::SYS_creat, |b, c, a| b.files.open(c, here(a[0]), libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC, int(a[1]))),
    trap(libc::SYS_access, Files, AsksToWrite(1), |b, c, a| b.files.ask(c, here(a[0]), int(a[1]), 0)),
    trap(libc::SYS_stat, Duty::Looks, Always, |b, c, a| b.files.look(c, here(a[0]), 0)),
    trap(libc::SYS_lstat, Duty::Looks, When::OnStack(0), |b, c, a| b.files.look(c, here(a[0]), NO_FOLLOW)),
    file(libc::SYS_mkdir, |b, c, a| b.files.make_folder(c, here(a[0]), int(a[1]))),
    file(libc::SYS_mknod, |b, c, a| b.files.make_node(c, here(a[0]), int(a[1]))),
    file(libc::SYS_unlink, |b, c, a| b.files.remove(c, here(a[0]), 0)),
    file(libc::SYS_rmdir, |b, c, a| b.files.remove(c, here(a[0]), libc::AT_REMOVEDIR)),
    file(libc::SYS_symlink, |b, c, a| b.files.make_symlink(c, a[0], here(a[1]))),
    file(libc::SYS_link, |b, c, a| b.files.link(c, here(a[0]), here(a[1]), 0)),
    file(libc::SYS_rename, |b, c, a| b.files.rename(c, here(a[0]), here(a[1]), 0)),
    file(libc::SYS_renameat, |b, c, a| b.files.rename(c, at(a[0], a[1]), at(a[2], a[3]), 0)),
    file(libc::SYS_chmod, |b, c, a| b.files.change(c, here(a[0]), 0, Change::Mode(int(a[1])))),
    file(libc::SYS_chown, |b, c, a| b.files.change(c, here(a[0]), 0, Change::Owner(int(a[1]), int(a[2])))),
    file(libc::SYS_lchown, |b, c, a| b.files.change(c, here(a[0]), NO_FOLLOW, Change::Owner(int(a[1]), int(a[2])))),
    file(libc::SYS_utime, |b, c, a| b.files.change(c, here(a[0]), 0, Change::Times(Times::Whole, a[1]))),
    file(libc::SYS_utimes, |b, c, a| b.files.change(c, here(a[0]), 0, Change::Times(Times::Micro, a[1]))),
    file(libc::SYS_futimesat, |b, c, a| b.files.change(c, at_or_open(a[0], a[1]), 0, Change::Times(Times::Micro, a[2]))),
];

/// `renameat`, which libc does not name here.
#[cfg(target_arch = "aarch64")]
const OLDER: &[Trap] = &[file(38, |b, c, a| b.files.rename(c, at(a[0], a[1]), at(a[2], a[3]), 0))];

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OLDER: &[Trap] = &[];

pub fn all() -> impl Iterator<Item = &'static Trap> {
    EVERYWHERE.iter().chain(OLDER)
}
