//! The real file system. Each name is opened relative to its folder's handle, so no link is ever followed.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use hedgerow_policy::AbsPath;
use windows_sys::Wdk::Foundation::OBJECT_ATTRIBUTES;
use windows_sys::Wdk::Storage::FileSystem::{
    FILE_CREATE, FILE_DIRECTORY_FILE, FILE_OPEN, FILE_OPEN_REPARSE_POINT, FILE_SYNCHRONOUS_IO_NONALERT, NtCreateFile,
};
use windows_sys::Win32::Foundation::{OBJ_CASE_INSENSITIVE, UNICODE_STRING};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_REPARSE_POINT,
    FILE_ATTRIBUTE_TAG_INFO, FILE_DISPOSITION_INFO, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
    FILE_ID_INFO, FILE_INFO_BY_HANDLE_CLASS, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ,
    FILE_SHARE_WRITE, FileAttributeTagInfo, FileDispositionInfo, FileIdInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx, SYNCHRONIZE, SetFileInformationByHandle,
};
use windows_sys::Win32::System::IO::IO_STATUS_BLOCK;

use super::{Buffer, check, nt_status, own, security, size_of32};
use crate::acl::rights::{DELETE, READ_CONTROL, WRITE_DAC, WRITE_OWNER};
use crate::acl::{Dacl, Descriptor, Sid};
use crate::grants::{Kind, Object, Volume};

/// The bit of a reparse tag that marks junctions and symbolic links, as opposed to cloud or compressed files.
const NAME_SURROGATE: u32 = 0x2000_0000;

/// This machine's volumes.
#[derive(Debug, Clone, Copy)]
pub struct Volumes;

/// An open file, folder or link.
#[derive(Debug)]
pub struct Opened {
    handle: OwnedHandle,
    /// For listing names only. Whatever it yields is opened through `handle`.
    path: PathBuf,
    attributes: u32,
}

pub(super) fn with_object_attributes<T>(
    folder: Option<BorrowedHandle<'_>>,
    name: &OsStr,
    call: impl FnOnce(&mut OBJECT_ATTRIBUTES) -> io::Result<T>,
) -> io::Result<T> {
    let mut name: Vec<u16> = name.encode_wide().collect();
    let length = u16::try_from(name.len() * 2).map_err(|_| io::ErrorKind::InvalidFilename)?;
    let name = UNICODE_STRING { Length: length, MaximumLength: length, Buffer: name.as_mut_ptr() };
    call(&mut OBJECT_ATTRIBUTES {
        Length: size_of32::<OBJECT_ATTRIBUTES>(),
        RootDirectory: folder.map_or(null_mut(), |folder| folder.as_raw_handle()),
        ObjectName: &name,
        Attributes: OBJ_CASE_INSENSITIVE,
        ..Default::default()
    })
}

/// Opens `name` in `folder`; with a `descriptor`, creates it as a hidden folder.
fn open_in(folder: &Opened, name: &OsStr, access: u32, descriptor: Option<&Buffer>) -> io::Result<Object<Opened>> {
    let (attributes, disposition, options) = match descriptor {
        Some(_) => (FILE_ATTRIBUTE_HIDDEN, FILE_CREATE, FILE_DIRECTORY_FILE),
        None => (0, FILE_OPEN, FILE_OPEN_REPARSE_POINT),
    };
    let (access, options) = (access | FILE_READ_ATTRIBUTES | SYNCHRONIZE, options | FILE_SYNCHRONOUS_IO_NONALERT);
    let share = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    let handle = with_object_attributes(Some(folder.handle.as_handle()), name, |object| {
        object.SecurityDescriptor = descriptor.map_or(null(), |descriptor| descriptor.as_ptr());
        let (mut handle, mut block) = (null_mut(), IO_STATUS_BLOCK::default());
        // SAFETY: everything that `object` points to outlives the call. On success, `handle` is a new handle.
        unsafe {
            let (out, io) = (&raw mut handle, &raw mut block);
            nt_status(NtCreateFile(
                out,
                access,
                object,
                io,
                null(),
                attributes,
                share,
                disposition,
                options,
                null(),
                0,
            ))?;
            own(handle)
        }
    })?;
    describe(handle, folder.path.join(name))
}

/// # Safety
/// `T` is the structure of `class`.
unsafe fn information<T: Default>(handle: &OwnedHandle, class: FILE_INFO_BY_HANDLE_CLASS) -> io::Result<T> {
    let (handle, mut value) = (handle.as_raw_handle(), T::default());
    // SAFETY: the handle is open; the rest is the caller's promise.
    check(unsafe { GetFileInformationByHandleEx(handle, class, (&raw mut value).cast(), size_of32::<T>()) })?;
    Ok(value)
}

fn describe(handle: OwnedHandle, path: PathBuf) -> io::Result<Object<Opened>> {
    let (info, mut tag) = (basic_information(handle.as_handle())?, FILE_ATTRIBUTE_TAG_INFO::default());
    // SAFETY: the handle is open, and each structure is the one of its class.
    let long_id: io::Result<FILE_ID_INFO> = unsafe {
        if info.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT != 0 {
            tag = information(&handle, FileAttributeTagInfo)?;
        }
        information(&handle, FileIdInfo)
    };
    let kind = match info.dwFileAttributes {
        _ if tag.ReparseTag & NAME_SURROGATE != 0 => Kind::Link,
        attributes if attributes & FILE_ATTRIBUTE_DIRECTORY != 0 => Kind::Folder,
        _ => Kind::File(info.nNumberOfLinks),
    };
    // On ReFS only the long ID is unique. Some other volumes have none.
    let short_id = u128::from(info.nFileIndexHigh) << 32 | u128::from(info.nFileIndexLow);
    let id = long_id.map_or(short_id, |long| u128::from_le_bytes(long.FileId.Identifier));
    let id = id ^ u128::from(info.dwVolumeSerialNumber) << 96;
    Ok(Object { handle: Opened { handle, path, attributes: info.dwFileAttributes }, kind, id })
}

/// How many names `file` has.
pub fn link_count(file: &File) -> io::Result<u32> {
    Ok(basic_information(file.as_handle())?.nNumberOfLinks)
}

fn basic_information(handle: BorrowedHandle<'_>) -> io::Result<BY_HANDLE_FILE_INFORMATION> {
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and `info` is the call's structure.
    check(unsafe { GetFileInformationByHandle(handle.as_raw_handle(), &mut info) }).map(|()| info)
}

/// Opens `path` by name, with exactly `access`. A link at its end is not followed.
pub fn open_for(path: &AbsPath, access: u32) -> io::Result<File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    File::options().read(true).access_mode(access).custom_flags(flags).open(path.to_host())
}

fn open_exactly(path: &AbsPath, access: u32) -> io::Result<Object<Opened>> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return describe(open_for(path, access)?.into(), verbatim(path));
    };
    let folder = open_exactly(&parent, 0)?;
    match folder.kind {
        Kind::Folder => open_in(&folder.handle, OsStr::new(&*String::from_utf8_lossy(name)), access, None),
        Kind::File(_) => Err(io::ErrorKind::NotADirectory.into()),
        Kind::Link => Err(io::Error::other(format!("{parent} is a junction or link"))),
    }
}

/// Without the prefix, Windows would list `a` when asked for `a.`, and a device when asked for `nul`.
fn verbatim(root: &AbsPath) -> PathBuf {
    let root = String::from_utf8_lossy(root.as_bytes());
    root.strip_prefix(r"\\").map_or_else(|| format!(r"\\?\{root}"), |share| format!(r"\\?\UNC\{share}")).into()
}

/// Most objects are only read, and the user may not be allowed to edit them. Editing such a one fails later.
fn for_editing(open: impl Fn(u32) -> io::Result<Object<Opened>>) -> io::Result<Object<Opened>> {
    open(READ_CONTROL | WRITE_DAC).or_else(|_| open(READ_CONTROL))
}

impl Volumes {
    /// Makes `user` the owner of `path`, if `account` owns it now.
    pub fn take_over(&self, path: &AbsPath, account: &Sid, user: &Sid) -> io::Result<()> {
        if self.descriptor(&open_exactly(path, READ_CONTROL)?.handle)?.owner != *account {
            return Ok(());
        }
        security::set_owner(open_exactly(path, WRITE_OWNER)?.handle.handle.as_handle(), user)
    }
}

impl Volume for Volumes {
    type Handle = Opened;

    fn open(&self, path: &AbsPath) -> io::Result<Object<Opened>> {
        for_editing(|access| open_exactly(path, access))
    }

    fn open_child(&self, folder: &Opened, name: &OsStr) -> io::Result<Object<Opened>> {
        for_editing(|access| open_in(folder, name, access, None))
    }

    fn list(&self, folder: &Opened) -> io::Result<Vec<OsString>> {
        std::fs::read_dir(&folder.path)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn descriptor(&self, object: &Opened) -> io::Result<Descriptor> {
        security::descriptor(object.handle.as_handle())
    }

    fn set_dacl(&self, object: &Opened, dacl: &Dacl) -> io::Result<()> {
        security::set_dacl(object.handle.as_handle(), dacl)
    }

    fn create_placeholder(&self, folder: &Opened, name: &OsStr, dacl: &Dacl) -> io::Result<()> {
        open_in(folder, name, 0, Some(&security::raw_descriptor(None, dacl)?)).map(drop)
    }

    fn remove_placeholder(&self, path: &AbsPath) -> io::Result<()> {
        // Git for Windows hides a real `.git` too, so emptiness is checked before asking for the right to delete.
        let found = open_exactly(path, 0)?;
        let is_hidden_folder = found.kind == Kind::Folder && found.handle.attributes & FILE_ATTRIBUTE_HIDDEN != 0;
        if !is_hidden_folder || std::fs::read_dir(&found.handle.path)?.next().is_some() {
            return Ok(());
        }
        let doomed = open_exactly(path, DELETE)?;
        if doomed.id != found.id {
            return Ok(());
        }
        let (handle, info) = (doomed.handle.handle.as_raw_handle(), FILE_DISPOSITION_INFO { DeleteFile: true });
        let size = size_of32::<FILE_DISPOSITION_INFO>();
        // SAFETY: the handle is open, and `info` is of the class's type. Windows refuses a folder that is not empty.
        check(unsafe { SetFileInformationByHandle(handle, FileDispositionInfo, (&raw const info).cast(), size) })
    }
}
