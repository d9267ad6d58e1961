//! Hedgerow inside a run that has a broker. That has the one seccomp listener, so the inner run hands it a policy.
//!
//! That makes a further [`Layer`], which allows only what both policies do. Its processes are known by their hard limit
//! on file locks: the kernel no longer uses that limit, children inherit it, and the filter lets nobody change it.

use std::collections::BTreeMap;
use std::sync::Arc;

use hedgerow_policy::Attempts;
use rustix::io::{Errno, Result};
use rustix::process::{Resource, getrlimit};

use super::caller::{Answer, Caller, Reply, file_holding, int};
use super::grants::Granted;
use super::layout::Layout;
use super::resolve::{Object, identity};
use super::sys::nesting::{lock_limit, request, set_lock_limit};
use super::{Brief, Duties, Layer, Run};

const NARROW: u64 = 0;
const FINISH: u64 = 1;
const SEES_ALL: u64 = 2;
const LARGEST_BRIEF: u64 = 16 << 20;
const MOST_AT_ONCE: usize = 256;

/// In the inner command's process: puts it under `brief` too. Returns the layer's mark, and whether the broker already
/// sees every call that it must judge.
pub fn narrow(brief: &Brief) -> Result<(u64, bool)> {
    let (text, sees_all) = (serde_json::to_vec(brief).map_err(|_| Errno::INVAL)?, request([SEES_ALL, 0, 0])? == 1);
    Ok((request([NARROW, text.as_ptr().expose_provenance() as u64, text.len() as u64])?, sees_all))
}

/// In the inner init, once its command has ended. Returns what was denied, if the layer watched.
pub fn finish(mark: u64) -> Option<Attempts> {
    let report = super::sys::nesting::request_file([FINISH, mark, 0]).ok()?;
    serde_json::from_reader(std::io::BufReader::new(std::fs::File::from(report))).ok()?
}

pub struct Layers {
    /// By mark, each with the mark of the layer that it lies in.
    all: BTreeMap<u64, (Layer, u64)>,
    outermost: u64,
    /// A hard limit can only be lowered, so marks count down.
    last_mark: u64,
    /// A program has made Landlock rules of its own. What the broker did for it would pass them by.
    has_other_sandbox: bool,
}

impl Layers {
    pub fn new(layer: Layer) -> Self {
        let outermost = getrlimit(Resource::Locks).maximum.unwrap_or(u64::MAX);
        let all = BTreeMap::from([(outermost, (layer, 0))]);
        Self { all, outermost, last_mark: outermost.min(1 << 62), has_other_sandbox: false }
    }

    pub fn note_other_sandbox(&mut self) -> Answer {
        self.has_other_sandbox = true;
        Ok(Reply::Continue)
    }

    fn mark_of(&self, thread: i32) -> Result<u64> {
        if self.last_mark == self.outermost.min(1 << 62) { Ok(self.outermost) } else { lock_limit(thread) }
    }

    /// A process whose layer has been finished is refused everything.
    pub fn of(&mut self, thread: i32) -> Result<&mut Layer> {
        self.all.get_mut(&self.mark_of(thread)?).map(|(layer, _)| layer).ok_or(Errno::ACCESS)
    }

    pub fn serve(&mut self, caller: &Caller) -> Answer {
        match caller.arguments {
            [_, SEES_ALL, ..] => Ok(Reply::Value(self.of(caller.thread)?.run.duties.enforces.into())),
            [_, NARROW, ..] if self.has_other_sandbox => Err(Errno::BUSY),
            [_, NARROW, address, length, ..] if length <= LARGEST_BRIEF && self.all.len() < MOST_AT_ONCE => {
                let text = caller.bytes(address, int(length).cast_unsigned() as usize)?;
                self.add(caller, serde_json::from_slice(&text).map_err(|_| Errno::INVAL)?)
            }
            [_, FINISH, mark, ..] => self.remove(caller, mark),
            _ => Err(Errno::INVAL),
        }
    }

    /// The caller is not trusted, so nothing in `brief` may widen anything.
    fn add(&mut self, caller: &Caller, Brief { policy, matches, watches, proxy }: Brief) -> Answer {
        let (within, mark) = (self.mark_of(caller.thread)?, self.last_mark.checked_sub(1).ok_or(Errno::NOSPC)?);
        let outer = self.of(caller.thread)?.run.clone();
        if proxy.is_some() && !outer.layout.policy.network.is_open() {
            return Err(Errno::NETUNREACH);
        }
        let mut policy = Arc::unwrap_or_clone(policy);
        policy.network = policy.network.intersection(&outer.layout.policy.network);
        let layout = Layout::new(policy, &matches, Some(outer.layout.clone()));
        let duties = Duties { enforces: true, watches, ..outer.duties };
        let mut run = Run::new(outer.host, duties, layout, proxy, caller.status()?.parent);
        // Opening these again is left to the kernel, and so to both runs' Landlock rules.
        let streams = (0..3).filter_map(|stream| caller.handle(stream).and_then(Object::new).ok());
        *crate::mutex::lock(&run.streams) =
            streams.map(|stream| (identity(&stream.status), hedgerow_policy::Access::Write)).collect();
        run.outer = Some(outer);
        // What the inner rules grant is not known here, so the broker does all that is allowed itself.
        let layer = Layer::new(Arc::new(run), Some(Granted::devices_only()));
        self.last_mark = mark;
        caller.still_waiting()?;
        set_lock_limit(caller.thread, mark)?;
        self.all.insert(mark, (layer, within));
        Ok(Reply::Value(mark.cast_signed()))
    }

    fn remove(&mut self, caller: &Caller, mark: u64) -> Answer {
        let asker = self.mark_of(caller.thread)?;
        let is_askers = mark != self.outermost && self.all.get(&mark).is_some_and(|(_, within)| *within == asker);
        let (layer, _) = is_askers.then(|| self.all.remove(&mark)).flatten().ok_or(Errno::PERM)?;
        let text = serde_json::to_vec(&layer.run.finish()).map_err(|_| Errno::INVAL)?;
        Ok(Reply::Descriptor { file: file_holding("denials", &text)?, close_on_exec: true })
    }
}
