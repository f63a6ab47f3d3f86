"""A temporary PostgreSQL cluster on loopback, and PgBouncer in front of it."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

PASSWORD = "correct-horse-battery"
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PGBOUNCER = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
OWNER = "postgres" if os.geteuid() == 0 else None  # PostgreSQL and PgBouncer refuse to run as root.
SELECT_BACKEND_PIDS = (
    "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid != pg_backend_pid()"
)
PGBOUNCER_CONFIG = """\
[databases]
* = host=127.0.0.1 port={server_port}

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = plain
auth_file = users.txt
logfile = pgbouncer.log
pool_mode = transaction
default_pool_size = {pool_size}
; Discarding session state after each transaction makes any reliance on it fail deterministically.
server_reset_query = DISCARD ALL
server_reset_query_always = 1
"""

needs_postgres = pytest.mark.skipif(
    not INITDB and not os.environ.get("CI"), reason="PostgreSQL is not installed: apt install postgresql"
)
needs_pgbouncer = pytest.mark.skipif(
    not (INITDB and PGBOUNCER) and not os.environ.get("CI"),
    reason="PgBouncer is not installed: apt install postgresql pgbouncer",
)


class Cluster:
    """A context manager that starts a cluster on entry and deletes it on exit."""

    def __enter__(self):
        if not INITDB:
            raise RuntimeError("PostgreSQL is not installed: apt install postgresql")
        self.directory = Path(tempfile.mkdtemp(prefix="self-demos-postgres-"))
        self.port = find_free_port()
        self._database_numbers = count()
        (self.directory / "password").write_text(PASSWORD)
        if OWNER:
            for path in (self.directory, self.directory / "password"):
                shutil.chown(path, OWNER)
        self._run_program(
            "initdb", "-D", "data", "-U", "demos", "--pwfile=password", "-A", "password", "-E", "UTF8", "-N"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.directory)

    def new_url(self, port=None):
        """Create an empty database and return its URL, through a pooler if its `port` is given."""
        name = f"store_{next(self._database_numbers)}"
        self._run_client("createdb", name)
        return f"postgresql://demos:{PASSWORD}@127.0.0.1:{port or self.port}/{name}"

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k ''"
        self._run_program("pg_ctl", "-D", "data", "-l", "log", "-o", options, "-w", "start")

    def crash(self):
        self._run_program("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    @contextmanager
    def suspend_processes(self):
        """Stop the server's processes, so that connections stay open and get no reply."""
        postmaster_pid = (self.directory / "data/postmaster.pid").read_text().split()[0]
        backend_pids = self._run_client("psql", "-Atc", SELECT_BACKEND_PIDS, "postgres").split()
        pids = [int(pid) for pid in [postmaster_pid, *backend_pids]]
        send_signal(pids, signal.SIGSTOP)
        try:
            yield
        finally:
            send_signal(pids, signal.SIGCONT)

    @contextmanager
    def run_pgbouncer(self, pool_size=2):
        """Run PgBouncer in transaction mode with `pool_size` server connections, and yield its port."""
        port = find_free_port()
        config = PGBOUNCER_CONFIG.format(server_port=self.port, port=port, pool_size=pool_size)
        (self.directory / "pgbouncer.ini").write_text(config)
        (self.directory / "users.txt").write_text(f'"demos" "{PASSWORD}"\n')
        with subprocess.Popen([PGBOUNCER, "-q", "pgbouncer.ini"], cwd=self.directory, user=OWNER) as process:
            try:
                wait_for_port(port, process)
                yield port
            finally:
                process.kill()

    def _run_client(self, program, *arguments):
        return self._run_program(program, "-h", "127.0.0.1", "-p", str(self.port), "-U", "demos", *arguments)

    def _run_program(self, program, *arguments):
        command = [Path(INITDB).resolve().with_name(program), *arguments]
        environment = {"PATH": os.environ["PATH"], "PGPASSWORD": PASSWORD, "LC_ALL": "C"}
        result = subprocess.run(
            command, cwd=self.directory, user=OWNER, env=environment, capture_output=True, text=True
        )
        if result.returncode:
            raise RuntimeError(f"{program} failed: {result.stderr}")
        return result.stdout


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for_port(port, process):
    while process.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args[0]} exited with code {process.returncode} before it listened.")


def send_signal(pids, signal_number):
    for pid in pids:
        with suppress(ProcessLookupError):  # A backend may exit after it was listed.
            os.kill(pid, signal_number)
