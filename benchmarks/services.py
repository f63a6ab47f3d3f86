"""Run `self-demos eval` on three real services: Gitea, and the git and filesystem MCP servers.

    python benchmarks/services.py gitea.json -m agent -m default-explored

`gitea`, `mcp-server-git` and `mcp-server-filesystem` must be on the PATH, and Gitea refuses to run as root.
The first argument is Gitea's OpenAPI document. Other options go to the command.
"""

import atexit
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import httpx
import yaml
from episode_peers import EPISODE_PEERS
from langchain_core.tools import BaseTool
from tenacity import retry, stop_after_delay, wait_fixed

from self_demos.cli import main
from self_demos.evaluation import Case, Episode, Sandbox, write_cases
from self_demos.evaluation.methods.episodes import EPISODE_METHODS
from self_demos.tools import from_mcp, from_openapi

REQUESTS = yaml.safe_load(Path(__file__).with_name("service_requests.yaml").read_text())
ROOT = Path(tempfile.gettempdir(), "services")
"""A fixed path, since it occurs in prompts, whose replies are cached."""
GITEA_OPERATIONS = [
    *("issueListIssues", "issueEditIssue", "issueCreateComment", "issueGetComments"),
    *("issueListLabels", "issueDeleteLabel"),
]
ISSUES = {
    "Password reset mail never arrives": "bug",
    "Checkout button is greyed out": "bug",
    "Support dark mode": "feature",
    "Slow search on large catalogues": "bug",
    "Invoices show the wrong currency": "bug",
    "Cannot log in": "duplicate",
    "Login fails": "duplicate",
}
FILES = {
    "inbox/contacts.csv": "name\nTom\n",
    "inbox/budget-2027.txt": "Total: 4200 EUR\n",
    "notes/meeting.md": "Attended: Ingrid, Tom\n",
    "archive/old.txt": "Old orders\n",
    "config.ini": "port = 8123\n",
}

_locks: dict[str, threading.RLock] = defaultdict(threading.RLock)
"""Reentrant, since exploration opens a second sandbox. It only reads, so the reset changes nothing."""


@cache
def start_gitea() -> tuple[httpx.Client, list[BaseTool]]:
    directory, password = create_directory("gitea"), secrets.token_hex()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (directory / "app.ini").write_text(
        f"[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nOFFLINE_MODE=true\nDISABLE_SSH=true\n"
        "[database]\nDB_TYPE=sqlite3\n[security]\nINSTALL_LOCK=true\n[cron.update_checker]\nENABLED=false\n"
        "[indexer]\nISSUE_INDEXER_TYPE=db\n"
    )
    command = ["gitea", "--work-path", directory, "--config", directory / "app.ini"]
    user = ["--username", "acme", "--password", password, "--email", "acme@example.com"]
    for arguments in (["migrate"], ["admin", "user", "create", *user, "--must-change-password=false"]):
        subprocess.run([*command, *arguments], check=True, capture_output=True)
    atexit.register(subprocess.Popen([*command, "web"], stdout=subprocess.DEVNULL).terminate)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v1", auth=("acme", password), timeout=60)
    create_token = retry(stop=stop_after_delay(120), wait=wait_fixed(0.5))(client.post)
    token = create_token("/users/acme/tokens", json={"name": "agent", "scopes": ["all"]}).json()["sha1"]
    client.auth, client.headers["Authorization"] = None, f"token {token}"
    headers = {"Authorization": f"token {token}"}
    return client, from_openapi(GITEA_DOCUMENT, str(client.base_url), headers=headers, names=GITEA_OPERATIONS)


def reset_gitea() -> Sandbox:
    client, tools = start_gitea()

    def post(path: str, **body: object) -> Any:
        return client.post(path, json=body).raise_for_status().json()

    client.delete("/repos/acme/shop")
    post("/user/repos", name="shop")
    names = ("bug", "feature", "duplicate", "wontfix")
    labels = {name: post("/repos/acme/shop/labels", name=name, color="#00aabb")["id"] for name in names}
    for title, label in ISSUES.items():
        post(
            "/repos/acme/shop/issues",
            title=title,
            labels=[labels[label]],
            closed=title.startswith("Invoices"),
        )
    post("/repos/acme/shop/issues/1/comments", body="It lands in the spam folder.")
    system_prompt = "You manage the repository shop, whose owner is acme."
    return Sandbox(tools, system_prompt=system_prompt, hints={"owner": "acme", "repo": "shop"})


def reset_git() -> Sandbox:
    directory = create_directory("shop")
    dates = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2027-01-04T10:00:00Z")
    run = partial(subprocess.run, cwd=directory, check=True, capture_output=True, env=dates)
    run(["git", "init", "--initial-branch=main"])
    for key, value in (("user.name", "acme"), ("user.email", "acme@example.com")):
        run(["git", "config", key, value])
    for name, text, message in (
        ("cart.py", "total = 0", "Add a cart"),
        ("tax.py", "RATE = 0.21", "Set the tax rate"),
    ):
        (directory / name).write_text(text + "\n")
        run(["git", "add", name])
        run(["git", "commit", "--message", message])
    run(["git", "branch", "feature/coupon-codes"])
    (directory / "cart.py").write_text("total = round(0)\n")
    system_prompt = f"The repository is at {directory}."
    return Sandbox(
        connect_server("mcp-server-git"), system_prompt=system_prompt, hints={"repo_path": str(directory)}
    )


def reset_filesystem() -> Sandbox:
    directory = create_directory("files")
    for name, text in FILES.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)
    tools = connect_server("mcp-server-filesystem", str(directory))
    return Sandbox(
        tools, system_prompt=f"The user's files are in {directory}.", hints={"path": str(directory)}
    )


@cache
def connect_server(*command: str) -> list[BaseTool]:
    return from_mcp(command)


def create_directory(name: str) -> Path:
    shutil.rmtree(ROOT / name, ignore_errors=True)
    (ROOT / name).mkdir(parents=True)
    return ROOT / name


def check_episode(request: dict[str, Any], episode: Episode) -> bool:
    """Return whether the episode made exactly the expected writes, and its reply holds the answer."""

    def is_match(expected: Any, actual: Any) -> bool:
        if isinstance(expected, dict):
            actual = actual | (actual["body"] if isinstance(actual.get("body"), dict) else {})
            return all(key in actual and is_match(value, actual[key]) for key, value in expected.items())
        if isinstance(expected, list):
            return len(expected) == len(actual) and all(any(is_match(e, a) for a in actual) for e in expected)
        return str(actual) == str(expected) or str(actual).endswith(f"/{expected}")

    return is_match(request.get("calls", []), episode.writes) and request.get("answer", "") in episode.answer


@contextmanager
def create_sandbox(case: Case) -> Iterator[Sandbox]:
    """The environment. The episodes of one service take turns, since they share its state."""
    reset = {"gitea": reset_gitea, "git": reset_git, "filesystem": reset_filesystem}[case.category]
    request = next(item for item in REQUESTS[case.category] if item["query"] == case.query)
    with _locks[case.category]:
        yield replace(reset(), check=partial(check_episode, request))


if __name__ == "__main__":
    GITEA_DOCUMENT, *options = sys.argv[1:]
    EPISODE_METHODS.update(EPISODE_PEERS)
    cases = [
        Case(
            id=f"{service}-{index}",
            group=f"{service}-{index}",
            category=service,
            query=item["query"],
            label=[],
            is_labelled=False,
        )
        for service, requests in REQUESTS.items()
        for index, item in enumerate(requests)
    ]
    write_cases(cases, path := create_directory("cases") / "services.jsonl")
    sys.argv[1:] = ["eval", str(path), "--environment", "__main__:create_sandbox", *options]
    main()
