import time
from contextlib import ExitStack, closing

import pytest
from support.postgres import Cluster, needs_pgbouncer, needs_postgres

from self_demos.memory import DemoMemory

from .builders import HashEmbeddings

BACKENDS = [
    "sqlite",
    pytest.param("postgres", marks=needs_postgres),
    pytest.param("pgbouncer", marks=needs_pgbouncer),
]


@pytest.fixture(scope="session")
def cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def pgbouncer_port(cluster):
    with cluster.run_pgbouncer() as port:
        yield port


@pytest.fixture(params=BACKENDS)
def url(request, tmp_path):
    """The URL of an empty store on each backend."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/demos.db"
    port = request.getfixturevalue("pgbouncer_port") if request.param == "pgbouncer" else None
    return request.getfixturevalue("cluster").new_url(port)


@pytest.fixture
def open_replica(url):
    """A factory of `DemoMemory` objects on `url`, which share no cache or connection."""
    with ExitStack() as stack:
        yield lambda embeddings=None, **options: stack.enter_context(
            closing(DemoMemory(url, embeddings=embeddings or HashEmbeddings(), **options))
        )


@pytest.fixture
def memory(open_replica):
    return open_replica()


@pytest.fixture
def sqlite_memory():
    """An in-memory store, for behaviour that does not depend on the backend."""
    with closing(DemoMemory("sqlite://", embeddings=HashEmbeddings())) as memory:
        yield memory


@pytest.fixture
def set_elapsed_time(monkeypatch):
    start_time = time.time()
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: start_time + seconds)
