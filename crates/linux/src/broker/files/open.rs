//! `open`, and `access`, which asks what it would do.

use std::os::fd::OwnedFd;

use hedgerow_policy::{AbsPath, Access, Attempt, Node, Reason};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, openat, unlinkat};
use rustix::io::{Errno, Result};

use super::shortcut::{Shortcut, Use};
use super::{Files, Name, mode, terminals};
use crate::broker::caller::{Answer, Caller, Reply, file_holding, int};
use crate::broker::layout::Zone;
use crate::broker::resolve::{Entry, Given, Object, by_handle, is_in_proc, open_directly, process_in};

/// How often a name may come and go under one call.
const TRIES: usize = 16;

#[derive(Clone, Copy, Debug)]
struct Request {
    flags: OFlags,
    mode: Mode,
}

impl Request {
    fn wants(self) -> Access {
        if self.flags.intersects(OFlags::ACCMODE | OFlags::TRUNC) { Access::Write } else { Access::Read }
    }

    /// Whether Landlock has the last word. Before Linux 6.2 it lets a file be emptied by a call that does not write.
    fn may_continue(self) -> bool {
        !self.flags.contains(OFlags::TRUNC) || matches!(self.flags & OFlags::ACCMODE, OFlags::WRONLY | OFlags::RDWR)
    }

    fn leave_to_kernel(self) -> Answer {
        if self.may_continue() { Ok(Reply::Continue) } else { Err(Errno::ACCESS) }
    }

    fn hand_over(self, file: OwnedFd) -> Reply {
        Reply::Descriptor { file, close_on_exec: self.flags.contains(OFlags::CLOEXEC) }
    }

    /// The kernel makes no file for a caller that has too many open.
    fn hand_over_new(self, caller: &Caller, file: &OwnedFd, undo: impl FnOnce() -> Result<()>) -> Answer {
        caller
            .send(file, self.flags.contains(OFlags::CLOEXEC))
            .inspect_err(|&errno| _ = (errno == Errno::MFILE).then(undo))
    }

    /// Opens the very thing that was judged.
    fn reopen(self, object: Object) -> Answer {
        let flags =
            if self.flags.contains(OFlags::TMPFILE) { self.flags } else { self.flags - OFlags::CREATE - OFlags::EXCL };
        let flags = (flags - OFlags::NOFOLLOW) | OFlags::NOCTTY | OFlags::CLOEXEC;
        let may_block = object.kind().is_fifo() && !flags.contains(OFlags::NONBLOCK);
        let open = move || openat(CWD, by_handle(&object.handle), flags, self.mode).map(|file| self.hand_over(file));
        if may_block { Ok(Reply::Later(Box::new(open))) } else { open() }
    }
}

impl Files {
    pub fn open(&mut self, caller: &Caller, name: Name, flags: i32, bits: i32) -> Answer {
        let request = Request { flags: OFlags::from_bits_retain(flags.cast_unsigned()), mode: mode(bits) };
        let given = Given { caller, folder: name.folder, text: &name.read(caller)? };
        if request.flags.contains(OFlags::CREATE) && given.text.ends_with(b"/") {
            // The kernel refuses this, with an error that depends on the rest of the path.
            return request.leave_to_kernel();
        }
        let (may_create, must_create) =
            (request.flags.contains(OFlags::CREATE), request.flags.contains(OFlags::CREATE | OFlags::EXCL));
        let follows = !must_create && !request.flags.contains(OFlags::NOFOLLOW);
        if may_create {
            self.note_fallback(given);
        } else {
            self.note_opened(given);
        }
        match self.shortcut(given, Use { wants: request.wants(), changes_folder: may_create, follows }) {
            Some(Shortcut::Kernel) if request.may_continue() => return Ok(Reply::Continue),
            Some(Shortcut::Broker(place)) => {
                self.adopt_umask(caller)?;
                // Whatever goes wrong, the long way finds the right answer.
                if let Ok(file) = place.create(request.flags, request.mode) {
                    return request.hand_over_new(caller, &file, || place.entry().and_then(|entry| unmake(&entry)));
                }
            }
            _ => {}
        }
        if must_create {
            return self.create(caller, &self.find_new(given)?, request);
        }
        for _ in 0..TRIES {
            let errno = match given.object(follows) {
                Ok(object) => return self.open_existing(caller, object, request),
                Err(errno) => errno,
            };
            self.note_unseen(
                given,
                follows,
                if request.wants() == Access::Write { Attempt::Change } else { Attempt::Read },
            );
            if !may_create {
                return Err(errno);
            }
            let entry = if errno == Errno::NOENT { given.entry_behind_links() } else { Err(errno) };
            match self.create(caller, &entry.inspect_err(|_| self.note_unseen_folder(given))?, request) {
                Err(Errno::EXIST) => {}
                answer => return answer,
            }
        }
        Err(Errno::AGAIN)
    }

    /// `openat2`, which only the namespace tier lets through.
    pub fn open_extended(&mut self, caller: &Caller, name: Name, how: u64) -> Answer {
        let [flags, bits] = caller.words(how)?;
        if int(flags) & libc::O_PATH != 0 {
            Ok(Reply::Continue)
        } else {
            self.open(caller, name, int(flags), int(bits))
        }
    }

    fn create(&self, caller: &Caller, entry: &Entry, request: Request) -> Answer {
        self.check_free(entry)?;
        if self.kernel_allows(entry) && request.may_continue() || self.only_watches() {
            return Ok(Reply::Continue);
        }
        self.adopt_umask(caller)?;
        // With `O_EXCL`, the kernel neither follows a link nor opens a file that has appeared meanwhile.
        let file = openat(&entry.folder, &entry.name, request.flags | OFlags::EXCL | OFlags::CLOEXEC, request.mode)?;
        self.note_made(entry);
        request.hand_over_new(caller, &file, || unmake(entry))
    }

    fn open_existing(&self, caller: &Caller, object: Object, request: Request) -> Answer {
        let (wants, is_nameless) = (request.wants(), request.flags.contains(OFlags::TMPFILE));
        match object.kind() {
            FileType::Symlink if !request.flags.contains(OFlags::DIRECTORY) => return Err(Errno::LOOP),
            FileType::Directory if is_nameless => {}
            FileType::Directory if wants == Access::Write || request.flags.contains(OFlags::CREATE) => {
                return Err(Errno::ISDIR);
            }
            FileType::Directory => {}
            _ if request.flags.contains(OFlags::DIRECTORY) => return Err(Errno::NOTDIR),
            _ => {}
        }
        let Some(path) = object.path()?.filter(|path| !object.is_in_memory(path)) else {
            return request.leave_to_kernel();
        };
        if self.run.is_stream(&object.status, wants) {
            return request.leave_to_kernel();
        }
        if is_nameless && let Some(temp) = self.temp_instead_of(&path) {
            self.adopt_umask(caller)?;
            return request.reopen(temp);
        }
        let Some(granted) = &self.granted else { return self.check_open(&path, wants).map(|()| Reply::Continue) };
        let has_rule = granted.has_file(&object.status, wants);
        match self.run.layout.zone(&path) {
            Zone::Processes => return open_in_proc(caller, object, &path, request),
            Zone::Devices if has_rule => return request.leave_to_kernel(),
            Zone::Devices if object.kind().is_dir() && (!is_nameless || path.as_bytes() == b"/dev/shm") => {}
            Zone::Devices if terminals::is_own(caller, &path) => {}
            Zone::Devices => return self.refuse(Attempt::Change(path)),
            Zone::Ordinary | Zone::SharedMemory => {
                if let Err(errno) = self.check_open(&path, wants) {
                    return self.stand_in(&path, request).unwrap_or(Err(errno));
                }
                if (has_rule || granted.over(&path) >= wants) && request.may_continue() {
                    return Ok(Reply::Continue);
                }
                // A second mount of `/proc` would show the broker's own memory.
                if is_in_proc(&object.handle)? {
                    return Err(Errno::ACCESS);
                }
            }
        }
        if is_nameless {
            self.adopt_umask(caller)?;
        }
        request.reopen(object)
    }

    /// glibc's `tmpfile` ignores `TMPDIR`. A file with no name may as well be in the private temp folder.
    fn temp_instead_of(&self, folder: &AbsPath) -> Option<Object> {
        let temp = &self.run.layout.policy.temp.as_ref()?.seen_at;
        let is_needed = folder.as_bytes() == b"/tmp" && !self.only_watches() && self.access(folder) == Access::Read;
        (is_needed && self.access(temp) == Access::Write).then_some(())?;
        open_directly(CWD, temp.as_bytes(), true, ResolveFlags::NO_SYMLINKS).and_then(Object::new).ok()
    }

    pub(super) fn check_open(&self, path: &AbsPath, wants: Access) -> Result<()> {
        match wants {
            _ if self.access(path) >= wants => Ok(()),
            Access::Write => self.refuse(Attempt::Change(path.clone())),
            _ => self.refuse(Attempt::Read(path.clone())),
        }
    }

    /// What a tool that merely looks for a hidden secret gets, as it would from a mask.
    fn stand_in(&self, path: &AbsPath, request: Request) -> Option<Answer> {
        let Reason::Rule(rule) = self.run.layout.policy.decide(path).reason else { return None };
        let text = rule.stand_in().filter(|_| request.wants() == Access::Read)?;
        if rule.path != *path {
            return Some(Err(Errno::NOENT));
        }
        let fill = || {
            let file = file_holding("hidden", text.as_bytes())?;
            // Tools refuse a secret that others could read.
            rustix::fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
            request.reopen(Object::new(file)?)
        };
        (rule.node != Node::Folder).then(fill)
    }

    /// `access`, by which tools choose where to write. Landlock does not govern it, and it gives nothing away.
    pub fn ask(&self, caller: &Caller, name: Name, wanted: i32, flags: i32) -> Answer {
        if self.only_watches() {
            return self.look_for(caller, name, flags, wanted & libc::R_OK != 0);
        }
        if wanted & libc::W_OK == 0 {
            return Ok(Reply::Continue);
        }
        let object = name.object(caller, &name.read(caller)?, flags)?;
        let is_read_only = |path: AbsPath| match self.run.layout.zone(&path) {
            Zone::Devices => false,
            Zone::Processes => process_in(&path).is_none(),
            _ => self.access(&path) < Access::Write && !object.is_in_memory(&path),
        };
        let is_refused = !self.run.is_stream(&object.status, Access::Write) && object.path()?.is_some_and(is_read_only);
        if is_refused { Err(Errno::ACCESS) } else { Ok(Reply::Continue) }
    }
}

fn unmake(entry: &Entry) -> Result<()> {
    unlinkat(&entry.folder, &entry.name, AtFlags::empty())
}

/// Landlock grants nothing here, because a rule on `/proc` would show every process's command line.
fn open_in_proc(caller: &Caller, object: Object, path: &AbsPath, request: Request) -> Answer {
    // Each process's folder also shows the network's settings, which are the host's.
    let is_network = path.names().any(|name| name == b"net");
    match process_in(path) {
        Some(process) if caller.is_with(process) && (request.wants() == Access::Read || !is_network) => {
            request.reopen(object)
        }
        None if request.wants() == Access::Read => request.reopen(object),
        _ => Err(Errno::ACCESS),
    }
}
