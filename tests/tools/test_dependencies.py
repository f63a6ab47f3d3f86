"""Inferring which lookup supplies a parameter."""

import pytest
from support.openapi import make_reference

from self_demos.tools import Toolset, from_openapi

PARAMETERS = {
    "search_tickets": {},
    "listCategories": {},
    "user_list": {},
    "find_email_address": {"name": {}},
    "list_ticket_comments": {"ticket_id": {}},
    "list_pull_requests": {},
    "close_ticket": {"id": {}},
    "edit": {
        "index": {"description": "Index of the ticket"},
        "categoryId": {},
        "user_id": {},
        "order_id": {},
        "cc": {"format": "email"},
        "title": {},
        "ticket_comment_id": {},
        "ticket_attachment_id": {},
        "github_user_id": {},
        "parent_ticket_id": {},
        "pullNumber": {"description": "Pull request number"},
    },
}
TOOLSET = Toolset(
    {"name": name, "parameters": {"properties": p, "required": list(p)}} for name, p in PARAMETERS.items()
)


@pytest.mark.parametrize(
    ("tool", "parameter", "expected"),
    [
        ("close_ticket", "id", ["search_tickets"]),
        ("list_ticket_comments", "ticket_id", ["search_tickets"]),
        ("edit", "index", ["search_tickets"]),
        ("edit", "categoryId", ["listCategories"]),
        ("edit", "user_id", ["user_list"]),
        ("edit", "cc", ["find_email_address"]),
        ("edit", "order_id", []),
        ("edit", "title", []),
        ("edit", "ticket_comment_id", ["list_ticket_comments"]),
        ("edit", "ticket_attachment_id", []),
        ("edit", "github_user_id", []),
        ("edit", "parent_ticket_id", ["search_tickets"]),
        ("edit", "pullNumber", ["list_pull_requests"]),
    ],
)
def test_suppliers_follow_names_and_descriptions(tool, parameter, expected):
    assert [
        lookup.name for lookup in TOOLSET.dependencies.find_suppliers(TOOLSET[tool], parameter)
    ] == expected


def make_record(*fields):
    return {"type": "object", "properties": {field: {"type": "string"} for field in fields}}


def make_list(item):
    return {"type": "array", "items": item}


def make_operation(name, schema=None, **response):
    content = {"application/json": {"schema": schema}}
    return {"operationId": name, "responses": {"200": {"content": content, **response}}}


def load_paths(paths, title="Forge"):
    schemas = {"Bug": make_record("id", "number"), "Film": make_record("id"), "Genre": make_record("id")}
    document = {"openapi": "3.0.3", "info": {"title": title}, "components": {"schemas": schemas}}
    return from_openapi(document | {"paths": paths}, "http://127.0.0.1")


def find_key_fields(toolset, name, parameter):
    tool, graph = toolset[name], toolset.dependencies
    return {x.name: graph.find_key_field(x, tool, parameter) for x in graph.find_suppliers(tool, parameter)}


def test_collection_supplies_the_identifiers_of_its_members():
    bugs = make_list(make_reference("Bug"))
    paths = {
        "/orgs/{org}/bugs": {"get": make_operation("listOrgBugs", bugs)},
        "/repos/{name}/bugs": {"get": make_operation("backlog", bugs)},
        "/repos/{repo}/bugs/{index}": {"patch": make_operation("edit")},
    }
    assert find_key_fields(Toolset(load_paths(paths)), "edit", "index") == {"backlog": "number"}


def test_declared_result_overrides_the_name():
    films = {"properties": {"page": {}, "results": make_list(make_reference("Film"))}}
    paths = {
        "/popular": {"get": make_operation("popular", films)},
        "/search": {"get": make_operation("search", films)},
        "/genres": {"get": make_operation("listFilms", make_list(make_reference("Genre")))},
        "/titles": {"get": make_operation("findFilm", make_list(make_record("title")))},
        "/film/{film_id}/similar": {"get": make_operation("similar", films)},
        "/film/{film_id}/cast": {"get": make_operation("cast")},
    }
    key_fields = find_key_fields(Toolset(load_paths(paths)), "cast", "film_id")
    assert list(key_fields.items()) == [("search", "id"), ("popular", "id")]


@pytest.mark.parametrize(
    "target", [{"operationId": "track"}, {"operationRef": "#/paths/~1track~1{code}/get"}]
)
def test_link_supplies_any_parameter_unless_its_source_writes(target):
    links = {"Track": target | {"parameters": {"path.code": "$response.body#/parcel/barcode"}}}
    paths = {
        "/cart": {"get": make_operation("cart", links=links), "post": make_operation("buy", links=links)},
        "/track/{code}": {"get": make_operation("track")},
    }
    assert find_key_fields(Toolset(load_paths(paths)), "track", "code") == {"cart": "barcode"}


def test_another_service_is_no_supplier():
    listing = load_paths({"/bugs": {"get": make_operation("listBugs")}}, "Other")
    edit = load_paths({"/bugs/{bug_id}": {"patch": make_operation("edit")}})
    assert find_key_fields(Toolset([*listing, *edit]), "edit", "bug_id") == {}


@pytest.mark.parametrize(
    "responses", [None, [1], {"200": {"$ref": "#/absent"}}, {"200": {"schema": {"$ref": 1}}}]
)
def test_malformed_response_leaves_the_names_to_decide(responses):
    paths = {
        "/bugs": {"get": {"operationId": "listBugs", "responses": responses}},
        "/close/{bug_id}": {"post": make_operation("close")},
    }
    assert find_key_fields(Toolset(load_paths(paths)), "close", "bug_id") == {"listBugs": None}
