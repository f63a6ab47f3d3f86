"""Which tools of a large catalogue are offered."""

import pytest
from langchain.tools import tool
from langchain_core.embeddings import DeterministicFakeEmbedding
from langgraph.checkpoint.memory import InMemorySaver
from support.agents import get_report, get_results
from support.scripted import Failure, make_call, write_demos
from support.shop import THREAD, TOOLS, make_input, weather

from self_demos.core.errors import UsageError
from self_demos.memory import Demo, DemoMemory

ONE_TOOL = {"n": 0, "shown_tools": 1}
QUERIES = [
    "What is the weather going to be like in Oslo during the whole of next week?",
    "Please convert fifty of my dollars to the currency that they use in Japan today.",
    "I would like you to tell me how many people live in the city of Rome.",
] * 2
RUSSIAN_QUERY = "Сегодня будет дождь?"


def create_catalogue(size=30):
    return [
        tool(f"get_{number}", description=f"Read the ledger entry {number}.")(lambda: "")
        for number in range(size)
    ]


def define_tool(name, description="", **properties):
    parameters = {"properties": properties, "required": list(properties)}
    return {"name": name, "description": description, "parameters": parameters}


def make_demo(query, name, **fields):
    return Demo(query=query, calls=[{"name": name, "args": {}}], **fields)


def get_offered_names(server):
    return server.responder_requests[-1].tool_names[:-1]


@pytest.fixture(autouse=True)
def name_no_operations(server):
    server.write = ""


def test_large_catalogue_offers_likely_tools_and_a_search(server, build_agent, run):
    translate = tool("translate", description="Translate a text into French.")(lambda: "pluie")
    search = make_call("find_more_tools", need="translate")
    server.respond_in_order(make_call("weather", city="Oslo"), search, make_call("translate"))
    state = run(build_agent([*create_catalogue(), weather, translate], ONE_TOOL), make_input())
    assert not server.writer_requests
    assert server.requests[0].tool_names == ["weather", "find_more_tools"]
    assert server.requests[2].tool_names == ["weather", "translate", "find_more_tools"]
    assert get_results(state)[1:] == ["These tools are now available too: translate.", "pluie"]


def test_twelve_tools_are_offered_by_default(server, build_graph):
    build_graph([*create_catalogue(), *TOOLS], {"n": 0}).invoke(make_input())
    assert len(server.requests[-1].tool_names) == 12


def test_enum_values_are_searched(server, build_graph):
    edit = define_tool("edit_record", state={"enum": ["archived", "quarantined"]})
    build_graph([*create_catalogue(), *TOOLS, edit], ONE_TOOL).invoke(make_input("Quarantine number 5"))
    assert get_offered_names(server) == ["edit_record"]


def test_tool_brings_the_lookup_for_its_identifier(server, build_graph):
    refund = define_tool("refund", "Give a customer their money back.", order_id={})
    tools = [*create_catalogue(), *TOOLS, refund, define_tool("search_orders")]
    build_graph(tools, {"n": 0, "shown_tools": 2}).invoke(make_input("Give Ann her money back"))
    assert get_offered_names(server) == ["refund", "search_orders"]


def test_unsure_ranking_asks_the_writer_for_operations(server, build_agent, run):
    server.write = "<think>Not convert.</think>1. get weather\n2. get population"
    agent = build_agent([*create_catalogue(), *TOOLS], {"n": 0, "shown_tools": 2})
    report = get_report(run(agent, make_input(RUSSIAN_QUERY)))
    assert [request.last_text for request in server.writer_requests] == [RUSSIAN_QUERY]
    assert set(get_offered_names(server)) == {"weather", "population"}
    assert (report["route"], report["notes"]) == ("retrieve", [])


def test_demos_are_generated_for_the_named_operations(server, build_agent):
    write_demo = write_demos(convert={"amount": 17, "currency": "PEN"})
    server.write = lambda r: "convert currency" if r.last_text == RUSSIAN_QUERY else write_demo(r)
    agent = build_agent([*create_catalogue(), *TOOLS], {"n": 1, "k": 1, "shown_tools": 1})
    report = get_report(agent.invoke(make_input(RUSSIAN_QUERY)))
    assert [demo["calls"][0]["name"] for demo in report["demos"]] == ["convert"]


def test_failure_to_name_operations_becomes_a_note(server, build_agent):
    server.write = Failure(400)
    report = get_report(build_agent(create_catalogue(), ONE_TOOL).invoke(make_input(RUSSIAN_QUERY)))
    assert report["notes"][0].startswith("Could not ask which operations the query needs")
    assert (report["stop_reason"], len(get_offered_names(server))) == ("answered", 1)


def test_small_catalogue_never_asks_for_operations(server, build_agent):
    build_agent(create_catalogue(20), ONE_TOOL).invoke(make_input(RUSSIAN_QUERY))
    assert [len(request.tool_names) for request in server.requests] == [20]


@pytest.mark.parametrize("query", ["Wrap up the quarter", "把这个季度结账"])
def test_pinned_demo_brings_its_tool_for_its_own_user_only(server, build_agent, memory, query):
    memory.add([make_demo(query, "get_3", source="generated"), make_demo(query, "absent")], "ann")
    memory.add([make_demo(query, "get_17", pinned=True)], "ann")
    tools = [*create_catalogue(), *TOOLS]
    build_agent(tools, ONE_TOOL | {"namespace": "ann"}, memory=memory).invoke(make_input(query))
    assert (get_offered_names(server), server.writer_requests) == (["get_17"], [])
    build_agent(tools, ONE_TOOL | {"namespace": "bob"}, memory=memory).invoke(make_input(query))
    assert get_offered_names(server) != ["get_17"]


def test_written_demo_is_a_search_key_for_its_tool(server, build_graph, memory):
    memory.add([make_demo("How much do we owe our suppliers?", "get_17", source="generated")])
    graph = build_graph([*create_catalogue(), *TOOLS], {"n": 0, "shown_tools": 3}, memory=memory)
    graph.invoke(make_input("What is our debt to vendors and suppliers?"))
    assert "get_17" in get_offered_names(server)


def test_seed_brings_its_tool(server, build_graph):
    seeds = [make_demo("Wrap up quarter 3", "get_17")]
    build_graph(create_catalogue(), ONE_TOOL, seeds=seeds, memory=False).invoke(
        make_input("Wrap up quarter 4")
    )
    assert get_offered_names(server) == ["get_17"]


def test_always_offered_tools_are_added(server, build_agent, monkeypatch):
    monkeypatch.setenv("SELF_DEMOS_ALWAYS_OFFERED", "get_1, get_2")
    for settings, expected in (({}, ["get_1", "get_2"]), ({"always_offered": ["get_9"]}, ["get_9"])):
        build_agent([*create_catalogue(), weather], ONE_TOOL | settings).invoke(make_input())
        assert set(get_offered_names(server)) == {*expected, "weather"}


def test_unknown_always_offered_tool_is_an_error(build_graph):
    with pytest.raises(UsageError, match=r"always_offered .* no tool 'wether'. The nearest are: weather"):
        build_graph(TOOLS, {"always_offered": ["wether"]})


def test_offered_tools_stay_the_same_while_they_suffice(server, build_graph):
    server.respond_to_queries(make_call("weather", city="Oslo"))
    graph = build_graph([*create_catalogue(), *TOOLS], ONE_TOOL, checkpointer=InMemorySaver())
    for text in (QUERIES[0], QUERIES[1], QUERIES[0]):
        graph.invoke(make_input(text), THREAD)
    offered_names = [request.tool_names[:-1] for request in server.responder_requests[::2]]
    assert offered_names == [["weather"], *[["convert", "weather"]] * 2]


def test_return_to_an_earlier_topic_does_not_change_the_offered_tools(server, build_graph):
    graph = build_graph([*create_catalogue(), *TOOLS], ONE_TOOL, checkpointer=InMemorySaver())
    for text in QUERIES:
        graph.invoke(make_input(text), THREAD)
    offered_names = [request.tool_names[:-1] for request in server.responder_requests[2:]]
    assert offered_names == [["population", "convert", "weather"]] * 4


def test_prompts_do_not_grow_with_the_catalogue(server, build_graph):
    server.write = "get weather"

    def count_tokens(size):
        state = build_graph([*create_catalogue(size), weather], memory=False).invoke(
            make_input(RUSSIAN_QUERY)
        )
        return sum(usage["input_tokens"] for usage in state["usage"])

    assert count_tokens(120) == pytest.approx(count_tokens(30), rel=0.05)


class RecordingEmbeddings(DeterministicFakeEmbedding):
    texts: list[str]

    def embed_documents(self, texts):
        self.texts += [text for text in texts if "ledger" in text]
        return super().embed_documents(texts)


def list_embedded_tools(build_graph, url, tools):
    """Answer a query as a new process would, and return the descriptions that it embedded."""
    memory = DemoMemory(url, embeddings=RecordingEmbeddings(size=8, texts=[]))
    build_graph(tools, ONE_TOOL, memory=memory).invoke(make_input())
    memory.close()
    return memory.embeddings.texts


def test_tool_vectors_are_embedded_once(build_graph, tmp_path):
    url = f"sqlite:///{tmp_path}/demos.db"
    counts = [len(list_embedded_tools(build_graph, url, create_catalogue(size))) for size in (30, 30, 31)]
    assert counts == [30, 0, 1]


def test_no_memory_stores_no_vectors(build_graph, tmp_path, monkeypatch):
    monkeypatch.setenv("SELF_DEMOS_MEMORY_URL", f"sqlite:///{tmp_path}/demos.db")
    build_graph(create_catalogue(), ONE_TOOL, memory=False).invoke(make_input())
    assert not list(tmp_path.iterdir())
