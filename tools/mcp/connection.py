"""The connection to one MCP server. This imports the MCP libraries."""

import asyncio
import atexit
import re
import tempfile
from itertools import pairwise

from fastmcp.client.transports import ClientTransport, StdioTransport
from fastmcp.mcp_config import RemoteMCPServer, StdioMCPServer
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from mcp import MCPError, types
from pydantic import ValidationError

from self_demos.core.documents import Json, is_url
from self_demos.core.errors import UsageError
from self_demos.tools.mcp.listing import RepairingClient
from self_demos.tools.mcp.results import format_result
from self_demos.tools.remote import redact_secrets, submit_coroutine

MAX_STDERR_CHARS = 1_000

_SECRET_NAME = re.compile("auth|cookie|credential|key|pass|secret|token", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"//[^/:]*:([^/]*)@|[?&][^=&]+=([^&]+)")
# The SDK reports an expired HTTP session as an invalid request.
_SESSION_LOST_CODES = (types.CONNECTION_CLOSED, types.INVALID_REQUEST)


class Connection:
    """Connects at first use, and reconnects after the server exits. A call is never sent twice."""

    def __init__(self, server_name: str, settings: Json, timeout: float) -> None:
        self.server_name = server_name
        self._timeout = timeout
        self._secrets = _find_secrets(settings)
        transport = _create_transport(server_name, settings)
        # The server's stderr is only read to explain a failed start.
        self._stderr = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
        if isinstance(transport, StdioTransport):
            transport.log_file = self._stderr
        self._client = RepairingClient(transport, timeout)
        self._connect_lock = asyncio.Lock()
        atexit.register(self.close)

    async def list_tools(self) -> list[types.Tool]:
        """Return the server's tools, or raise `UsageError` if it cannot be reached."""
        try:
            async with await self._get_client() as client:
                return list(await client.list_tools())
        except Exception as error:
            cause = await asyncio.to_thread(self._describe_connection_error, error)
        raise UsageError(f"Cannot connect to the MCP server {self.server_name!r}: {cause}")

    async def call_tool(self, tool_name: str, arguments: Json, config: RunnableConfig) -> str:
        """Call a tool and return its result as text. Raise `ToolException` if it or the server fails."""
        outcome = "The call was not sent."
        try:
            async with await self._get_client() as client:
                outcome = "The call may have taken effect."
                result = await client.call_tool_mcp(tool_name, arguments)
        except Exception as error:
            code = error.code if isinstance(error, MCPError) else types.CONNECTION_CLOSED
            if code in _SESSION_LOST_CODES and not isinstance(self._client.transport, StdioTransport):
                await self._disconnect()
            if code in (types.INVALID_PARAMS, types.METHOD_NOT_FOUND):
                outcome = "The call was rejected."
            cause = redact_secrets(str(error) or type(error).__name__, self._secrets)
            raise ToolException(f"The MCP server {self.server_name!r} failed: {cause}. {outcome}") from None
        text = format_result(result, self._secrets)
        if result.is_error:
            raise ToolException(text or "The tool failed without an error message.")
        return text or "The tool returned no content."

    def close(self) -> None:
        atexit.unregister(self.close)
        submit_coroutine(self._disconnect()).result()
        self._stderr.close()

    async def _get_client(self) -> RepairingClient:
        """Return the client, which the caller enters for each request.

        Entering it reuses the stdio process, or restarts one that has exited. An HTTP session would end at
        each exit, so it is entered one extra time here to keep it open.
        """
        async with self._connect_lock:
            if not isinstance(self._client.transport, StdioTransport) and not self._client.is_connected():
                await self._disconnect()
                await self._client.__aenter__()  # type: ignore[no-untyped-call]
        return self._client

    async def _disconnect(self) -> None:
        # `close` re-raises the error that ended the session, which has already been reported.
        await asyncio.gather(self._client.close(), return_exceptions=True)  # type: ignore[no-untyped-call]

    def _describe_connection_error(self, error: BaseException) -> str:
        while isinstance(error, RuntimeError) and error.__cause__:  # FastMCP's wrappers omit the details.
            error = error.__cause__
        if isinstance(error, TimeoutError):
            error = TimeoutError(f"no response within {self._timeout:g} seconds")
        self._stderr.seek(0)
        stderr = redact_secrets(self._stderr.read(), self._secrets).strip()[-MAX_STDERR_CHARS:]
        hint = f"Its stderr:\n{stderr}" if stderr else "Check its command or URL, and its credentials."
        return f"{redact_secrets(str(error), self._secrets)}. {hint}"


def _create_transport(server_name: str, settings: Json) -> ClientTransport:
    if "command" not in settings and not is_url(settings["url"]):
        raise UsageError(f"The url of the MCP server {server_name!r} must start with http:// or https://.")
    try:
        settings_class = StdioMCPServer if "command" in settings else RemoteMCPServer
        return settings_class.model_validate(settings).to_transport()
    except ValidationError as error:
        # Pydantic's own message quotes the input, which can contain keys.
        causes = "; ".join(f"{detail['loc'][0]}: {detail['msg']}" for detail in error.errors())
        raise UsageError(f"The settings of the MCP server {server_name!r} are invalid. {causes}") from None
    except ValueError:
        raise UsageError(f"The url of the MCP server {server_name!r} is malformed.") from None


def _find_secrets(settings: Json) -> list[str]:
    """Return the values whose name suggests a secret, and the password and query values of any URL."""
    args = settings["args"] if isinstance(settings.get("args"), list) else []
    pairs = [*settings.items(), *pairwise(args), *(arg.partition("=")[::2] for arg in args)]
    for key in ("env", "headers"):
        pairs += settings[key].items() if isinstance(settings.get(key), dict) else []
    pairs = [(name, value) for name, value in pairs if isinstance(value, str)]
    url_secrets = ["".join(groups) for _, value in pairs for groups in _SECRET_IN_URL.findall(value)]
    return [value for name, value in pairs if _SECRET_NAME.search(name)] + url_secrets
