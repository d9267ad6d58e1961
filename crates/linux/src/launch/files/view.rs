//! Turns a plan's mounts into the command's view of the files, and keeps its guards in place.

use std::os::fd::{AsFd, OwnedFd};

use hedgerow_policy::{AbsPath, Access};
use rustix::fs::{CWD, OFlags};
use rustix::io::Errno;
use rustix::mount::{UnmountFlags, unmount};
use rustix::process::{chdir, chroot};

use super::devices::HostDevices;
use super::handles::{self, DEVICE, INERT, READ_ONLY, attach, open_path};
use super::placeholder::{self, Hold};
use super::resaved::Resaved;
use super::stage::{Cover, Stage};
use super::targets::{make_target, unless_out_of_reach};
use super::{git_clean, processes};
use crate::launch::error::{Failure, Result, Step};
use crate::launch::ruleset::{Rights, Ruleset};
use crate::launch::sys;
use crate::{Mount, Place, Plan, Source};

type OsResult<T> = rustix::io::Result<T>;

/// Taking this many away is better left to the namespace's end, which nobody waits for.
const MANY_MOUNTS: usize = 250;

/// Dropping it lets other runs remove the placeholders, so it must outlive the command's processes.
#[derive(Debug)]
pub struct View<'a> {
    plan: &'a Plan,
    ruleset: &'a Ruleset,
    stage: Stage<'a>,
    holds: Vec<Hold>,
    devices: Option<HostDevices>,
    /// Folders of ours that stay writable until the mounts in them have their targets.
    unsealed: Vec<OwnedFd>,
    is_built: bool,
    /// The names that were missing, and are held by a placeholder.
    placeholders: Vec<&'a AbsPath>,
    /// The guards that [`View::finish`] makes.
    late: Vec<&'a Mount>,
    resaved: Option<Resaved<'a>>,
}

impl<'a> View<'a> {
    /// Makes the mounts that need nothing new in the workspace. Needs a mount namespace, and the capabilities in it.
    pub fn begin(plan: &'a Plan, ruleset: &'a Ruleset, terminal: Option<&AbsPath>) -> Result<Self> {
        let root = open_path(&AbsPath::unix_root()).step("open /")?;
        let host_dev = handles::open_in(&root, b"dev", OFlags::PATH).step("open /dev")?;
        // A copy keeps the flags that it had, so whatever must stay writable is copied first.
        let devices = HostDevices::copy(host_dev.as_fd(), terminal)
            .step("copy the host's devices")
            .map_err(Failure::or_refusal)?;
        let writable_root = (plan.root == Access::Write).then(|| handles::restricted_copy(&root, b"", INERT));
        let writable_root = writable_root.transpose().step("copy the host's mounts")?;
        let copies = plan.mounts.iter().map(copy_early).collect::<Result<Vec<_>>>()?;
        // Folders that hold a guard must exist, and stay, before they can be pinned.
        let mut holds = Vec::new();
        for path in reserved_below_pins(plan) {
            match placeholder::hold(path) {
                // Its guard decides whether this matters.
                Err(Errno::ACCESS | Errno::PERM | Errno::ROFS | Errno::NOTDIR) => {}
                hold => holds.extend(hold.step(format_args!("reserve {path}"))?),
            }
        }
        sys::mount::restrict(&root, READ_ONLY, true)
            .step("make the host's files read-only")
            .map_err(Failure::or_refusal)?;
        let stage = Stage::new(&host_dev, ruleset).step("mount a file system in memory")?;

        let mut view = Self {
            plan,
            ruleset,
            stage,
            holds,
            devices: Some(devices),
            unsealed: Vec::new(),
            is_built: false,
            placeholders: Vec::new(),
            late: Vec::new(),
            resaved: None,
        };
        for folder in plan.pins.iter().rev() {
            unless_out_of_reach(view.pin(folder), folder, true).step(format_args!("pin {folder}"))?;
        }
        view.replace_root(&root, writable_root).step("replace the root folder")?;
        for (index, (mount, copy)) in plan.mounts.iter().zip(copies).enumerate() {
            let is_leaf = || plan.mounts.get(index + 1).is_none_or(|next| !next.target.starts_with(&mount.target));
            match mount.place {
                Place::Absent => continue,
                Place::Reserved if mount.is_guard() && is_leaf() => {
                    view.late.push(mount);
                    continue;
                }
                _ => {}
            }
            let mounted = if mount.is_guard() { view.guard(mount) } else { view.furnish(mount, copy) };
            mounted.step(format_args!("mount {}", mount.target))?;
        }
        let seal = |folder: OwnedFd| sys::mount::restrict(folder, READ_ONLY, false);
        view.unsealed.drain(..).try_for_each(seal).step("make the private folders read-only")?;
        view.is_built = true;
        Ok(view)
    }

    /// For a sandbox with time to spare: does what it can of [`View::finish`] without touching the workspace.
    pub fn prepare_finish(&mut self) -> OsResult<()> {
        let missing = self.late.iter().filter(|mount| placeholder::is_needed(&mount.target));
        self.stage.make_placeholders_ahead(missing.count())
    }

    /// Makes the rest. The command must not start before.
    pub fn finish(&mut self) -> Result<()> {
        for mount in std::mem::take(&mut self.late) {
            self.guard(mount).step(format_args!("mount {}", mount.target))?;
        }
        git_clean::spare(&self.placeholders, &mut self.stage).step("keep git away from the reserved names")
    }

    /// Whether [`View::begin`] is bound to take a placeholder, as the files are now.
    pub fn would_hold_placeholders(plan: &Plan) -> bool {
        reserved_below_pins(plan).any(placeholder::is_needed)
    }

    pub fn holds_placeholders(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Whether every mount that [`View::begin`] made is still at its path.
    pub fn is_in_place(&self) -> bool {
        let is_late = |mount: &Mount| self.late.binary_search_by(|late| late.target.cmp(&mount.target)).is_ok();
        self.plan.mounts.iter().all(|mount| mount.place == Place::Absent || is_late(mount) || is_mounted(mount))
    }

    /// Replacing or removing a file from outside takes the mount on it away. This puts such guards back and, if
    /// `thorough`, also covers hidden paths that have appeared, and shows files that were saved again.
    pub fn restore_guards(&mut self, thorough: bool) -> Result<()> {
        for mount in
            self.plan.mounts.iter().filter(|mount| mount.is_guard() && (thorough || mount.place != Place::Absent))
        {
            if !is_mounted(mount) {
                let was_held = self.placeholders.extract_if(.., |path| **path == mount.target).count() > 0;
                self.guard(mount).step(format_args!("guard {} again", mount.target))?;
                if was_held && !self.placeholders.contains(&&mount.target) {
                    return Err(Failure::NameTaken { path: mount.target.clone() });
                }
            }
        }
        if thorough {
            self.resaved.get_or_insert_with(|| Resaved::take_stock(self.plan)).show_again(&self.stage);
        }
        Ok(())
    }

    /// Lets other runs remove the placeholders. Nothing may use the view afterwards.
    pub fn let_go(&self) {
        // Removing a mount point waits for every processor. Taking the mounts away together waits only once.
        let is_quicker = self.placeholders.len() > 1 && self.plan.mounts.len() < MANY_MOUNTS;
        if let Some(folder) = self.placeholders.first().filter(|_| is_quicker).and_then(|path| path.parent()) {
            let _ = unmount(folder.as_bytes(), UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
        }
        self.holds.iter().for_each(Hold::unlock);
    }

    /// For a sandbox that nothing watches over: its placeholders become ordinary folders, which no run removes.
    pub fn make_permanent(self) -> Result<()> {
        self.holds.into_iter().try_for_each(Hold::make_permanent).step("keep the reserved names")
    }

    /// The kernel will not rename a folder that is a mount point anywhere in the namespace. The pin goes on the
    /// read-only tree that the writable copy will cover, so the command meets no mount boundary when it moves files.
    fn pin(&mut self, folder: &AbsPath) -> OsResult<()> {
        let target = open_path(folder)?;
        attach(self.stage.cover(cover_for(&target, None)?)?, target, b"")
    }

    fn replace_root(&mut self, old: &OwnedFd, writable: Option<OwnedFd>) -> OsResult<()> {
        let new = match writable {
            Some(copy) => copy,
            None if self.plan.root == Access::Deny => self.own_folder(false)?,
            None => return Ok(()),
        };
        attach(new, old, b"")?;
        enter_new_root()
    }

    fn own_folder(&mut self, listable: bool) -> OsResult<OwnedFd> {
        self.stage.folder(listable).and_then(|folder| self.seal_later(folder))
    }

    fn seal_later(&mut self, folder: OwnedFd) -> OsResult<OwnedFd> {
        self.unsealed.push(folder.try_clone().map_err(|_| Errno::MFILE)?);
        Ok(folder)
    }

    fn guard(&mut self, mount: &'a Mount) -> OsResult<()> {
        let in_writable = matches!(mount.place, Place::Writable | Place::Reserved);
        unless_out_of_reach(self.try_guard(mount), &mount.target, in_writable)
    }

    fn try_guard(&mut self, mount: &'a Mount) -> OsResult<()> {
        let hold = if mount.place == Place::Reserved { placeholder::hold(&mount.target) } else { Ok(None) };
        if let (Ok(Some(Hold { is_empty: true, folder })), false) = (&hold, self.must_furnish(mount)) {
            attach(self.stage.cover(Cover::Placeholder)?, folder, b"")?;
            self.placeholders.push(&mount.target);
            self.holds.extend(hold?);
            return Ok(());
        }
        // A folder that we cannot list is no placeholder, but still needs its guard.
        let target = open_path(&mount.target).map_err(|error| hold.as_ref().err().copied().unwrap_or(error))?;
        let hold = if matches!(hold, Err(Errno::ACCESS)) { None } else { hold? };
        let tree = match &mount.source {
            Source::Mask { stand_in, .. } if self.must_furnish(mount) => self.own_folder(stand_in.is_some())?,
            Source::Mask { stand_in, .. } => self.stage.cover(cover_for(&target, stand_in.as_deref())?)?,
            _ => handles::restricted_copy(&target, b"", READ_ONLY)?,
        };
        self.holds.extend(hold);
        attach(tree, target, b"")
    }

    /// Whether a guard needs a folder of its own, for the mounts that are still to be made in it.
    fn must_furnish(&self, mount: &Mount) -> bool {
        !self.is_built && matches!(mount.source, Source::Mask { holds_mounts: true, .. })
    }

    /// Mounts something that adds to the view.
    fn furnish(&mut self, mount: &'a Mount, copy: Option<OwnedFd>) -> OsResult<()> {
        let tree = match (&mount.source, copy) {
            (_, Some(copy)) => copy,
            (Source::Dev, _) => self.stage.dev_folder().and_then(|dev| self.seal_later(dev))?,
            (Source::Memory, _) => handles::new_file_system("tmpfs", &[], INERT)?,
            (Source::Mask { stand_in, .. }, _) => self.own_folder(stand_in.is_some())?,
            // It vanished before it could be copied.
            _ => return Ok(()),
        };
        let target = if mount.place == Place::Ours {
            make_target(&mount.target, handles::kind(&tree)?.is_dir())?
        } else {
            open_path(&mount.target)?
        };
        attach(&tree, target, b"")?;
        match mount.source {
            Source::Dev => self.devices.take().map_or(Ok(()), |devices| devices.furnish(&tree, self.ruleset)),
            Source::Memory => self.ruleset.allow(&tree, Rights::WRITE),
            // Debuggers write to /proc/PID/mem, and threads to their own names.
            Source::Proc => self.ruleset.allow(&tree, Rights::WRITE_CONTENT).and_then(|()| {
                if self.plan.host.is_root { processes::shield_kernel_files(tree.as_fd()) } else { Ok(()) }
            }),
            _ => Ok(()),
        }
    }
}

fn reserved_below_pins(plan: &Plan) -> impl Iterator<Item = &AbsPath> {
    plan.reserved().filter(|path| path.parent().is_some_and(|parent| plan.pins.binary_search(&parent).is_ok()))
}

fn is_mounted(mount: &Mount) -> bool {
    handles::is_mount_root(CWD, mount.target.as_bytes()) == Ok(true)
}

/// Moves this process into whatever has been mounted over `/`, which `..` steps onto.
pub fn enter_new_root() -> OsResult<()> {
    chroot("/..")?;
    chdir("/")
}

/// The detached mount for `mount`, if it has to be made while the host's files are still in plain view.
fn copy_early(mount: &Mount) -> Result<Option<OwnedFd>> {
    let (path, flags) = match &mount.source {
        Source::Proc => {
            return processes::new_proc().map(Some).step("mount a private /proc").map_err(Failure::or_refusal);
        }
        Source::Device => (&mount.target, DEVICE),
        Source::Host { path, writable } if !mount.is_guard() => (path, if *writable { INERT } else { READ_ONLY }),
        _ => return Ok(None),
    };
    match open_path(path).and_then(|source| handles::restricted_copy(source, b"", flags)) {
        Err(Errno::NOENT | Errno::ACCESS) if flags == READ_ONLY => Ok(None),
        copy => copy.map(Some).step(format_args!("mount {path}")),
    }
}

fn cover_for<'a>(target: &OwnedFd, stand_in: Option<&'a str>) -> OsResult<Cover<'a>> {
    Ok(if handles::kind(target)?.is_dir() {
        Cover::Folder { listable: stand_in.is_some() }
    } else {
        Cover::File { stand_in }
    })
}
