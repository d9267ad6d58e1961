use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hedgerow_policy::{Entry, EntryPath, Os, Profile, RealDisk, Site};
use rustix::fs::inotify;

use super::listing::SETTLING_TIME;
use super::*;

/// A workspace that is wide enough to be shared out among threads, with a `.env` in each of its 40 folders.
struct Scene {
    _folder: tempfile::TempDir,
    root: PathBuf,
}

impl Scene {
    fn new() -> Self {
        // In a container, the usual temp folder is on a file system that is not watched.
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        let scene = Self { root: folder.path().canonicalize().unwrap().join("ws"), _folder: folder };
        for number in 0..40 {
            scene.add(&format!("{number}/.env"));
            scene.add(&format!("{number}/deep/er/key.pem"));
        }
        scene
    }

    /// With enough folders to be watched.
    fn large() -> Self {
        let scene = Self::new();
        (0..WORTH_WATCHING).for_each(|number| fs::create_dir_all(scene.root.join(format!("9/{number}"))).unwrap());
        scene
    }

    fn add(&self, file: &str) {
        fs::create_dir_all(self.root.join(file).parent().unwrap()).unwrap();
        fs::write(self.root.join(file), "").unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.root.join(from), self.root.join(to)).unwrap();
    }

    fn policy(&self, glob: &str) -> Policy {
        let (workspace, mut profile) = (AbsPath::from_host(&self.root).unwrap(), Profile::workspace());
        profile.add(Entry::new(EntryPath::Glob(glob.into()), Access::Deny));
        let site = Site::new(Os::Linux, workspace.clone(), workspace.join("../home"));
        Policy::resolve(&profile.into(), &site, &RealDisk).unwrap()
    }
}

/// The naive reading of `**/NAME`.
fn named(name: &str, folder: &Path) -> Vec<AbsPath> {
    let inside = |entry: fs::DirEntry| match entry.path() {
        path if entry.file_name() == name => vec![AbsPath::from_host(&path).unwrap()],
        path if entry.file_type().unwrap().is_dir() => named(name, &path),
        _ => Vec::new(),
    };
    let mut found: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).flat_map(inside).collect();
    found.sort();
    found
}

fn paths(matches: Vec<GlobMatch>) -> Vec<AbsPath> {
    matches.into_iter().map(|found| found.path).collect()
}

fn is_watching(scanner: &Scanner) -> bool {
    scanner.last.lock().unwrap().as_ref().unwrap().watcher.is_some()
}

#[test]
fn change_times_show_every_kind_of_change() {
    assert!(!is_watching(&try_every_kind_of_change(&Scene::new())));
}

#[test]
fn watches_show_every_kind_of_change() {
    assert!(is_watching(&try_every_kind_of_change(&Scene::large())));
}

fn try_every_kind_of_change(scene: &Scene) -> Scanner {
    let scanner = Scanner::default();
    scanner.scan(&scene.policy("**/key.pem"));
    let policy = scene.policy("**/.env");
    let changes: [&dyn Fn(); 12] = [
        &|| scene.add("1/deep/er/.env"),
        &|| scene.add("2/deep/new/folder/.env/inside/.env"),
        &|| fs::remove_dir_all(scene.root.join("3")).unwrap(),
        &|| scene.rename("4/deep/er/key.pem", "4/deep/er/.env"),
        // Another folder takes the name, and nothing below either has changed.
        &|| [("5", "aside"), ("1", "5")].into_iter().for_each(|(from, to)| scene.rename(from, to)),
        &|| scene.add("5/deep/.env"),
        &|| {
            fs::remove_dir_all(scene.root.join("7")).unwrap();
            scene.add("7/deep/.env");
        },
        &|| scene.add("7/deep/er/.env"),
        // More events than the kernel's queue holds.
        &|| {
            let room: usize =
                fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
            let files = ["8/.env", "8/deep/er/key.pem"].map(|file| fs::File::open(scene.root.join(file)).unwrap());
            let touch = |file: &fs::File| file.set_permissions(file.metadata().unwrap().permissions()).unwrap();
            files.iter().cycle().take(room + 1).for_each(touch);
            scene.add("10/deep/.env");
        },
        &|| {
            scene.rename("5", "../outside");
            symlink("../outside", scene.root.join("5")).unwrap();
        },
        // As tar and rsync do.
        &|| {
            let folder = fs::File::open(scene.root.join("6/deep")).unwrap();
            let before = folder.metadata().unwrap().modified().unwrap();
            scene.add("6/deep/.env");
            folder.set_modified(before).unwrap();
        },
        &|| {
            [(".", "../old"), ("../outside", ".")].into_iter().for_each(|(from, to)| {
                let path = |name: &str| AbsPath::from_host(&scene.root.join(name)).unwrap().to_host().into_owned();
                fs::rename(path(from), path(to)).unwrap();
            })
        },
    ];
    std::thread::sleep(SETTLING_TIME);
    scanner.scan(&policy);
    for (number, change) in changes.iter().enumerate() {
        std::thread::sleep(SETTLING_TIME);
        let before = paths(scanner.scan(&policy));
        change();
        let expected = named(".env", &scene.root);
        assert_ne!(before, expected, "change {number}");
        assert_eq!(paths(scanner.scan(&policy)), expected, "change {number}");
        assert_eq!(paths(scan(&policy)), expected, "change {number}");
    }
    scanner
}

#[test]
fn a_scanner_opens_only_the_folders_that_have_changed() {
    let (scene, scanner) = (Scene::new(), Scanner::default());
    let policy = scene.policy("**/.e?v");
    std::thread::sleep(2 * SETTLING_TIME);
    assert_eq!(scanner.scan(&policy).len(), 40);

    let opened = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&opened, scene.root.join("7/deep/er"), inotify::WatchFlags::OPEN).unwrap();
    let was_opened = || rustix::io::read(&opened, &mut [0; 512]).is_ok();
    scene.add("7/deep/.env");
    assert_eq!((scanner.scan(&policy).len(), was_opened()), (41, false));
    assert_eq!((scan(&policy).len(), was_opened()), (41, true));
}

#[test]
fn a_folder_with_no_subfolder_is_only_asked_for_a_name_that_is_spelt_out() {
    let scene = Scene::new();
    ["1/deep/er/.env", "2/deep/er/.env/inside", "3/deep/er/.envy"].into_iter().for_each(|file| scene.add(file));
    symlink("nowhere", scene.root.join("4/deep/er/.env")).unwrap();
    let (expected, opened) = (named(".env", &scene.root), inotify::init(inotify::CreateFlags::NONBLOCK).unwrap());
    inotify::add_watch(&opened, scene.root.join("1/deep/er"), inotify::WatchFlags::OPEN).unwrap();
    for (glob, lists) in [("**/.env", false), ("**/.en[v]", true), ("**/{none/x,.env}", true), ("**/.e\\nv", true)] {
        assert_eq!(paths(scan(&scene.policy(glob))), expected, "{glob}");
        assert_eq!(rustix::io::read(&opened, &mut [0; 512]).is_ok(), lists, "{glob}");
    }
    assert_eq!(paths(scan(&scene.policy("*/.env"))).len(), 40);
}
