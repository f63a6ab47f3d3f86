"""Sending an operation's request with the user's credentials."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Set
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from pydantic import SecretStr

from self_demos.core.documents import Json, describe_source
from self_demos.core.errors import UsageError
from self_demos.tools.openapi.operations import Operation
from self_demos.tools.openapi.requests import build_request
from self_demos.tools.openapi.responses import format_response, format_status, read_body
from self_demos.tools.openapi.servers import get_origin
from self_demos.tools.remote import redact_secrets

MAX_REDIRECTS = 5

type Credential = str | SecretStr | Callable[[RunnableConfig], str | SecretStr]

# Values such as `application/json` or `2027-01-04` legitimately occur in results.
_NON_SECRET_NAME = re.compile(r"accept.*|content-type|user-agent|.*version|format", re.IGNORECASE)


class ServiceClient:
    """The connection pool of one service's tools. It keeps no other state between calls.

    `api_key_names` holds the lowercase names of the query parameters that the document declares as keys.
    """

    def __init__(
        self,
        headers: Mapping[str, Credential],
        query: Mapping[str, Credential],
        api_key_names: Set[str],
        timeout: float,
    ) -> None:
        self._headers = headers
        self._query = query
        self._api_key_names = api_key_names
        self._timeout = timeout
        rejecting_jar = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        self._http_client = httpx.AsyncClient(cookies=rejecting_jar, timeout=None)

    async def call_operation(
        self, operation: Operation, server_url: httpx.URL, arguments: Json, config: RunnableConfig
    ) -> str:
        """Send one request, and return the response as text with credentials redacted.

        Raises:
            ToolException: The arguments cannot be sent, the connection fails, or the status is not 2xx.
            UsageError: A credential is malformed, or the function that supplies it raises.
        """
        headers = {
            name: await _resolve_credential(name, value, config) for name, value in self._headers.items()
        }
        query = {name: await _resolve_credential(name, value, config) for name, value in self._query.items()}
        fixed_values = [*headers.items(), *query.items(), *server_url.params.items()]
        secrets = [value for name, value in fixed_values if not _NON_SECRET_NAME.fullmatch(name)]
        if server_url.userinfo:
            userinfo = f"{server_url.username}:{server_url.password}"
            secrets += [server_url.password, b64encode(userinfo.encode()).decode()]
        secret_names = {name.lower() for name, _ in fixed_values if not _NON_SECRET_NAME.fullmatch(name)}
        try:
            async with asyncio.timeout(self._timeout):
                request = build_request(operation, server_url, arguments, headers, query)
                response, body = await self._send_request(request)
            text = format_response(response, body, secret_names | self._api_key_names)
            if response.is_success:
                return redact_secrets(text, secrets)
        except ToolException as error:
            text = str(error)
        except (httpx.ConnectError, httpx.InvalidURL, UnicodeError) as error:
            text = f"The request to {server_url.host} was not sent: {error}"
        except TimeoutError:
            text = f"No response within {self._timeout:g} seconds. The request may have taken effect."
        except httpx.HTTPError as error:
            text = f"The connection failed ({error!r}). The request may have taken effect."
        raise ToolException(redact_secrets(text, secrets))

    async def _send_request(self, request: httpx.Request) -> tuple[httpx.Response, str]:
        """Return the final response and its body, following same-origin redirects only."""
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._http_client.send(request, stream=True)
            try:
                body = await read_body(response)
            finally:
                await response.aclose()
            redirect = response.next_request
            if redirect is None:
                return response, body
            if get_origin(redirect.url) != get_origin(request.url):
                target = describe_source(str(redirect.url))
                raise ToolException(
                    f"{format_status(response)}: the cross-origin redirect to {target} was not followed."
                )
            if request.method == "QUERY" and response.status_code == httpx.codes.FOUND:
                # httpx would switch to GET and drop the body, which holds the query.
                redirect = httpx.Request(
                    "QUERY", redirect.url, headers=request.headers, content=request.read()
                )
            if "Cookie" in request.headers:  # httpx drops it at every redirect.
                redirect.headers["Cookie"] = request.headers["Cookie"]
            request = redirect
        raise ToolException(f"The service redirected more than {MAX_REDIRECTS} times.")


async def _resolve_credential(name: str, credential: Credential, config: RunnableConfig) -> str:
    if callable(credential):
        try:
            # It may block, to read a vault or refresh a token.
            credential = await asyncio.to_thread(credential, config)
        except Exception as error:
            raise UsageError(f"The function that supplies {name} raised {type(error).__name__}.") from error
    value = credential.get_secret_value() if isinstance(credential, SecretStr) else credential
    if not (isinstance(value, str) and value.strip().isascii() and value.strip().isprintable()):
        raise UsageError(f"The value of {name} must be one line of ASCII text.")
    return value.strip()
