"""A real `langgraph dev` on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[2]


@contextmanager
def start_dev_server(directory, **extras):
    """Serve the checkout's `langgraph.json` from `directory`, which holds its `.env` and its state."""
    config = json.loads((ROOT / "langgraph.json").read_text()) | extras
    config["graphs"] = {name: str(ROOT / path) for name, path in config["graphs"].items()}
    (directory / "langgraph.json").write_text(json.dumps(config))
    prefixes = ("OPENAI_", "SELF_DEMOS_", "LANGSMITH_", "LANGCHAIN_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)}
    environment |= dict.fromkeys(["LANGGRAPH_CLI_NO_ANALYTICS", "HF_HUB_OFFLINE"], "1")
    environment |= {"LANGGRAPH_NO_VERSION_CHECK": "true", "LANGSMITH_TRACING": "false"}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Without --allow-blocking, a run that blocks the event loop fails.
    options = f"dev --no-browser --no-reload --host 127.0.0.1 --port {port}".split()
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(
            [Path(sys.executable).with_name("langgraph"), *options],
            cwd=directory,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while True:
            assert process.poll() is None, (directory / "log").read_text()
            with suppress(httpx.TransportError):
                if httpx.get(f"http://127.0.0.1:{port}/ok").is_success:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
