import asyncio
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from self_demos.core.errors import UsageError
from self_demos.tools import from_mcp

SERVER_SCRIPT = str(Path(__file__).parents[2] / "support/mcp_notes.py")
API_KEY = "key-of-alice"
STDIO_SETTINGS = {"command": sys.executable, "args": [SERVER_SCRIPT], "env": {"API_KEY": API_KEY}}


def load_tools(source, **options):
    return {tool.name: tool for tool in from_mcp(source, **options)}


def call_tool(tool, **args):
    return tool.invoke({"type": "tool_call", "id": "1", "name": tool.name, "args": args})


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


@contextmanager
def run_http_server(listener):
    fd = listener.fileno()
    with subprocess.Popen([sys.executable, SERVER_SCRIPT, str(fd)], pass_fds=[fd]) as process:
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            process.kill()


@pytest.fixture(scope="module", params=["stdio", "http"])
def tools(request):
    if request.param == "stdio":
        yield load_tools({"mcpServers": {"notes": STDIO_SETTINGS}})
        return
    with socket.create_server(("127.0.0.1", 0)) as listener, run_http_server(listener) as url:
        yield load_tools({"mcpServers": {"notes": {"url": url, "headers": {"Authorization": API_KEY}}}})


def test_read_only_hint_sets_metadata(tools):
    assert {name for name, tool in tools.items() if tool.metadata["read_only"]} == {
        "get_pid",
        "get_key",
        "wait_for_calls",
    }
    assert tools["notes_echo"].metadata == {"read_only": False, "toolset": "mcp:notes"}


def test_connection_is_shared_across_event_loops(tools):
    async def call_sync_and_async():
        return tools["get_pid"].invoke({}), await tools["get_pid"].ainvoke({})

    [pid] = {
        tools["get_pid"].invoke({}),
        *asyncio.run(call_sync_and_async()),
        *asyncio.run(call_sync_and_async()),
    }
    assert is_running(int(pid))


async def test_async_calls_run_concurrently(tools):
    assert (
        await asyncio.gather(*(tools["wait_for_calls"].ainvoke({"count": 10}) for _ in range(10)))
        == ["released"] * 10
    )


def test_reserved_argument_names(tools):
    assert call_tool(tools["notes_echo"], config="a", run_manager="b").content == "ab"


def test_tool_error_is_returned(tools):
    message = call_tool(tools["reject_call"])
    assert message.status == "error"
    assert "date must be YYYYMMDD" in message.content


def test_cyclic_schema_and_image_result(tools):
    tree = {"children": [{"children": [{"children": []}]}]}
    validator = Draft202012Validator(tools["draw_tree"].args_schema)
    assert "$ref" not in json.dumps(validator.schema)
    assert validator.is_valid({"tree": tree})
    assert not validator.is_valid({"tree": {"children": [1]}})
    assert call_tool(tools["draw_tree"], tree=tree).content == "[image/png content is not shown.]"


def test_credentials_are_sent_and_redacted(tools):
    assert call_tool(tools["get_key"]).content == f"{len(API_KEY)} characters: [redacted]"
    assert API_KEY not in repr(tools)


def test_stdio_server_restarts_without_retrying_call(tmp_path):
    tools = load_tools(shlex.join([sys.executable, SERVER_SCRIPT]))
    message = call_tool(tools["write_and_exit"], path=str(tmp_path / "log"))
    assert message.status == "error"
    assert "may have taken effect" in message.content

    restarted_pid = int(call_tool(tools["get_pid"]).content)
    os.kill(restarted_pid, signal.SIGKILL)
    while is_running(restarted_pid):
        time.sleep(0.01)
    # A call that races with the server's exit may fail, but the next one restarts the server.
    assert any(call_tool(tools["get_pid"]).status == "success" for _ in range(2))
    assert (tmp_path / "log").read_text() == "once"


def test_http_client_reconnects(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with run_http_server(listener) as url:
            tools = load_tools(url)
            assert call_tool(tools["write_and_exit"], path=str(tmp_path / "log")).status == "error"
        with run_http_server(listener):
            assert call_tool(tools["get_pid"]).status == "success"
    assert (tmp_path / "log").read_text() == "once"
    assert call_tool(tools["get_pid"]).status == "error"


def test_server_stops_at_exit():
    program = f"from self_demos.tools import from_mcp; print(from_mcp({SERVER_SCRIPT!r})[0].invoke({{}}))"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not is_running(int(process.stdout))
    assert not process.stderr


async def test_settings_file_with_multiple_servers(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", API_KEY)
    servers = {
        "home": STDIO_SETTINGS | {"env": {"API_KEY": "${NOTES_KEY}"}},
        "at work": STDIO_SETTINGS | {"env": {"API_KEY": "${NOT_SET:-abc}"}},
        "old": {"command": "absent", "disabled": True},
    }
    path = tmp_path / "my settings.json"
    path.write_text(json.dumps({"mcpServers": servers}, indent=2), "utf-8-sig", newline="\r\n")
    tools = load_tools(str(path))
    assert await tools["home_get_key"].ainvoke({}) == f"{len(API_KEY)} characters: [redacted]"
    assert await tools["at_work_get_key"].ainvoke({}) == "3 characters: abc"


def make_settings(**settings):
    return {"mcpServers": {"notes": settings}}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "The MCP source is empty"),
        ("server 'unclosed", "No closing quotation"),
        ("absent.json", "Cannot read absent.json"),
        ("./no-such-server --token " + API_KEY, "No such file"),
        (
            [sys.executable, "-c", "import sys; sys.exit(sys.argv[2] + ' expired')", "--token", API_KEY],
            "expired",
        ),
        ({"notes": STDIO_SETTINGS}, 'needs "mcpServers"'),
        ({"mcpServers": {}}, "no enabled MCP server"),
        (make_settings(args=[API_KEY]), 'needs a "command" or a "url"'),
        (make_settings(command="server", args=API_KEY), "args: Input should be a valid list"),
        (make_settings(command="server", env={"KEY": "${NOT_SET}"}), "Set the environment variable NOT_SET"),
        ("http://[", "is malformed"),
        (make_settings(url=f"127.0.0.1/mcp?key={API_KEY}"), "must start with http"),
    ],
)
def test_invalid_settings_are_rejected(source, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        from_mcp(source)
    assert API_KEY not in str(raised.value)


def test_startup_timeout():
    with pytest.raises(UsageError, match=r"no response within 0\.2 seconds"):
        from_mcp([sys.executable, "-c", "import sys; sys.stdin.read()"], timeout=0.2)


def test_missing_extra_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastmcp", None)
    with pytest.raises(UsageError, match=r"self-demos\[mcp\]"):
        from_mcp(SERVER_SCRIPT)
