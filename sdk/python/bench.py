"""An open session from each front, against a bare command and bubblewrap. Run it with `scripts/check-sdks bench`.

Each front times itself, and they take turns. An overhead is the time beyond a bare `posix_spawn` and `waitpid`, so a
package's includes what its language costs. bubblewrap gets the mounts that `scripts/bench-launch` gives it.
"""

import contextlib
import itertools
import json
import os
import runpy
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hedgerow

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
LAUNCH = runpy.run_path(str(SCRIPTS / "bench-launch"))
RUNS = int(os.environ.get("BENCH_RUNS", 100))
SOAK = int(os.environ.get("BENCH_SOAK", 10_000))
BURST = 20
TRUE = ["/bin/true"]
STREAMED = 10**9
FLOOD = ["head", "-c", str(STREAMED), "/dev/zero"]


class Front:
    def time(self, command, count=1, watch=False):
        """The milliseconds that one of `count` runs takes, with its output read."""
        start = time.perf_counter()
        for _ in range(count):
            assert self.run(command, watch) == 0
        return (time.perf_counter() - start) * 1e3 / count


def read_to_end(process):
    buffer = bytearray(1 << 18)
    with process:
        while process.stdout.readinto(buffer):
            pass
    return process.returncode


class Spawned(Front):
    def __init__(self, *prefix):
        self.prefix, self.environment = prefix, dict(os.environ)

    def run(self, command, _):
        words = [*self.prefix, *command]
        if command is FLOOD:
            return read_to_end(subprocess.Popen(words, stdout=subprocess.PIPE))
        return os.waitpid(os.posix_spawn(words[0], words, self.environment), 0)[1]


class Python(Front):
    def __init__(self, session):
        self.session = session

    def run(self, command, watch):
        if command is FLOOD:
            return read_to_end(self.session.popen(command, stdout=hedgerow.PIPE, watch=watch))
        return self.session.run(command, capture_output=True, watch=watch).returncode


def encode(message):
    return json.dumps(message).encode() + b"\n"


class Peer(Front):
    def __init__(self, stack, *command):
        self.process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.ids = itertools.count(1)

    def send(self, message):
        os.write(self.process.stdin.fileno(), encode(message))

    def call(self, method, **params):
        self.send({"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params})
        return json.loads(self.process.stdout.readline())["result"]


class SelfTimed(Peer):
    def time(self, command, count=1, watch=False):
        self.send([command, count, watch])
        return float(self.process.stdout.readline())


class Serve(Peer):
    def __init__(self, stack, executable):
        super().__init__(stack, executable, "serve")
        self.call("initialize", version=1, binary=True)
        self.call("session.open")

    def time(self, command, count=1, watch=False):
        """From the request's write to the outcome's arrival. What a client's own JSON costs shows under Python."""
        spawns = [{"session": 1, "process": next(self.ids), "command": command, "watch": watch} for _ in range(count)]
        requests = [encode({"jsonrpc": "2.0", "id": 0, "method": "process.spawn", "params": it}) for it in spawns]
        start = time.perf_counter()
        outcomes = [self.outcome_of(request) for request in requests]
        elapsed = time.perf_counter() - start
        assert all(json.loads(outcome)["params"]["outcome"]["exit_code"] == 0 for outcome in outcomes)
        return elapsed * 1e3 / count

    def outcome_of(self, request):
        os.write(self.process.stdin.fileno(), request)
        endings, output = 0, self.process.stdout
        assert b'"result"' in output.readline()
        while endings < 3:
            if b'"process.output"' in (line := output.readline()):
                output.read(json.loads(line)["params"]["length"])
                continue
            endings += 1
            if b'"process.exit"' in line:
                outcome = line
        return outcome


class Mcp(Peer):
    def __init__(self, stack, executable):
        super().__init__(stack, executable, "mcp")
        self.call("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "b", "version": "1"})
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def run(self, command, _):
        answer = self.call("tools/call", name="run", arguments={"command": " ".join(command)})
        return answer["structuredContent"]["exit_code"]


def compare(title, fronts, rounds, count):
    print(f"{title}: median ms, and overhead as a share of bubblewrap's")
    for watch in (False, True):
        # MCP always watches, and its command is a shell line.
        times = {name: [] for name in fronts if watch or name != "MCP"}
        # A session builds ahead for a command like its last, so the first round only tells it which kind comes.
        for _, name in itertools.product(range(1 + rounds), times):
            time.sleep(0.03)
            times[name].append(fronts[name].time(TRUE, count, watch))
        medians = {name: statistics.median(samples[1:]) for name, samples in times.items()}
        peer = medians["bubblewrap"] - medians["bare"]
        for name, median in medians.items():
            overhead = median - medians["bare shell" if name in ("MCP", "bare shell") else "bare"]
            print(f"  {name + ', watching' * watch:22}{median:7.2f}{overhead / peer:7.2f}")


def held(pid):
    """What a server holds once it is at rest."""
    time.sleep(0.3)
    server = Path(f"/proc/{pid}")
    status = dict(line.split(":", 1) for line in (server / "status").read_text().splitlines())
    return {
        "descriptors": len(os.listdir(server / "fd")),
        "threads": int(status["Threads"]),
        "children": sum(len(path.read_text().split()) for path in server.glob("task/*/children")),
        "KiB": int(status["VmRSS"].split()[0]),
        "peak KiB": int(status["VmHWM"].split()[0]),
    }


def in_container(executable, folder):
    """An executable that runs `executable` in the broker tier."""
    wrapper = folder / Path(executable).name
    words = [sys.executable, str(SCRIPTS / "as-host"), "container", executable]
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    wrapper.chmod(0o755)
    return str(wrapper)


def main(library, node_script):
    executable, path = os.environ["HEDGEROW_EXECUTABLE"], os.environ["PATH"]
    for tier, wrap in [("Namespace tier", lambda executable, _: executable), ("Broker tier", in_container)]:
        print(tier)
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            root = Path(folder)
            LAUNCH["make_scene"](root, 0)
            os.chdir(root / "workspace")
            os.environ.clear()
            os.environ.update(HOME=str(root / "home"), PATH=path, HEDGEROW_EXECUTABLE=wrap(executable, root))
            measure(root, wrap(library, root), node_script)


def measure(root, library, node_script):
    executable = os.environ["HEDGEROW_EXECUTABLE"]
    with contextlib.ExitStack() as stack:
        fronts = {
            "bare": Spawned(),
            "bare shell": Spawned("/bin/bash", "-c"),
            "bubblewrap": Spawned(shutil.which("bwrap") or sys.exit("no bwrap"), *LAUNCH["bubblewrap"](root)[1:-1]),
            "library": SelfTimed(stack, library),
            "serve": Serve(stack, executable),
            "MCP": Mcp(stack, executable),
            "Python": Python(stack.enter_context(hedgerow.Session())),
            "Node": SelfTimed(stack, "node", node_script),
        }
        for front in fronts.values():
            front.time(TRUE, RUNS)
        compare("With a pause before each command", fronts, RUNS, 1)
        compare(f"{BURST} commands back to back", fronts, max(RUNS // 10, 3), BURST)

        del fronts["bare shell"]
        print("Streaming, median MB/s")
        passes = [[front.time(FLOOD) for front in fronts.values()] for _ in range(3)]
        for name, times in zip(fronts, zip(*passes, strict=True), strict=True):
            print(f"  {name:20}{STREAMED / 1e3 / statistics.median(times):7.0f}")

        for name in ("serve", "MCP"):
            front = fronts[name]
            before, _, after = held(front.process.pid), front.time(TRUE, SOAK, True), held(front.process.pid)
            print(f"{name} holds {before}\n  and after {SOAK} more commands {after}")


if __name__ == "__main__":
    main(*sys.argv[1:])
