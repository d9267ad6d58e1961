"""`hedgerow mcp` with the official client, in both ways that the protocol has of asking a person."""

import asyncio
import os

import pytest
from mcp import Client, StdioServerParameters, types


@pytest.fixture(params=["legacy", "auto"])
def connect(request, scene):
    def connect(test, answer=None, flags=()):
        async def elicit(_, params):
            return answer(params)

        async def main():
            arguments = ["mcp", "--workspace", str(scene.workspace), *flags]
            server = StdioServerParameters(command=scene.executable, args=arguments, env=dict(os.environ))
            async with Client(server, mode=request.param, elicitation_callback=answer and elicit) as client:
                assert (client.protocol_version >= "2026-07-28") == (request.param == "auto")
                await test(client)

        asyncio.run(main())

    return connect


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def test_run_is_described_bounded_and_timed(connect, scene):
    async def test(client):
        assert f"<root>{scene.workspace}</root>" in client.instructions
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools["run"].input_schema["properties"]) == {"command", "cwd", "timeout"}
        (scene.workspace / "sub").mkdir()
        result = await call(client, "run", command="seq 200000; pwd >&2; cat; exit 3", cwd="sub")
        assert (result["exit_code"], result["stderr"]) == (3, f"{scene.workspace}/sub\n")
        assert result["stdout"].startswith("1\n2\n") and result["stdout"].endswith("\n200000\n")
        assert len(result["stdout"]) < 17_000
        assert (await call(client, "run", command="sleep 600", timeout=0.05))["timed_out"]

    connect(test)


def test_the_output_limit_ends_a_flood(connect, scene):
    config = scene.outside / "config.toml"
    config.write_text('[permissions.small]\nextends = ":workspace"\nlimits = { output = "1K" }')

    async def test(client):
        result = await call(client, "run", command="yes")
        assert (result["limit_hit"], result["stdout"]) == ("output", "y\n" * 512)

    connect(test, flags=["--config", str(config), "--profile", "small"])


def test_the_person_approves_a_part(connect, scene):
    a, b = scene.outside / "a", scene.outside / "b"

    def tick_a(params):
        assert "\nforged" not in params.message
        boxes = params.requested_schema["properties"]
        ticks = {name: box["title"] == f"--write {a}" for name, box in boxes.items()}
        return types.ElicitResult(action="accept", content=ticks)

    async def test(client):
        denials = (await call(client, "run", command=f"touch {a}/file {b}/file"))["denials"]
        grant = [flag for denial in denials for flag in denial["grant"]]
        answer = await call(client, "request_permissions", grant=grant, reason="because\nforged")
        assert answer == {"granted": [["--write", str(a)]], "not_granted": [["--write", str(b)]]}
        await call(client, "run", command=f"touch {a}/file {b}/file")
        assert (a / "file").exists() and not (b / "file").exists()

    connect(test, tick_a)


@pytest.mark.parametrize("action", ["decline", "cancel", None])
def test_without_consent_nothing_is_granted(connect, scene, action):
    async def test(client):
        result = await client.call_tool("request_permissions", {"grant": ["--write", str(scene.outside)]})
        assert result.structured_content["granted"] == [] if action else result.is_error
        assert not (await call(client, "check", operation="write", target=str(scene.outside)))["allowed"]
        assert (await call(client, "check", operation="read", target=str(scene.outside)))["allowed"]

    connect(test, action and (lambda _: types.ElicitResult(action=action, content={"allow_01": True})))


def test_arguments_never_change_the_policy(connect, scene):
    async def test(client):
        for tool, arguments in [
            ("run", {"command": "true", "workspace": str(scene.outside)}),
            ("request_permissions", {"grant": ["--network"], "approved": True}),
            ("request_permissions", {"grant": ["--workspace", str(scene.outside)]}),
        ]:
            assert (await client.call_tool(tool, arguments)).is_error
        result = await call(client, "run", command="echo started; touch file", cwd=str(scene.outside))
        assert result["stdout"] == "started\n" and not (scene.outside / "file").exists()

    connect(test, lambda _: pytest.fail("the person was asked"))


def test_jobs_are_read_stopped_and_end_with_the_client(connect, scene):
    async def test(client):
        first = (await call(client, "start_job", command=f"echo ready; {scene.sleeper}"))["job"]
        await call(client, "start_job", command=scene.sleeper)
        while not (read := await call(client, "read_job", job=first, wait=0.02))["stdout"]:
            pass
        assert read == {"running": True, "stdout": "ready\n", "stderr": ""}
        stopped = await call(client, "stop_job", job=first)
        assert (stopped["running"], stopped["signal"], stopped["stdout"]) == (False, 9, "")
        assert len((await call(client, "list_jobs"))["jobs"]) == 1
        scene.eventually(lambda: scene.sleepers() == 1)

    connect(test)
    scene.eventually(lambda: not scene.sleepers())


def test_cancelling_a_call_kills_its_command(connect, scene):
    async def test(client):
        task = asyncio.create_task(client.call_tool("run", {"command": scene.sleeper}))
        await asyncio.to_thread(scene.eventually, scene.sleepers)
        task.cancel()
        await asyncio.to_thread(scene.eventually, lambda: not scene.sleepers())

    connect(test)


def test_a_server_that_run_leaves_is_a_job(connect, scene):
    async def test(client):
        started = await call(client, "run", command=scene.SERVE)
        assert (started["exit_code"], started["left_running"]) == (0, True)
        fetched = await call(client, "run", command=scene.FETCH)
        assert fetched["stdout"] == "served\n" and "job" not in fetched
        job = started["job"]
        assert (await call(client, "list_jobs"))["jobs"] == [{"job": job, "command": scene.SERVE, "running": True}]
        while "GET /page" not in (await call(client, "read_job", job=job))["stderr"]:
            await asyncio.sleep(0.01)
        assert not (await call(client, "stop_job", job=job))["left_running"]
        assert (await call(client, "run", command=scene.FETCH))["stdout"] == ""
        assert (await call(client, "list_jobs"))["jobs"] == []

    connect(test)
