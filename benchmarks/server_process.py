"""Run a LangGraph-compatible server as a child process on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import httpx

PROJECT_ROOT = Path(__file__).parent.parent
STARTUP_TIMEOUT = 120
# Inherited values of these would send a benchmark to the user's provider, store or tracing service.
EXCLUDED_PREFIXES = ("OPENAI_", "SELF_DEMOS_", "LANGSMITH_", "LANGCHAIN_", "REDIS_", "OTEL_")


class ServerProcess:
    """A context manager that starts the server, and kills it on exit.

    Args:
        command: A Python module and its arguments, to which `--host` and `--port` are appended.
        health_path: A route that responds once the server is ready.
        directory: The working directory, which also receives the log.
        variables: Environment variables to add.
    """

    def __init__(self, command: str, health_path: str, directory: Path, variables: dict[str, str]) -> None:
        port = find_free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = [sys.executable, "-m", *command.split(), "--host", "127.0.0.1", "--port", str(port)]
        self._health_path = health_path
        self._log_path = directory / f"{port}.log"
        self._environment = get_isolated_environment() | variables

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Start the process and wait until it is ready. Raise `RuntimeError` with its log if it fails."""
        with self._log_path.open("a") as log:
            self._process = subprocess.Popen(
                self._command,
                cwd=self._log_path.parent,
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + STARTUP_TIMEOUT
        try:
            while self._process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if httpx.get(self.url + self._health_path).is_success:
                        return
                time.sleep(0.2)
            raise RuntimeError(f"The server did not start:\n{self._log_path.read_text()}")
        except BaseException:  # In its own session, the process does not receive Ctrl-C.
            self.kill()
            raise

    def kill(self) -> None:
        """Send SIGKILL to the process and its children."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get_isolated_environment() -> dict[str, str]:
    """Return this process's environment without provider, store and tracing settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_PREFIXES)}


def write_server_config(directory: Path, extra_graphs: dict[str, str] | None = None, **options: Any) -> None:
    """Copy the project's `langgraph.json` to `directory`, with absolute paths and the given additions."""
    config = json.loads((PROJECT_ROOT / "langgraph.json").read_text())
    graphs = {name: str(PROJECT_ROOT / path) for name, path in config["graphs"].items()} | (
        extra_graphs or {}
    )
    (directory / "langgraph.json").write_text(json.dumps(config | {"graphs": graphs} | options))
