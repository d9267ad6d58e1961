//! How long it takes to resolve a profile, plan its enforcement, and decide about a path.
//!
//!     cargo bench -p hedgerow --bench policy

use std::cell::Cell;
use std::error::Error;
use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use hedgerow::{Permissions, Policy, Profile};
use hedgerow_linux::HostDisk;
use hedgerow_policy::{AbsPath, Access, Disk, Entries, Entry, EntryPath, MemoryDisk, Node, Os, Site};

const COMPILE_TARGET: Duration = Duration::from_micros(100);
const CHECK_TARGET: Duration = Duration::from_micros(1);
/// From 100 rules to 10,000, a logarithm doubles.
const GROWTH_TARGET: f64 = 2.0;
const SAMPLES: usize = 201;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    compile()?;
    check()
}

/// The default profile on the real disk: a git repository, a home that has a few credential stores, and 30 variables.
fn compile() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let root = AbsPath::from_host(&folder.path().canonicalize()?).ok_or("the temp folder has no absolute path")?;
    for folder in [".ssh", ".aws", ".config/gh", ".cargo", ".cache"] {
        std::fs::create_dir_all(root.join("home").join(folder).to_host())?;
    }
    for file in [".ssh/id", ".ssh/id.pub", ".ssh/config", ".netrc", ".gitconfig", ".config/gh/hosts.yml"] {
        std::fs::write(root.join("home").join(file).to_host(), "")?;
    }
    if !Command::new("git").args(["init", "--quiet", "ws"]).current_dir(&folder).status()?.success() {
        return Err("git init failed".into());
    }
    let permissions = Permissions::default();
    let site = |os| {
        let variables = (0..30).map(|number| (format!("SOME_VARIABLE_{number}").into(), "/usr/local/share".into()));
        Site { variables: variables.collect(), ..Site::new(os, root.join("ws"), root.join("home")) }
    };
    let (linux, macos) = (site(Os::Linux), site(Os::Macos));
    let resolve = |site| Policy::resolve(&permissions, site, &HostDisk);
    let for_linux = |policy: Policy| hedgerow_linux::Plan::new(&policy, hedgerow_linux::Host::TYPICAL, &[], &[]);
    let for_macos = |policy: Policy| hedgerow_macos::Plan::new(&policy, &hedgerow_macos::Facts::default());
    for_macos(resolve(&macos)?)?;
    let on_disk = || {
        let disk = TimedDisk::default();
        Policy::resolve(&permissions, &linux, &disk).map(|_| (disk.time.get(), disk.calls.get()))
    };
    let (on_disk, calls) = median((0..SAMPLES).map(|_| on_disk()).collect::<std::result::Result<_, _>>()?);
    println!("{:<40} {on_disk:>10.1?}  (a part of each of the next three)", format!("{calls} questions to the disk"));
    report("resolve", time(1, || resolve(&linux)), COMPILE_TARGET);
    report("resolve and plan, Linux", time(1, || resolve(&linux).map(for_linux)), COMPILE_TARGET);
    report("resolve and plan, macOS", time(1, || resolve(&macos).map(for_macos)), COMPILE_TARGET);
    Ok(())
}

/// Adds up the time that the real disk takes to answer.
#[derive(Default)]
struct TimedDisk {
    time: Cell<Duration>,
    calls: Cell<u32>,
}

impl TimedDisk {
    fn ask<T>(&self, question: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let answer = question();
        self.time.update(|time| time + start.elapsed());
        self.calls.update(|calls| calls + 1);
        answer
    }
}

impl Disk for TimedDisk {
    fn node(&self, path: &AbsPath) -> Node {
        self.ask(|| HostDisk.node(path))
    }

    fn read_small(&self, path: &AbsPath) -> Option<Vec<u8>> {
        self.ask(|| HostDisk.read_small(path))
    }

    fn list(&self, folder: &AbsPath) -> Vec<Vec<u8>> {
        self.ask(|| HostDisk.list(folder))
    }

    fn entries(&self, folder: &AbsPath) -> Entries {
        self.ask(|| HostDisk.entries(folder))
    }
}

fn check() -> Result<()> {
    for (os, globs) in [(Os::Linux, &[][..]), (Os::Macos, &[]), (Os::Linux, &["**/.env", "**/*.pem"])] {
        let mut times = Vec::new();
        for rules in [100, 1_000, 10_000] {
            let (policy, paths) = policy_with(os, rules, globs)?;
            let mut paths = paths.iter().cycle();
            let each = time(1_000, || paths.next().map(|path| policy.decide(path).access));
            report(&format!("check, {os:?}, {rules} rules, {} globs", globs.len()), each, CHECK_TARGET);
            times.push(each.as_secs_f64());
        }
        let growth = times[2] / times[0];
        println!("{:<40} {growth:>9.2}x  (target {GROWTH_TARGET}x)", "  growth");
    }
    Ok(())
}

/// Every rule is in one folder, which is the worst case. Also returns paths below 1,000 of them, in scattered order.
fn policy_with(os: Os, rules: usize, globs: &[&str]) -> Result<(Policy, Vec<AbsPath>)> {
    let home = AbsPath::unix_root().join("home/me");
    let (workspace, mut disk, mut profile) = (home.join("project"), MemoryDisk::default(), Profile::workspace());
    disk.add(workspace.clone(), Node::Folder);
    let name = |number: usize| format!("packages/package-{number}");
    (0..rules).for_each(|number| profile.add(Entry::new(EntryPath::Path(name(number)), Access::Read)));
    globs.iter().for_each(|glob| profile.add(Entry::new(EntryPath::Glob((*glob).into()), Access::Deny)));
    let paths = (0..1_000).map(|step| workspace.join(name(step * 7_919 % rules)).join("src/Main.rs")).collect();
    Ok((Policy::resolve(&profile.into(), &Site::new(os, workspace, home), &disk)?, paths))
}

/// The median of many batches, for one call.
fn time<T>(batch: u32, mut call: impl FnMut() -> T) -> Duration {
    let mut one_batch = || {
        let start = Instant::now();
        (0..batch).for_each(|_| drop(black_box(call())));
        start.elapsed() / batch
    };
    median((0..SAMPLES).map(|_| one_batch()).collect())
}

fn median<T: Ord>(mut samples: Vec<T>) -> T {
    samples.sort();
    samples.swap_remove(samples.len() / 2)
}

fn report(name: &str, time: Duration, target: Duration) {
    println!("{name:<40} {time:>10.1?}  (target {target:?}){}", if time < target { "" } else { "  MISSED" });
}
