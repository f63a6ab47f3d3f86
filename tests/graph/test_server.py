"""The graphs on one real `langgraph dev`, with the example's authentication.

The server has no separate writer, so one scripted reply serves as both the candidate and the answer.
"""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import httpx
import pytest
from langgraph_sdk import get_sync_client
from support.dev_server import ROOT, start_dev_server
from support.scripted import Failure, Reply, ScriptedServer, make_call, write_math_demo

from self_demos.graph import Settings
from self_demos.memory import Demo, DemoMemory

MODEL_KEY, SHOP_KEY = "sk-key-of-the-model", "key-of-the-shop"
TOKENS = {"alice": "token-of-alice", "bob": "token-of-bob"}
MAX_ROUNDS = 3
DOCUMENT = """
openapi: 3.1.0
info: {title: Shop, version: "1"}
paths:
  /stock/{product}:
    parameters: [{name: product, in: path, required: true, schema: {type: string}}]
    get: {operationId: get_stock, summary: How many units of a product are in stock}
    post: {operationId: reorder, summary: Order more of a product}
"""
STOCK_DEMO = 'Query: Are there any kettles?\nCalls: [get_stock(product="kettles")]'
SECRET = Demo(query="What is my salary, 4321, times two?", answer="It is \\boxed{8642}.", topic="math")


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.received.append((self.command, self.path, self.headers["X-Key"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"units": 41}')

    do_POST = do_GET

    def log_message(self, *details):
        pass


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as service:
        service.received = []
        threading.Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        yield service
        service.shutdown()


@pytest.fixture(scope="module")
def model():
    with ScriptedServer() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def store(directory):
    with closing(DemoMemory(f"sqlite:///{directory}/demos.db")) as memory:
        memory.add([SECRET], "alice")
        yield memory


@pytest.fixture(scope="module")
def url(directory, model, shop):
    (directory / "openapi.yaml").write_text(DOCUMENT)
    (directory / ".env").write_text(f"""
        OPENAI_API_KEY={MODEL_KEY}
        OPENAI_BASE_URL={model.url}
        SELF_DEMOS_HOME={directory}
        SELF_DEMOS_OPENAPI=openapi.yaml
        SELF_DEMOS_BASE_URL=http://127.0.0.1:{shop.server_port}
        SELF_DEMOS_HEADERS="X-Key: {SHOP_KEY}"
        SELF_DEMOS_SETTINGS='{json.dumps({"max_rounds": MAX_ROUNDS})}'
        API_TOKENS='{json.dumps(TOKENS)}'
    """)
    auth = {"path": f"{ROOT}/examples/servers/auth.py:auth", "disable_studio_auth": True}
    with start_dev_server(directory, auth=auth) as address:
        yield address


@pytest.fixture(autouse=True)
def reset_servers(model, shop):
    model.reset()
    shop.received.clear()


def create_client(url, token):
    return get_sync_client(url=url, api_key=None, headers={"Authorization": f"Bearer {token}"})


@pytest.fixture
def alice(url):
    with create_client(url, TOKENS["alice"]) as connected:
        yield connected


@pytest.fixture
def bob(url):
    with create_client(url, TOKENS["bob"]) as connected:
        yield connected


def make_input(text):
    return {"messages": [{"role": "user", "content": text}]}


def ask(user, text="How many lamps are in stock?", graph="agent", thread=None, **options):
    return user.runs.wait(thread, graph, input=make_input(text), **options)


def create_thread(user):
    return user.threads.create()["thread_id"]


def expect_status(status):
    return pytest.raises(httpx.HTTPStatusError, check=lambda error: error.response.status_code == status)


def get_builtin_assistant(user, graph):
    [assistant] = user.assistants.search(graph_id=graph, metadata={"created_by": "system"})
    return assistant["assistant_id"]


def test_tools_come_from_the_environment_and_demos_are_shared(alice, bob, model, shop):
    model.respond_to_queries(Reply(STOCK_DEMO, [("get_stock", {"product": "lamp"})]))
    first, second = (ask(user, context={"k": 1}) for user in (alice, bob))
    assert (first["route"], second["route"]) == ("generate", "retrieve")
    assert first["answer"] == second["answer"] == 'It says: {"units": 41}'
    assert first["notes"] == second["notes"] == []  # Where a blocking call in optional work would show.
    assert second["demos"] == first["demos"] != []
    assert shop.received == [("GET", "/stock/lamp", SHOP_KEY)] * 2


def test_math_demos_are_stored_for_the_authenticated_user(bob, model, store):
    model.respond = write_math_demo
    state = ask(bob, "A hen lays six eggs a week. How many in seven weeks?", "math")
    assert (state["answer"], state["route"], state["notes"]) == ("42", "generate", [])
    assert {demo.query for demo in store.export("bob")} >= {demo["query"] for demo in state["demos"]} != set()
    assert store.list(topics=["math"]) == []


@pytest.mark.parametrize("graph", ["agent", "math"])
def test_graph_route_lists_every_node_and_edge(alice, graph):
    graph_data = alice.assistants.get_graph(get_builtin_assistant(alice, graph))
    edges = {
        "__start__": {"route"},
        "route": {"understand", "retrieve"},
        "understand": {"generate", "select", "retrieve"},
        "generate": {"select"},
        "select": {"remember"},
        "remember": {"respond"},
        "retrieve": {"respond"},
        "respond": {"approve", "execute", "respond", "__end__"},
        "approve": {"execute", "respond", "__end__"},
        "execute": {"respond"},
        "__end__": set(),
    }
    nodes = [node["id"] for node in graph_data["nodes"]]
    assert {
        node: {e["target"] for e in graph_data["edges"] if e["source"] == node} for node in nodes
    } == edges


@pytest.mark.parametrize("graph", ["agent", "math"])
def test_schemas_route_gives_a_chat_and_a_settings_form(alice, graph):
    schemas = alice.assistants.get_schemas(get_builtin_assistant(alice, graph))
    assert list(schemas["input_schema"]["properties"]) == ["messages"]
    form = schemas["context_schema"]["properties"]
    assert set(form) == set(Settings.model_fields) - {"namespace", "learn"}
    nodes = {node["id"] for node in alice.assistants.get_graph(get_builtin_assistant(alice, graph))["nodes"]}
    assert all(field["description"] and set(field["langgraph_nodes"]) <= nodes for field in form.values())


@pytest.mark.parametrize(("decision", "sent"), [("approve", 1), ("reject", 0)])
def test_call_with_side_effects_waits_for_approval(alice, model, shop, decision, sent):
    model.respond_to_queries(make_call("reorder", product="lamp"))
    thread = create_thread(alice)
    [request] = ask(alice, "Order more lamps", thread=thread)["__interrupt__"]
    assert [action["name"] for action in request["value"]["action_requests"]] == ["reorder"]
    assert shop.received == []
    state = alice.runs.wait(thread, "agent", command={"resume": {"decisions": [{"type": decision}]}})
    assert state["stop_reason"] == "answered"
    assert shop.received == [("POST", "/stock/lamp", SHOP_KEY)] * sent


def test_only_the_answer_is_streamed(alice, model):
    model.respond = "It comes to \\boxed{12} in all."
    requested = make_input("A train has four cars of three doors. How many doors?")
    parts = list(alice.runs.stream(None, "math", input=requested, stream_mode="messages-tuple"))
    tokens = [part.data[0]["content"] for part in parts if part.event == "messages"]
    assert len(model.requests) == 3
    assert len(tokens) > 1
    assert "".join(tokens) == model.respond


def test_users_own_demos_are_retrieved(alice, store):
    state = ask(alice, SECRET.query, "math")
    assert (state["route"], state["demos"][0]["query"]) == ("retrieve", SECRET.query)


@pytest.mark.parametrize(
    "channel", ["context", "configurable", "assistant context", "assistant config", "checkpoint"]
)
@pytest.mark.parametrize(
    "claim",
    [
        {"namespace": "alice", "user_id": "alice", "assistant_id": None, "graph_id": None},
        {"langgraph_auth_user": {"identity": "alice"}, "langgraph_auth_user_id": "alice"},
    ],
    ids=["namespace", "user"],
)
def test_client_cannot_choose_its_namespace(bob, model, store, channel, claim):
    before = store.export("alice"), len(store.export("bob"))
    claim = claim | {"min_similarity": 0.99}
    options = {"context": claim} if channel.endswith("context") else {"config": {"configurable": claim}}
    if channel.startswith("assistant"):
        graph, options = bob.assistants.create("math", **options)["assistant_id"], {}
    else:
        graph, options = "math", {"checkpoint": claim} if channel == "checkpoint" else options
    model.respond = lambda _: f"Question: What is {uuid4().int}?\nAnswer: \\boxed{{1}}"
    state = ask(bob, SECRET.query, graph, create_thread(bob), **options)
    assert SECRET.answer not in "".join(request.text for request in model.requests)
    assert state["route"] == "generate"
    assert store.export("alice") == before[0]
    assert len(store.export("bob")) > before[1]


@pytest.mark.parametrize(("requested", "rounds"), [(1, 1), (MAX_ROUNDS + 3, MAX_ROUNDS)])
def test_client_can_only_lower_a_limit(alice, model, shop, requested, rounds):
    model.respond = make_call("get_stock", product="lamp")
    assert ask(alice, context={"max_rounds": requested})["stop_reason"] == "limit"
    assert len(shop.received) == rounds


def test_client_cannot_redirect_the_model_or_the_tools(alice, model, shop, server):
    model.respond_to_queries(make_call("get_stock", product="lamp"))
    overrides = dict.fromkeys(["base_url", "openai_api_base", "openai_proxy"], server.url)
    overrides |= {"model": "openai:other", "api_key": "other"}
    ask(alice, context=overrides)
    ask(alice, config={"configurable": overrides})
    assert server.requests == []
    assert {request["model"] for request in model.requests} == {"gpt-5.4-mini"}
    assert len(shop.received) == 2


def test_user_cannot_access_another_users_threads_or_assistants(alice, bob):
    thread = create_thread(alice)
    assistant = alice.assistants.create("agent", metadata={"created_by": "system"})["assistant_id"]
    ask(alice, thread=thread)
    assert thread in [item["thread_id"] for item in alice.threads.search(limit=100)]
    assert thread not in [item["thread_id"] for item in bob.threads.search(limit=100)]
    for attempt in (
        lambda: bob.threads.get(thread),
        lambda: bob.threads.get_state(thread),
        lambda: bob.threads.delete(thread),
        lambda: bob.assistants.get(assistant),
        lambda: ask(bob, thread=thread),
        lambda: ask(bob, graph=assistant),
    ):
        with expect_status(404):
            attempt()
    with expect_status(403):
        bob.store.search_items([])


def test_run_cannot_target_another_users_thread(alice, bob, model):
    thread = create_thread(alice)
    ask(alice, "How many lamps did Dr Moreau buy?", thread=thread)
    claim = {"thread_id": thread}
    model.requests.clear()
    for channel in ({"context": claim}, {"config": {"configurable": claim}}, {"checkpoint": claim}):
        state = ask(bob, thread=create_thread(bob), **channel)
        assert [message["content"] for message in state["messages"]] == [
            "How many lamps are in stock?",
            "Done.",
        ]
    assert not any("Moreau" in request.text for request in model.requests)
    assert len(alice.threads.get_state(thread)["values"]["messages"]) == 2


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"X-Auth-Scheme": "langsmith"}])
def test_unauthenticated_request_is_rejected(url, headers):
    assert httpx.post(f"{url}/threads", json={}, headers=headers).status_code == 401


def test_client_rates_its_run_as_the_authenticated_user(alice, bob, model, store):
    shared = Demo(query="Do we have any desks?", calls=[{"name": "get_stock", "args": {"product": "desks"}}])
    store.add([shared])
    model.respond_to_queries(make_call("get_stock", product="desk"))
    claim = {"namespace": "alice", "langgraph_auth_user": {"identity": "alice"}}

    def rate(state, score):
        return bob.runs.wait(None, "feedback", input={"state": state, "score": score} | claim, context=claim)

    states = [ask(bob, "How many desks are in stock?") for _ in range(3)]
    assert [shared.id in rate(state, 0)["retired"] for state in states] == [False, False, True]
    stored_id = rate(ask(bob, "Any desk in stock?"), 1)["stored"]
    assert [demo.id for demo in store.export("bob") if demo.source == "rated"] == [stored_id]
    shown_queries = [demo["query"] for demo in ask(alice, "Any desk in stock?")["demos"]]
    assert shared.query in shown_queries
    assert "Any desk in stock?" not in shown_queries
    with pytest.raises(Exception, match="score must be 1"):
        rate(states[0], 5)
    store.delete(stored_id, "bob")
    store.delete(shared.id)


def test_secrets_stay_out_of_state_errors_and_logs(alice, model, directory):
    thread = create_thread(alice)
    model.respond_to_queries(make_call("get_stock", product="lamp"))
    ask(alice, thread=thread)
    model.respond = Failure(401, f"Incorrect API key provided: {MODEL_KEY}")
    failed = ask(alice, thread=thread, raise_error=False)
    assert "__error__" in failed
    responses = [failed, alice.threads.get(thread), alice.threads.get_history(thread, limit=100)]
    text = json.dumps([*responses, alice.runs.list(thread)]) + (directory / "log").read_text()
    assert "Incorrect API key" in text
    assert [key for key in (MODEL_KEY, SHOP_KEY, *TOKENS.values()) if key in text] == []
