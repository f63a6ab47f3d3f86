"""What a demo keeps of a conversation."""

import datetime
import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from support.chats import ask, call, make_chat, reply
from support.orders import create_tools

from self_demos.memory import Demo, extract_demos
from self_demos.memory.provenance import trace_arguments
from self_demos.models import UsageError
from self_demos.tools.syntax import format_calls

ORDERS = {
    "orders": [
        {"id": "A-17", "owner": "ada@x.io", "placed": "2026-03-02", "city": "Oslo", "note": "Ring twice"},
        {"id": "A-12", "owner": "ada@x.io", "placed": "2026-02-11", "city": "Rome", "note": "Fragile"},
        {"id": "A-09", "owner": "ada@x.io", "placed": "2026-01-30", "city": "Lima", "note": "Gift"},
        {"id": "A-04", "owner": "ada@x.io", "placed": "2025-12-24", "city": "Pune", "note": "Late"},
    ],
    "page": {"number": 1, "size": 20},
}
SEARCH = call("search_orders", ORDERS, customer="Ada")
CANCEL = call("cancel_order", "Cancelled.", id="A-04")


def convert(query, *parts):
    return Demo.from_messages(make_chat(query, *parts)["messages"])


def list_steps(demo):
    return [format_calls(step.calls).strip("[]").replace('"', "") for step in demo.steps]


def test_single_call_without_result_is_a_plain_demo():
    demo = convert("Wake me at 7", call("set_alarm", time="7"))
    assert demo == Demo(query="Wake me at 7", calls=demo.calls, source="imported")
    assert demo.calls == [{"name": "set_alarm", "args": {"time": "7"}}]


@pytest.mark.parametrize(
    "query", ["Cancel Ada's first order", "取消Ada的第一个订单", "Ada ka pehla order hatao"]
)
def test_result_keeps_the_choice_and_what_explains_it(query):
    demo = convert(query, SEARCH, CANCEL, reply("Done."))
    records = [
        {key: ORDERS["orders"][index][key] for key in ("id", "owner", "placed")} for index in (0, 1, 3)
    ]
    assert [step.results for step in demo.steps] == [[{"orders": records}], ["Cancelled."]]
    assert demo.answer == "Done."


@pytest.mark.parametrize(
    ("field", "values"), [("price", [30, 20, 10]), ("state", ["closed", "closed", "open"])]
)
def test_result_keeps_the_field_that_sets_the_choice_apart(field, values):
    records = [{"id": f"T{n}", "weight": n % 2, field: value} for n, value in enumerate(values)]
    demo = convert("Prends le bon", call("list_items", records), call("reserve", "OK", id="T2"))
    assert demo.steps[0].results == [[{"id": r["id"], field: r[field]} for r in records]]


def test_result_keeps_what_the_answer_quotes():
    demo = convert("Where did Ada's gift go?", SEARCH, reply("It went to Lima."))
    assert {"city": "Lima"}.items() <= demo.steps[0].results[0]["orders"][-1].items()
    assert "Pune" not in demo.model_dump_json()


@pytest.mark.parametrize(
    "result",
    [
        f"{'Lorem ipsum. ' * 200}The ticket is T-904. {'Dolor sit. ' * 200}",
        {"tickets": {f"T-{number}": {"ref": f"T-{number}"} for number in range(900, 999)}},
        {"data": {"edges": [{"node": {"id": f"T-{n}", "body": "x" * 999}} for n in range(900, 999)]}},
    ],
    ids=["text", "keyed", "nested"],
)
def test_large_result_keeps_the_used_value(result):
    demo = convert("Close my ticket", call("search", result), call("close", "OK", id="T-904"))
    text = json.dumps(demo.steps[0].results)
    assert "T-904" in text
    assert [argument.supplier for argument in trace_arguments(demo)] == ["search"]
    assert len(text) < 200


@pytest.mark.parametrize(
    "error",
    [
        "Error: no such order",
        "KeyError: 4",
        "Order not found.",
        {"error": "bad id"},
        "Ungültige Nummer.",
        "编号无效",
    ],
)
def test_corrected_call_replaces_the_failed_one(error):
    demo = convert("Cancel Ada's first order", SEARCH, call("cancel_order", error, id="A-4"), CANCEL)
    assert list_steps(demo) == ["search_orders(customer=Ada)", "cancel_order(id=A-04)"]


@pytest.mark.parametrize(
    "detour",
    [
        call("search_orders", [], customer="ada lovelace"),
        call("search_orders", "Keine Treffer", customer="Ada", state="new"),
        call("search_orders", ORDERS),
        call("search_invoices", [], customer="Ada"),
        call("list_warehouses", [{"id": "W-1"}]),
        call("buscar_facturas", {"facturas": []}, cliente="Ada"),
        call("find_more_tools", "cancel_order", need="Ada"),
        SEARCH,
    ],
)
def test_dead_ends_and_repeats_are_pruned(detour):
    demo = convert("Cancel Ada's first order", detour, SEARCH, CANCEL)
    assert list_steps(demo) == ["search_orders(customer=Ada)", "cancel_order(id=A-04)"]


@pytest.mark.parametrize(
    ("query", "parts"),
    [
        (
            "Pay 5 from B7 if it has 90",
            [call("get_balance", 120, id="B7"), call("pay", "OK", id="B7", sum=5)],
        ),
        (
            "Book my first free slot",
            [call("list_events", [], day="2026-05-01"), call("add_event", "OK", start="2026-05-01 09:00")],
        ),
        (
            "Cancel the oldest",
            [call("list_orders", [{"id": "A-99"}]), call("list_orders", ORDERS, page=2), CANCEL],
        ),
        (
            "Commit it",
            [call("shell", "", command="git add ."), call("shell", "1 file", command="git commit")],
        ),
        ("Add a folder in a folder", [call("mkdir", {"id": "F1"}), call("mkdir", {"id": "F2"}, parent="F1")]),
        ("Work it out", [call("calculate", 12, input="3*4"), call("calculate", 17, input="12+5")]),
        ("Tell Bo why", [call("search", ["Disk full"], text="outage"), call("send", "OK", text="No space")]),
    ],
    ids=["condition", "derived time", "pages", "commands", "dependency", "expression", "summary"],
)
def test_necessary_calls_stay_in_separate_steps(query, parts):
    assert len(convert(query, *parts).steps) == len(parts)


def test_independent_calls_of_one_tool_become_one_step():
    demo = convert(
        "Cancel Ada's orders", SEARCH, *(call("cancel_order", "OK", id=id) for id in ("A-17", "A-12"))
    )
    assert list_steps(demo)[1:] == ["cancel_order(id=A-17), cancel_order(id=A-12)"]
    demo = convert(
        "北京和上海的天气",
        call("get_weather", "晴", city="Beijing"),
        call("get_weather", "雨", city="Shanghai"),
    )
    assert [step.results for step in demo.steps] == [["晴", "雨"]]


def test_empty_search_is_a_demo_unless_its_input_was_made_up():
    assert convert("Cancel Ada's orders", call("search_orders", [], customer="Ada")).steps[0].results == [[]]
    with pytest.raises(UsageError, match="made-up value"):
        convert("Cancel Ada's orders", call("search_orders", [], customer="ada@example.com"))


def test_turn_whose_action_failed_is_no_demo():
    with pytest.raises(UsageError, match="calls failed"):
        convert("Cancel Ada's first order", SEARCH, call("cancel_order", "Error: locked", id="A-04"))


def test_long_answer_ends_at_a_sentence():
    answer = convert("Cancel it", CANCEL, reply("The order is gone. " * 100)).answer
    assert answer.endswith("gone.")
    assert len(answer) <= 300


def test_each_user_turn_has_an_entry():
    failed, corrected = ({"name": "cancel_order", "args": {"id": id}, "id": id} for id in ("x", "A-04"))
    messages = [
        HumanMessage("Good morning"),
        AIMessage("Hello."),
        HumanMessage("Cancel order A-04"),
        AIMessage("", tool_calls=[failed]),
        ToolMessage("", tool_call_id="x", status="error"),
        AIMessage("I will call cancel_order."),
        HumanMessage("Make the call.", additional_kwargs={"lc_source": "self_demos"}),
        AIMessage("", tool_calls=[corrected]),
    ]
    greeting, demo = extract_demos(messages, date=datetime.date(2026, 3, 4))
    assert greeting is None
    assert (demo.query, list_steps(demo)) == ("Cancel order A-04", ["cancel_order(id=A-04)"])
    assert demo.date == datetime.date(2026, 3, 4)


def test_follow_up_keeps_the_lookup_that_supplied_its_argument():
    demo = convert(
        "Show Ada's orders", SEARCH, reply("There are four."), ask("Now please cancel the first one"), CANCEL
    )
    assert demo.query == "Show Ada's orders\nNow please cancel the first one"
    assert list_steps(demo) == ["search_orders(customer=Ada)", "cancel_order(id=A-04)"]


@pytest.mark.parametrize(
    ("first", "second", "has_context"),
    [
        ("What is the weather in Oslo?", "And Rome?", True),
        ("奥斯陆今天的天气怎么样", "罗马呢", True),
        ("What is the weather in Oslo?", "Tell me the weather in Rome.", False),
    ],
)
def test_only_a_fragment_keeps_the_earlier_query(first, second, has_context):
    oslo, rome = (call("get_weather", "Sunny", city=city) for city in ("Oslo", "Rome"))
    demo = convert(first, oslo, ask(second), rome)
    assert demo.query == (f"{first}\n{second}" if has_context else second)
    assert list_steps(demo) == ["get_weather(city=Rome)"]


def test_answer_to_a_question_keeps_the_request():
    demo = convert("I want to cancel an order", reply("Which?"), ask("A-04"), CANCEL)
    assert demo.query == "I want to cancel an order\nA-04"


@pytest.mark.parametrize("correction", ["No, I meant the Paris that is in France", "不对 是法国的"])
def test_turn_that_the_user_corrected_is_dropped(correction):
    texas, france = (call("book", "Booked.", city=city) for city in ("Paris, TX", "Paris, FR"))
    wrong, demo = extract_demos(make_chat("Book Paris", texas, ask(correction), france)["messages"])
    assert wrong is None
    assert (demo.query, list_steps(demo)) == (f"Book Paris\n{correction}", ["book(city=Paris, FR)"])


def test_calls_that_do_not_fit_the_tools_are_left_out():
    def extract(*parts):
        return extract_demos(make_chat("Cancel Ada's order", *parts)["messages"], tools=create_tools())[0]

    find, cancel = call("find_orders", [17], customer="Ada"), call("cancel_order", "OK", order="17")
    assert extract(call("log_visit", "OK"), find, cancel).calls == [
        {"name": "find_orders", "args": {"customer": "Ada"}},
        {"name": "cancel_order", "args": {"order": 17}},
    ]
    assert extract(call("find_orders", [17], name="Ada"), cancel) is None
    assert extract(find, call("cancel_order", "OK", number=17)) is None


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("use {}", "sk-proj-" + "a1B2" * 10),
        ("use {}", "ghp_" + "a1B2" * 9),
        ("send Bearer {}", "a1B2c3D4e5F6g7"),
        ("open postgres://ada:{}@db/shop", "opensesame"),
        ("my password is {}, thanks", "hunter2"),
        ("mein Passwort: {}", "Sonnenblume"),
        ("我的密码是{}", "hunter2"),
        ("pay with {}", "4111 1111 1111 1111"),
    ],
)
def test_secret_in_text_is_redacted_everywhere(text, secret):
    text = text.format(secret)
    demo = convert(text, call("run_job", {"echo": text}, input=secret), reply(f"Used {secret}."))
    assert secret not in demo.model_dump_json()
    assert demo.calls[0]["args"] == {"input": "[redacted]"}


def test_secret_field_is_redacted_everywhere():
    login = call("login", {"accessToken": "zq81-kkd0"}, user="ada", password="tulip")
    demo = convert("Log in as ada with tulip", login, call("sync", "OK", session="zq81-kkd0"))
    assert demo.query == "Log in as ada with [redacted]"
    assert "zq81" not in demo.model_dump_json()


def test_values_that_resemble_secrets_are_kept():
    args = {"token": "ETH", "max_tokens": 4096, "page_token": "abc123def", "secretary": "Ada", "id": "4" * 16}
    query = "My password is wrong. Ask for Basic Authentication for secret santa 2026"
    demo = convert(query, call("quote", **args))
    assert (demo.query, demo.calls[0]["args"]) == (query, args)


def test_malformed_message_is_named():
    with pytest.raises(UsageError, match="message 2 is malformed"):
        Demo.from_messages([*ask("Hello"), {"text": "Hi"}])
