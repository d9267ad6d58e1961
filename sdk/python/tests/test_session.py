import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hedgerow
from hedgerow import PIPE, STDOUT


def test_run_gives_output_and_status(session, scene):
    (scene.workspace / "sub").mkdir()
    line = "pwd; echo $GREETING >&2; exit 3"
    result = session.run(line, shell=True, capture_output=True, text=True, cwd="sub", env={"GREETING": "grüß"})
    assert (result.returncode, result.stdout, result.stderr) == (3, f"{scene.workspace}/sub\n", "grüß\n")
    assert "write-confined" in result.outcome.guarantees
    assert session.run("echo 1; echo 2 >&2; echo 3", shell=True, stdout=PIPE, stderr=STDOUT).stdout == b"1\n2\n3\n"


def test_output_is_inherited_by_default(session, capfd):
    assert session.run("echo out; echo err >&2", shell=True).stdout is None
    assert capfd.readouterr() == ("out\n", "err\n")


def test_large_binary_input_comes_back_intact(session):
    data = os.urandom(5 << 20)
    assert session.run(["cat"], input=data, capture_output=True).stdout == data
    assert session.run(["true"], input=data).returncode == 0
    assert session.popen(["cat"], stdin=PIPE, stdout=PIPE).communicate(data) == (data, None)


def test_failures_are_those_of_subprocess(session):
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        session.run(["no-such-program"])
    with pytest.raises(subprocess.CalledProcessError):
        session.run(["false"], check=True)
    with pytest.raises(subprocess.TimeoutExpired):
        session.run(["sleep", "600"], timeout=0.05)
    for bad in ([], ["echo", "\udcff"], ["echo", "x" * (9 << 20)]):
        with pytest.raises(ValueError):
            session.run(bad)
    assert session.run("kill -USR1 $$", shell=True).returncode == -signal.SIGUSR1


def test_a_wrong_policy_is_refused(scene):
    with pytest.raises(TypeError, match="denny"):
        hedgerow.Session(scene.workspace, denny=["secret"])
    with pytest.raises(hedgerow.HedgerowError, match="no-such-profile"):
        hedgerow.Session(scene.workspace, profile="no-such-profile")


def test_keywords_set_the_policy(scene):
    (scene.workspace / ".env").write_text("secret")
    with hedgerow.Session(scene.workspace, write=[scene.outside], deny="**/.env") as session:
        result = session.run(f"touch {scene.outside}/made; cat .env", shell=True, capture_output=True)
        assert (scene.outside / "made").exists() and b"secret" not in result.stdout
        assert not session.check("read", ".env") and session.check("write", scene.outside)
        assert not session.check("connect", "example.com:443")
        assert str(scene.outside) in session.context()
        assert session.explain(["true"])["should_sandbox"] is True


def test_only_what_was_asked_and_granted_is_allowed(session, scene):
    a, b = scene.outside / "a", scene.outside / "b"
    denied = session.run(["touch", a / "file", b / "file"], capture_output=True)
    assert [denial.grant for denial in denied.denials] == [["--write", str(a)], ["--write", str(b)]]
    request = session.request([flag for denial in denied.denials for flag in denial.grant])
    assert not session.check("write", a)
    granted = {"file_system": {"write": [str(a)]}, "network": {"enabled": True}}
    assert session.approve(request, granted) == [["--write", str(a)]]
    session.run(["touch", a / "file", b / "file"], capture_output=True)
    assert (a / "file").exists() and not (b / "file").exists()
    assert not session.check("connect", "example.com:443")
    with pytest.raises(ValueError, match="no request"):
        session.approve(request)


def test_a_port_of_the_host_can_be_granted_once(session):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]

        def connect():
            return session.run(f"exec 3<>/dev/tcp/127.0.0.1/{port}", shell=True, capture_output=True)

        (denial,) = connect().denials
        assert session.approve(session.request(denial.grant), once=True) == [["--host-port", str(port)]]
        assert [connect().returncode, connect().returncode] == [0, 1]


@pytest.mark.parametrize("network", [False, True])
def test_a_granted_host_only_adds(scene, network):
    with hedgerow.Session(scene.workspace, network=network) as session:
        request = session.request(["--allow-host", "a.example.com", "--allow-host", "b.example.com"])
        session.approve(request, ["--allow-host", "a.example.com", "--allow-host", "c.example.com"])
        allowed = [bool(session.check("connect", f"{name}.example.com:443")) for name in "abc"]
        assert allowed == [True, network, network]


def test_each_command_gets_the_policy_as_it_is_then(scene):
    with hedgerow.Session(scene.workspace, deny=["**/*.key"]) as session:
        for number in range(3):
            for name in (f"{number}.key", f"{number}.txt"):
                (scene.workspace / name).write_text(name)
            read = session.run(["cat", f"{number}.key", f"{number}.txt"], capture_output=True, text=True)
            assert read.stdout == f"{number}.txt"
        assert not [path for path in scene.workspace.iterdir() if path.name.startswith(".")]


def test_an_unread_command_waits_and_holds_up_no_other(session, scene):
    with session.popen("head -c 50000000 /dev/zero; touch done", shell=True, stdout=PIPE) as flood:
        assert flood.stdout.read(1) == b"\0"
        with ThreadPoolExecutor(8) as pool:
            echoed = pool.map(lambda number: int(session.run(["echo", str(number)], stdout=PIPE).stdout), range(32))
            assert list(echoed) == list(range(32))
        assert not (scene.workspace / "done").exists()
        assert len(flood.stdout.read()) == 50_000_000 - 1
    assert flood.returncode == 0


def test_closing_the_output_breaks_the_pipe(session):
    with session.popen(["yes"], stdout=PIPE) as process:
        assert process.stdout.readline() == b"y\n"
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("profile", [":workspace", ":danger-full-access"])
def test_a_terminal_resizes_and_interrupts(scene, profile):
    line = "stty size; read; stty size </dev/tty; exec cat"
    with (
        hedgerow.Session(scene.workspace, profile=profile) as session,
        session.popen(line, shell=True, pty=(24, 80)) as process,
    ):
        assert process.stdout.readline() == b"24 80\r\n"
        process.resize(50, 132)
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert [process.stdout.readline() for _ in range(2)] == [b"\r\n", b"50 132\r\n"]
        # Bash goes on after a Ctrl-C that its child outlived, so it must be gone first.
        process.stdin.write(b"x\n")
        process.stdin.flush()
        assert [process.stdout.readline() for _ in range(2)] == [b"x\r\n"] * 2
        process.stdin.write(b"\x03")
        process.stdin.flush()
        assert process.wait(60) == -signal.SIGINT


@pytest.mark.parametrize("rules", ['extends = ":workspace"', 'filesystem.":root" = "write"\nnetwork.enabled = true'])
def test_a_command_on_a_terminal_leaves_nothing(scene, rules):
    config = scene.outside / "config.toml"
    config.write_text(f'[permissions.own]\n{rules}\nlimits.output = "1K"')
    with (
        hedgerow.Session(scene.workspace, config=config, profile="own") as session,
        session.popen(f"trap '' HUP; ({scene.sleeper}) & read", shell=True, pty=(24, 80)) as process,
    ):
        scene.eventually(scene.sleepers)
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert (process.wait(60), process.outcome.left_running) == (0, False)
        scene.eventually(lambda: not scene.sleepers())


def test_a_signal_can_be_handled(session):
    with session.popen("trap 'exit 7' TERM; echo ready; sleep 600 & wait", shell=True, stdout=PIPE) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
        process.terminate()
        assert process.wait() == 7


def test_closing_ends_every_process(session, scene):
    process = session.popen(f"setsid bash -c '{scene.sleeper}' & {scene.sleeper}", shell=True)
    scene.eventually(lambda: scene.sleepers() == 2)
    session.close()
    assert (scene.sleepers(), process.returncode) == (0, -signal.SIGKILL)
    with pytest.raises(hedgerow.HedgerowError, match="closed"):
        session.run(["true"])


def test_a_killed_client_leaves_no_process(scene):
    script = "import hedgerow, sys; hedgerow.Session().run(sys.argv[1], shell=True)"
    with subprocess.Popen([sys.executable, "-c", script, scene.sleeper], cwd=scene.workspace) as client:
        scene.eventually(scene.sleepers)
        client.kill()
    scene.eventually(lambda: not scene.sleepers())


def test_commands_leak_nothing(session, scene):
    server = Path(f"/proc/{session._remote.connection.server.pid}")

    def held():
        return [len(os.listdir(server / part)) for part in ("fd", "task")]

    session.run(["true"])
    before = held()
    for _ in range(30):
        session.run(["cat"], input=b"x", capture_output=True)
        session.run(["true"], pty=(1, 1))
        with pytest.raises(FileNotFoundError):
            session.run(["no-such-program"], input=b"x")
    # The server keeps up to four idle threads.
    scene.eventually(lambda: all(now <= then + 4 for now, then in zip(held(), before, strict=True)))
    assert not session._remote.connection.listeners


def test_a_server_stays_until_it_is_stopped(session, scene):
    def fetch():
        return session.run(scene.FETCH, shell=True, capture_output=True).stdout

    assert session.run(scene.SERVE, shell=True, capture_output=True).outcome.left_running
    assert fetch() == b"served\n"
    [live] = session.live_commands()
    assert live.has_ended and live.command[-1] == scene.SERVE
    assert session.stop(live.pid) and not session.stop(live.pid)
    assert (fetch(), session.live_commands()) == (b"", [])
    session.run(f"({scene.sleeper}) &", shell=True)
    scene.eventually(scene.sleepers)
    session.close()
    assert not scene.sleepers()


def test_the_outcome_names_the_limit(scene):
    config = scene.outside / "config.toml"
    config.write_text('[permissions.small]\nextends = ":workspace"\nlimits = { output = "1K", processes = 8 }')
    with hedgerow.Session(scene.workspace, config=config, profile="small") as session:
        for line, limit, length in [
            ("head -c 1024 /dev/zero", None, 1024),
            ("head -c 1025 /dev/zero", "output", 1024),
            ("yes >&2 & yes", "output", 1024),
            ("for n in {1..9}; do sleep 600 & done; wait", "processes", 0),
        ]:
            result = session.run(line, shell=True, capture_output=True)
            assert (result.outcome.limit_hit, len(result.stdout + result.stderr)) == (limit, length), line


def test_git_work_arrives_from_commands_and_from_what_they_leave(scene):
    def outside(line):
        return subprocess.check_output(line, shell=True, cwd=scene.workspace, text=True)

    outside("git init -q; git config user.name test; git config user.email test@example.com")
    commit = "git commit -q --allow-empty -m"
    with hedgerow.Session(scene.workspace, git=True) as session:
        [warning] = session.run(f"{commit} first; git update-ref refs/odd/one @", shell=True).outcome.warnings
        assert "refs/odd/one stays in the sandbox" in warning and outside("git log --format=%s") == "first\n"
        session.run(f"(until test -e go; do sleep 0.01; done; {commit} late; touch done) &", shell=True)
        outside("touch go")
        scene.eventually((scene.workspace / "done").exists)
    assert outside("git log --format=%s") == "late\nfirst\n"
