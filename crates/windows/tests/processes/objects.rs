//! Pipes, DPAPI, lists and files, one wrapper at a time.

use std::os::windows::io::{AsHandle, FromRawHandle, OwnedHandle};
use std::process::{Command, Stdio};
use std::{fs, io, ptr};

use hedgerow_policy::AbsPath;
use hedgerow_windows::acl::{Ace, Dacl, Reach, Sid, rights};
use hedgerow_windows::grants::{Kind, Volume};
use hedgerow_windows::sys::changes::NewFolders;
use hedgerow_windows::sys::files::Volumes;
use hedgerow_windows::sys::pipe::{self, Flow, Listener};
use hedgerow_windows::sys::token::Token;
use hedgerow_windows::sys::{dpapi, process, security};
use hedgerow_windows::text::wide;
use windows_sys::Win32::Storage::FileSystem::WriteFile;
use windows_sys::Win32::System::Registry::{
    HKEY_CURRENT_USER, KEY_ALL_ACCESS, KEY_SET_VALUE, REG_OPTION_VOLATILE, RegCreateKeyExW, RegDeleteKeyW,
};

pub const TESTS: [(&str, fn()); 6] = [
    ("each end of a pipe refuses another process", pipes_check_their_peers),
    ("encrypted data comes back only intact and in its context", encryption),
    ("an edited list is stored and enforced on a registry key", lists_on_a_key),
    ("files are opened by handle, under long paths", files),
    ("a watch names the folders that are new or have moved", new_folders),
    ("every thread of this process is found", threads),
];

/// Writes one byte to the handle `number`, if there is such a handle.
#[allow(unsafe_code)]
pub fn write_to(number: usize) {
    // SAFETY: the call fails for a number that is not an open file's.
    unsafe { WriteFile(number as _, b"x".as_ptr(), 1, &mut 0, ptr::null_mut()) };
}

fn threads() {
    let barrier = std::sync::Barrier::new(9);
    let found = std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| barrier.wait())));
        let found = process::own_threads();
        barrier.wait();
        found
    });
    assert!(found.unwrap().len() >= 9);
}

fn pipes_check_their_peers() {
    let (own, name) = (std::process::id(), format!("test-{}", std::process::id()));
    let open = Dacl::only([Ace::allow(&Token::current().unwrap().user().unwrap(), rights::GENERIC_ALL, Reach::Object)]);
    let listener = Listener::new(&name, Flow::ToClient, &open).unwrap();
    assert!(pipe::connect(&name, Flow::ToClient, own + 4).unwrap_err().to_string().contains("another process"));
    drop(listener);

    let expected = crate::runner::connect(&std::env::current_exe().unwrap()).unwrap();
    let listener = Listener::new(&name, Flow::ToServer, &open).unwrap();
    let mut other = Command::new(std::env::current_exe().unwrap());
    let mut other = other.args(["connect", &name, &own.to_string()]).stdin(Stdio::piped()).spawn().unwrap();
    let refusal = listener.accept(&expected.process, None).unwrap_err().to_string();
    assert!(refusal.contains(&format!("({})", other.id())), "{refusal}");
    other.wait().unwrap();
}

#[expect(unsafe_code, reason = "the product never asks which station it is on")]
pub fn own_station() -> String {
    use windows_sys::Win32::System::StationsAndDesktops::{
        GetProcessWindowStation, GetUserObjectInformationW, UOI_NAME,
    };
    let mut name = [0_u16; 128];
    // SAFETY: the buffer has the stated size.
    unsafe {
        GetUserObjectInformationW(GetProcessWindowStation(), UOI_NAME, name.as_mut_ptr().cast(), 256, ptr::null_mut())
    };
    String::from_utf16_lossy(&name).trim_end_matches('\0').to_owned()
}

fn new_folders() {
    let temp = tempfile::tempdir().unwrap();
    let root = AbsPath::from_host(&fs::canonicalize(temp.path()).unwrap()).unwrap();
    let path = |name| root.join(name).to_host().into_owned();
    fs::create_dir(path("old")).unwrap();
    assert_eq!(NewFolders::watch(&root).unwrap().list().unwrap(), [] as [std::path::PathBuf; 0]);
    drop(NewFolders::watch(&root).unwrap());

    // Wine watches a subfolder only some time after it appears, so depth is left to the tests on Windows.
    let watch = NewFolders::watch(&root).unwrap();
    ["a", "한 b"].into_iter().for_each(|name| fs::create_dir(path(name)).unwrap());
    fs::rename(path("old"), path("moved")).unwrap();
    fs::write(path("file"), "").unwrap();
    assert_eq!(watch.list().unwrap(), ["a", "한 b", "moved"].map(path));
}

fn encryption() {
    let mut sealed = dpapi::encrypt(b"password", b"me").unwrap();
    assert!(!sealed.windows(8).any(|window| window == b"password"));
    assert_eq!(dpapi::decrypt(&sealed, b"me").unwrap(), b"password");
    assert!(dpapi::decrypt(&sealed, b"you").is_err());
    *sealed.last_mut().unwrap() ^= 1;
    assert!(dpapi::decrypt(&sealed, b"me").is_err());
}

/// Wine keeps lists on registry keys, though not on files.
#[expect(unsafe_code, reason = "the product has no use for registry keys as handles")]
fn lists_on_a_key() {
    let name = wide(&format!("Software\\hedgerow-test-{}\0", std::process::id()));
    let open = |access| {
        let (mut key, options) = (ptr::null_mut(), REG_OPTION_VOLATILE);
        // SAFETY: the name is terminated. On success, `key` is a new kernel handle.
        unsafe {
            match RegCreateKeyExW(
                HKEY_CURRENT_USER,
                name.as_ptr(),
                0,
                ptr::null(),
                options,
                access,
                ptr::null(),
                &mut key,
                ptr::null_mut(),
            ) {
                0 => Ok(OwnedHandle::from_raw_handle(key)),
                code => Err(code),
            }
        }
    };
    let key = open(KEY_ALL_ACCESS).unwrap();
    let stored = || security::descriptor(key.as_handle()).unwrap().dacl;
    let before = stored();
    let denial = Ace::deny(&Token::current().unwrap().user().unwrap(), KEY_SET_VALUE, Reach::Object);
    let grant = Ace::allow(&Sid::synthetic(&["test"]), KEY_SET_VALUE, Reach::Folders);
    [&grant, &denial, &grant].into_iter().for_each(|ace| security::add_entry(key.as_handle(), ace).unwrap());

    let mut after = stored();
    assert!(
        after.entries[0] == denial && after.entries.contains(&grant) && after.entries.len() == before.entries.len() + 2
    );
    assert_eq!(open(KEY_SET_VALUE).unwrap_err(), 5);
    [denial, grant].iter().for_each(|ace| after.remove(ace));
    security::set_dacl(key.as_handle(), &after).unwrap();
    assert!(stored().entries == before.entries && open(KEY_SET_VALUE).is_ok());
    // SAFETY: the name is terminated.
    assert_eq!(unsafe { RegDeleteKeyW(HKEY_CURRENT_USER, name.as_ptr()) }, 0);
}

fn files() {
    let temp = tempfile::tempdir().unwrap();
    let folder = AbsPath::from_host(&fs::canonicalize(temp.path()).unwrap()).unwrap().join("long name/".repeat(40));
    fs::create_dir_all(folder.to_host()).unwrap();
    fs::write(folder.join("one").to_host(), "").unwrap();
    fs::hard_link(folder.join("one").to_host(), folder.join("Two").to_host()).unwrap();
    let opened = Volumes.open(&folder).unwrap();
    let [one, two] = ["ONE", "two"].map(|name| Volumes.open_child(&opened.handle, name.as_ref()).unwrap());
    assert_eq!((opened.kind, one.kind, one.id), (Kind::Folder, Kind::File(2), two.id));
    assert_ne!(one.id, opened.id);
    assert_eq!(Volumes.list(&opened.handle).unwrap().len(), 2);
    let dotted = std::path::PathBuf::from(format!(r"\\?\{}\dot.", folder.to_host().display()));
    fs::create_dir_all(dotted.join("inside")).unwrap();
    assert_eq!(Volumes.list(&Volumes.open_child(&opened.handle, "dot.".as_ref()).unwrap().handle).unwrap(), ["inside"]);
    assert_eq!(Volumes.open(&folder.join("none")).unwrap_err().kind(), io::ErrorKind::NotFound);

    let dacl = Volumes.descriptor(&opened.handle).unwrap().dacl;
    [".empty", ".used"]
        .iter()
        .for_each(|name| Volumes.create_placeholder(&opened.handle, name.as_ref(), &dacl).unwrap());
    fs::write(folder.join(".used/file").to_host(), "").unwrap();
    fs::create_dir(folder.join("plain").to_host()).unwrap();
    let survives =
        |name| Volumes.remove_placeholder(&folder.join(name)).map(|()| folder.join(name).to_host().exists()).unwrap();
    assert_eq!([".empty", ".used", "plain", "one"].map(survives), [false, true, true, true]);
}
