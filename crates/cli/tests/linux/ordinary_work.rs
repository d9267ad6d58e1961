//! What must just work under the default profile.

use crate::fixture::{Fixture, as_each_user, as_each_user_in, has_namespaces};

const REPOSITORY: &str = "git init -q . && echo one >tracked && git add . && git commit -qm first";

#[test]
fn git_reads_and_cleans() {
    as_each_user(|fixture| {
        fixture.outside(&format!("{REPOSITORY}; echo two >>tracked; mkdir junk; touch junk/a"));
        let reads = "git status --porcelain; git log --format=%s; git diff --stat; git grep one; git blame -s tracked";
        assert_eq!(fixture.inside(&[], reads), fixture.outside(reads));
        assert_eq!(fixture.inside(&[], "git clean -fd"), "Removing junk/\n");
        fixture.outside("echo built >>.git/info/exclude; touch built");
        assert_eq!(fixture.inside(&[], "git status --porcelain; git clean -fdx 2>&1"), " M tracked\nRemoving built\n");
        assert_eq!(fixture.inside(&[], "find -L . -type l; grep -Rq not-anywhere . || echo $?"), "1\n");
        fixture.inside(&[], "cp -a . $TMPDIR/copy; git -C $TMPDIR/copy add -A; rm -r $TMPDIR/copy");
    });
}

#[test]
fn git_cleans_a_linked_worktree() {
    let fixture = Fixture::new();
    fixture.outside(&format!("cd $OUTSIDE; {REPOSITORY}; git worktree add -q ../ws"));
    for flags in [&[][..], &["--git"]] {
        fixture.outside("touch built");
        assert_eq!(fixture.inside(flags, "git clean -fdx 2>&1; git status --porcelain"), "Removing built\n");
    }
}

#[test]
fn a_linked_worktree_and_a_subfolder_find_their_repository() {
    for parent in ["/var/tmp", "/tmp"] {
        as_each_user_in(parent, |fixture| {
            fixture.outside(&format!("cd $OUTSIDE; {REPOSITORY}; git worktree add -q ../ws; mkdir ../ws/sub"));
            assert_eq!(fixture.inside(&[], "git status --porcelain; git log --format=%s"), "first\n");
            assert_eq!(
                fixture.inside(&["--workspace", "sub"], "git status --porcelain; git log --format=%s"),
                "first\n"
            );
        });
    }
}

#[test]
fn make_and_gcc_build_and_debuggers_attach() {
    as_each_user(|fixture| {
        fixture.outside(
            r#"echo 'int n = 1; int main(void) { return n; }' >a.c; printf 'a: a.c\n\tgcc -g -o a a.c\n' >Makefile"#,
        );
        fixture.inside(&[], "make -j2");
        assert!(fixture.inside(&[], "strace -f ./a 2>&1 || true").contains("exited with 1"));
        let session =
            fixture.inside(&[], "gdb -q -batch -ex 'break main' -ex run -ex 'set var n = 7' -ex continue ./a 2>&1");
        assert!(session.contains("exited with code 07"), "{session}");
    });
}

#[test]
fn cargo_builds_and_tests_a_crate_with_a_fetched_dependency() {
    let fixture = Fixture::new();
    fixture.outside(
        r#"mkdir src; printf '[package]\nname = "a"\nedition = "2021"\n[dependencies]\nitoa = "1"\n' >Cargo.toml
           echo '#[test] fn formats() { assert_eq!(itoa::Buffer::new().format(7), "7"); }' >src/lib.rs"#,
    );
    // Building these tests has fetched the dependency. The sandbox may read that store, and cannot write it.
    let store = std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), Into::into);
    let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap().display();
    let mut command = fixture.confined(&[], &format!("PATH={toolchain}:$PATH cargo test --offline 2>&1"));
    let printed = crate::fixture::text(&command.env("CARGO_HOME", store).output().unwrap().stdout);
    assert!(printed.contains("1 passed"), "{printed}");
}

#[test]
fn python_makes_a_venv_and_runs_pools_managers_and_asyncio() {
    const SUITE: &str = r#"
import asyncio, multiprocessing, os, pty, socket, time, pytest

@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(abs, [-1]) == [1]

def test_manager():
    with multiprocessing.Manager() as manager:
        assert manager.dict(a=1)["a"] == 1

def test_asyncio():
    assert asyncio.run(asyncio.to_thread(abs, -1)) == 1

@pytest.mark.parametrize("family, address", [
    (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "own.sock"), (socket.AF_UNIX, os.environ["TMPDIR"] + "/own.sock"), (socket.AF_UNIX, ""),
])
def test_own_server(family, address):
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address)
        server.listen()
        client.connect(server.getsockname())
        client.send(b"x")
        assert server.accept()[0].recv(1) == b"x"

def test_pty():
    master, slave = pty.openpty()
    os.write(os.open(os.ttyname(slave), os.O_WRONLY), b"x")
    assert os.read(master, 1) == b"x"

def test_rename_between_folders(tmp_path):
    for base in (str(tmp_path), "."):
        os.makedirs(base + "/a/b")
        os.rename(base + "/a/b", base + "/b")
        assert os.path.isdir(base + "/b")

def test_message_queue():
    import ctypes
    assert ctypes.CDLL(None).mq_open(b"/queue", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0
"#;
    as_each_user(|fixture| {
        std::fs::write(fixture.path("ws/test_suite.py"), SUITE).unwrap();
        let line =
            "python3 -m venv --without-pip --system-site-packages venv; venv/bin/python -m pytest -q test_suite.py";
        // Without a mount namespace, message queues need the host to have mounted theirs.
        let has_queues = has_namespaces() || fixture.outside("cat /proc/mounts").contains(" /dev/mqueue ");
        let (choice, passed) = if has_queues { ("", "12 passed") } else { ("-k 'not message_queue'", "11 passed") };
        assert!(fixture.inside(&[], &format!("{line} {choice}")).contains(passed));
    });
}

#[test]
fn node_talks_to_its_children() {
    as_each_user(|fixture| {
        let line = r#"echo 'process.send("b")' >child.js
            node -e 'const c = require("child_process"); console.log(c.execFileSync("echo", ["a"]) + ""); c.fork("child.js").on("message", m => console.log(m))'"#;
        assert_eq!(fixture.inside(&[], line), "a\n\nb\n");
    });
}

#[test]
fn the_shell_has_its_usual_devices() {
    as_each_user(|fixture| {
        let line = "cat <(echo a); mkfifo f; echo b >f & cat f; echo c >/dev/shm/$$; cat /dev/shm/$$; rm /dev/shm/$$
            echo d | cat /dev/stdin; head -c1 /dev/urandom >/dev/null; cat <<<e";
        assert_eq!(fixture.inside(&[], line), "a\nb\nc\nd\ne\n");
        assert_eq!(fixture.outside("hedgerow run -- cat <(echo a)"), "a\n");
        fixture.outside("hedgerow run -- sh -c 'echo a >/dev/stdout' >$OUTSIDE/log");
        assert_eq!(fixture.read("outside/log"), "a\n");
        let to_fifo =
            "cd $OUTSIDE; mkfifo f; cat f & hedgerow run --workspace ../ws -- sh -c 'echo a >/dev/stdout' >f; wait";
        assert_eq!(fixture.outside(to_fifo), "a\n");
    });
}

#[test]
fn temp_files_last_between_commands_and_belong_to_one_workspace() {
    for parent in ["/var/tmp", "/tmp"] {
        as_each_user_in(parent, |fixture| {
            let file = fixture.inside(&[], "file=$(mktemp); echo kept >$file; chmod 0 $TMPDIR; printf $file");
            assert_eq!(fixture.inside(&[], &format!("cat {file}")), "kept\n");
            let search = format!("cat {file} 2>/dev/null || grep -rs kept ~/.cache || echo none");
            assert_eq!(fixture.inside(&["--workspace", "../outside"], &search), "none\n");
        });
    }
}

#[test]
fn tools_that_look_for_secrets_keep_working() {
    as_each_user(|fixture| {
        fixture.outside("cd; mkdir .ssh .docker; echo secret | tee .netrc .ssh/key .docker/config.json; echo public >.ssh/known_hosts");
        assert_eq!(fixture.inside(&[], "cd; cat .netrc .docker/config.json .ssh/known_hosts"), "{}\npublic\n");
        // Only a mount can show part of a folder.
        let listed = if has_namespaces() { "known_hosts\n" } else { "" };
        assert_eq!(fixture.inside(&[], "ls ~/.ssh || true"), listed);
    });
}

#[test]
fn odd_workspace_names_and_a_missing_home_work() {
    as_each_user(|fixture| {
        let line = r#"mkdir $'a b[*]\n\xff'; cd $'a b[*]\n\xff'; echo secret >.env
            hedgerow run --deny '**/.env' -- sh -c 'echo a >f; cat f .env 2>/dev/null' || ls -A"#;
        assert_eq!(fixture.outside(line), "a\n.env\nf\n");
        assert_eq!(fixture.outside("XDG_CACHE_HOME=$OUTSIDE HOME=/nonexistent hedgerow run -- echo a"), "a\n");
    });
}

#[test]
fn the_command_has_the_callers_processors() {
    let (fixture, line) = (Fixture::new(), "grep Cpus_allowed_list /proc/self/status");
    assert_eq!(fixture.inside(&[], line), fixture.outside(line));
}
