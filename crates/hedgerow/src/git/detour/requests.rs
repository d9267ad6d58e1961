//! Git reads a submodule's real folder without starting another git, so no detour leads it to the private one. Before
//! it runs in a superproject, the script therefore has the submodules' work carried over.
//!
//! It makes a file, writes to a FIFO, and waits until the file is gone. Neither says anything, and any run in the
//! workspace may answer.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::thread::JoinHandle;

use hedgerow_policy::git::GitFolder;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, mkfifoat};

use crate::git::folder::{Folder, without_waiting};
use crate::git::keeper::Keeper;

/// The script's own folder, in the workspace's private git folder.
pub(super) const SHARED: &str = "hedgerow-submodules";
const BELL: &str = "hedgerow-submodules/bell";
const REQUESTS: &str = "hedgerow-submodules/requests";

/// Needs the turn.
pub(super) fn hang_bell(top: &GitFolder) -> io::Result<()> {
    let private = Folder::open(&top.private())?;
    if private.dir.is_dir(REQUESTS) && open_bell(&private).is_ok() {
        return Ok(());
    }
    let clear = || [BELL, REQUESTS].iter().try_for_each(|name| private.remove(name));
    let prepare = || clear().and_then(|()| private.dir.create_dir_all(REQUESTS));
    prepare().or_else(|_| private.remove(SHARED).and_then(|()| prepare()))?;
    Ok(mkfifoat(private.dir.open_dir(SHARED)?, "bell", Mode::RUSR | Mode::WUSR)?)
}

/// So that a process which outlasts every run does not wait for an answer.
pub(in crate::git) fn take_down_bell(keeper: &Keeper) {
    if let (Some(top), Ok((_turn, _, true))) = (superproject(keeper), keeper.take_turn()) {
        let _ = Folder::open(&top.private()).and_then(|private| private.remove(BELL));
    }
}

fn superproject(keeper: &Keeper) -> Option<&GitFolder> {
    let mut checked_out = keeper.folders.iter().filter(|folder| folder.is_checked_out);
    checked_out.next().filter(|_| checked_out.next().is_some())
}

/// For writing too, or it would report the end of each ringing for ever.
fn open_bell(private: &Folder) -> io::Result<File> {
    let bell = private.dir.open_with(BELL, without_waiting().read(true).write(true))?.into_std();
    bell.metadata()?.file_type().is_fifo().then_some(bell).ok_or(io::ErrorKind::InvalidData.into())
}

/// The thread that answers.
#[derive(Debug)]
pub(in crate::git) struct Attendant {
    stop: PipeWriter,
    thread: JoinHandle<BTreeSet<String>>,
}

impl Attendant {
    /// `None` if there are no submodules.
    pub fn start(keeper: &Arc<Keeper>) -> io::Result<Option<Self>> {
        let Some(top) = superproject(keeper).cloned() else { return Ok(None) };
        let (private, keeper) = (Folder::open(&top.private())?, keeper.clone());
        let (bell, (stopped, stop)) = (open_bell(&private)?, io::pipe()?);
        let thread = std::thread::Builder::new().spawn(move || {
            let mut all = BTreeSet::new();
            while rings(&bell, &stopped) {
                let (requests, mut warnings) = (private.list(REQUESTS).unwrap_or_default().files, Vec::new());
                if !requests.is_empty() {
                    keeper.carry_over(|folder| folder.work_tree != top.work_tree, &mut warnings);
                }
                requests.iter().for_each(|request| _ = private.dir.remove_file(request));
                all.extend(warnings);
            }
            all
        })?;
        Ok(Some(Self { stop, thread }))
    }

    /// Returns what the user should be told.
    pub fn dismiss(mut self) -> BTreeSet<String> {
        // Closing it would not do while a process that is being started has a copy.
        let _ = io::Write::write(&mut self.stop, b"\n");
        self.thread.join().unwrap_or_default()
    }
}

/// Waits for the bell. Returns false once it is time to stop.
fn rings(mut bell: &File, stopped: &PipeReader) -> bool {
    let mut sources = [PollFd::new(stopped, PollFlags::IN), PollFd::new(bell, PollFlags::IN)];
    let is_rung = rustix::io::retry_on_intr(|| poll(&mut sources, None)).is_ok() && sources[0].revents().is_empty();
    // Another run may have emptied it.
    let _ = bell.read(&mut [0; 512]);
    is_rung
}
