import pytest
from support.openapi import run_service


@pytest.fixture
def service():
    with run_service() as server:
        yield server


@pytest.fixture
def other_service():
    with run_service() as server:
        yield server
