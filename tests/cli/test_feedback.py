"""The `feedback` command, the keys in `chat`, and the counts that `demos list` shows."""

import getpass
import io
import json

import pytest
from support.scripted import Failure, make_call

OPTIONS = ["--tools", "support.shop:TOOLS", "-n", "0"]


@pytest.fixture(autouse=True)
def call_weather(provider):
    provider.respond_to_queries(make_call("weather", city="Oslo"))


def list_demos(command, *options):
    keys = ("query", "use_count", "good_count", "bad_count", "retired")
    return [
        tuple(map(demo.get, keys)) for demo in json.loads(command("demos", "list", "--json", *options)[0])
    ]


def test_last_turn_is_rated_until_it_is_erased(command):
    assert "no turn to rate" in command("feedback", "good", status=1)[1]
    command("ask", "Is it warm in Oslo?", *OPTIONS)
    assert "Stored the demo" in command("feedback", "good")[0]
    assert command("feedback", "good")[0] == "Rated the last turn as good.\n"
    assert list_demos(command) == [("Is it warm in Oslo?", 0, 1, 0, False)]
    assert list_demos(command, "--namespace", "bob") == []
    command("feedback", "bad")
    assert list_demos(command) == []
    command("demos", "erase", getpass.getuser(), "--yes")
    assert "no turn to rate" in command("feedback", "good", status=1)[1]


def test_failed_turn_does_not_pass_its_rating_to_the_previous_one(command, provider):
    command("ask", "Is it warm in Oslo?", *OPTIONS)
    provider.respond = Failure(401)
    command("ask", "Is it cold in Oslo?", *OPTIONS, status=1)
    assert "no turn to rate" in command("feedback", "bad", status=1)[1]


def test_chat_keys_retire_a_demo_that_can_be_restored(command):
    demo_id = command("demos", "add", "Rain?", 'weather(city="Lima")')[0].split()[-1]
    _, err = command("chat", *OPTIONS, stdin=io.StringIO("+\n" + "Is it warm in Oslo?\n-\n-\n" * 3))
    assert ("no answer to rate" in err, err.count(f"Retired the demo {demo_id}")) == (True, 1)
    assert f"{demo_id}  3     0     3    user, retired  Rain?" in command("demos", "list")[0]
    for options in (["--namespace", "bob"], ["--shared"]):
        assert list_demos(command, *options) == [("Rain?", 0, 0, 0, False)]
    command("demos", "restore", demo_id)
    assert list_demos(command) == [("Rain?", 3, 0, 0, False)]
    assert "no retired demo" in command("demos", "restore", demo_id, status=1)[1]
