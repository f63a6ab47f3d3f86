from datetime import UTC, datetime, timedelta

import pytest
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ValidationError

from self_demos.core.errors import UsageError
from self_demos.tools.atlas import SEEDS, TOOLS

TOOLS_BY_NAME = {tool.name: tool for tool in TOOLS}


def call_tool(name, **args):
    return TOOLS_BY_NAME[name].invoke(args)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Paris", "Paris, France"),
        ("Paris, Texas", "Paris, TX, United States"),
        (" paris tx\n", "Paris, TX, United States"),
        ("Springfield, US", "Springfield, MO, United States"),
        ("Springfield, Illinois, U.S.A.", "Springfield, IL, United States"),
        ("MÜNCHEN", "Munich, Germany"),
        ("Lodz", "Łódź, Poland"),
        ("東京", "Tokyo, Japan"),
        ("Saint Louis", "St. Louis, MO, United States"),
        ("Washington D.C.", "Washington, DC, United States"),
        ("New York", "New York City, NY, United States"),
        ("LA", "Los Angeles, CA, United States"),
        ("Venice", "Venice, Italy"),
        ("New Delhi", "New Delhi, India"),
        ("Athens, Georgia", "Athens, GA, United States"),
        ("Tbilisi, Georgia", "Tbilisi, Georgia"),
        ("Sydney, NSW, Australia", "Sydney, Australia"),
        ("Toronto, Ontario", "Toronto, Canada"),
        ("Singapore", "Singapore, Singapore"),
    ],
)
def test_city_name_variants_are_matched(name, expected):
    assert call_tool("find_place", place=name)["place"] == expected
    assert call_tool("find_place", place=expected)["place"] == expected


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("Pariss", "Did you mean 'Paris, France'"),
        ("Paris, Japan", "Did you mean 'Paris, France'"),
        ("London, Ontario", "'London, Canada'"),
        ("Lebanon", "is a country, not a city. Did you mean 'Beirut'"),
        ("USA", "is a country"),
        ("", "Check the spelling"),
        ("|", "Check the spelling"),
    ],
)
def test_unknown_city_error_has_suggestions(name, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        call_tool("find_place", place=name)


def test_distance_returns_matched_cities():
    result = call_tool("distance", origin="Oslo", destination="Roma")
    assert (result["origin"], result["destination"]) == ("Oslo, Norway", "Rome, Italy")
    assert result["km"] == pytest.approx(2007, abs=10)
    assert result["miles"] == pytest.approx(1247, abs=10)


def test_nearby_cities_are_sorted_by_population():
    nearby = call_tool("places_nearby", place="Amsterdam", radius_km=60, limit=3)["largest_nearby"]
    assert [city["place"].split(",")[0] for city in nearby] == ["Rotterdam", "The Hague", "Utrecht"]
    closer = call_tool("places_nearby", place="Amsterdam", radius_km=40, limit=1)["largest_nearby"]
    assert closer == nearby[2:]
    assert "Paris" not in str(call_tool("places_nearby", place="Paris")["largest_nearby"])


@pytest.mark.parametrize("args", [{"radius_km": 0}, {"radius_km": 501}, {"limit": 0}, {"limit": 21}])
def test_nearby_arguments_are_bounded(args):
    with pytest.raises(ValidationError):
        call_tool("places_nearby", place="Oslo", **args)


@pytest.mark.parametrize("name", ["Netherlands", "the netherlands", "Holland", "nl", "NLD"])
def test_country_is_matched_by_name_alias_or_code(name):
    facts = call_tool("country_facts", country=name)
    assert (facts["capital"], facts["currency"]) == ("Amsterdam", "Euro (EUR)")
    assert sorted(facts["neighbours"]) == ["Belgium", "Germany"]


@pytest.mark.parametrize(("name", "expected_message"), [("Swizerland", "'Switzerland'"), ("", "spelling")])
def test_unknown_country_error_has_suggestions(name, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        call_tool("country_facts", country=name)


def test_local_time_uses_city_timezone():
    result = call_tool("local_time", place="Kathmandu")
    reported_time = datetime.fromisoformat(
        f"{result['date'].split()[1]}T{result['time']}{result['utc_offset']}"
    )
    assert result["utc_offset"] == "+05:45"
    assert abs(datetime.now(UTC) - reported_time) < timedelta(minutes=5)


def test_seed_demos_run_and_omit_three_tools():
    calls = [call for seed in SEEDS for call in seed["calls"]]
    assert all(call_tool(call["name"], **call["args"]) for call in calls)
    assert set(TOOLS_BY_NAME) - {call["name"] for call in calls} == {
        "distance",
        "places_nearby",
        "local_time",
    }


def test_tools_are_read_only_and_describe_every_parameter():
    for tool in TOOLS:
        parameters = convert_to_openai_tool(tool)["function"]["parameters"]["properties"]
        assert tool.metadata["read_only"]
        assert all(parameter["description"] for parameter in parameters.values())
