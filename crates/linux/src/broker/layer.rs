//! The broker's loop, and its state for one run.

use std::sync::{Arc, MutexGuard};

use super::caller::{Answer, Caller, Reply};
use super::calls::{self, Trap};
use super::duties::Duty;
use super::files::Files;
use super::grants::Granted;
use super::ipc;
use super::nesting::Layers;
use super::run::Run;
use super::sockets::Sockets;
use super::sys::notify::Listener;
use crate::mutex::lock;

pub struct Layer {
    pub run: Arc<Run>,
    pub files: Files,
    pub sockets: Sockets,
}

impl Layer {
    pub fn new(run: Arc<Run>, granted: Option<Granted>) -> Self {
        Self { files: Files::new(run.clone(), granted), sockets: Sockets::new(run.clone()), run }
    }

    pub fn ipc(&self) -> MutexGuard<'_, ipc::Objects> {
        lock(&self.run.ipc)
    }

    fn handle(&mut self, trap: &Trap, caller: &mut Caller) -> Answer {
        if !self.run.duties.has(trap.duty) {
            // It only looks forwarded.
            return Ok(Reply::Continue);
        }
        caller.init = self.run.init;
        let answer = (trap.handle)(self, caller, caller.arguments);
        let mounts_decide = matches!(trap.duty, Duty::Files | Duty::Looks) && !self.run.duties.enforces;
        if mounts_decide && !matches!(answer, Ok(Reply::Error(_))) { Ok(Reply::Continue) } else { answer }
    }

    /// One call at a time, so that no rename by the command comes between a judgement and the act.
    pub fn serve(self, listener: &Arc<Listener>) {
        let (init, mut layers) = (self.run.init, Layers::new(self));
        let mut traps: Vec<&Trap> = calls::all().collect();
        traps.sort_by_key(|trap| trap.number);
        let mut may_share_descriptors = false;
        loop {
            let call = match listener.receive() {
                Ok(call) => call,
                Err(_) if listener.is_finished() => return,
                // The caller was interrupted or killed first.
                Err(_) => continue,
            };
            let (thread, arguments) = (call.pid.cast_signed(), call.data.args);
            let (listener, number) = (listener.clone(), i64::from(call.data.nr));
            let mut caller = Caller { listener, id: call.id, thread, init, arguments, may_share_descriptors };
            let answer = match (traps.binary_search_by_key(&number, |trap| trap.number), number) {
                (Ok(index), _) => layers.of(thread).and_then(|layer| layer.handle(traps[index], &mut caller)),
                // The filter traps three more, which concern every layer.
                (_, libc::SYS_clone) => {
                    may_share_descriptors = true;
                    Ok(Reply::Continue)
                }
                (_, libc::SYS_landlock_create_ruleset) => layers.note_other_sandbox(),
                _ => layers.serve(&caller),
            };
            caller.reply(answer);
        }
    }
}
