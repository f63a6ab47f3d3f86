import json

import pytest
from support.openapi import (
    load_schema,
    make_document,
    make_post_document,
    make_reference,
)

from self_demos.core.errors import UsageError
from self_demos.tools import from_openapi

YAML = """\
openapi: 3.0.0
paths:
  /things:
    get:
      parameters:
        - {name: on, in: query, schema: {type: string, enum: [NO, 12:30, 2027-01-04, 007, 1.5, =, é]}}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_ambiguous_yaml_scalars_are_strings(tmp_path, encoding):
    (tmp_path / "api").write_text(YAML, encoding, newline="\r\n")
    enum = load_schema(tmp_path / "api")["properties"]["on"]["enum"]
    assert enum == ["NO", "12:30", "2027-01-04", "007", "1.5", "=", "é"]


ALIASES = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
CYCLIC_REFERENCE = {"$ref": "#/paths/~1things/get/parameters/0"}


@pytest.mark.parametrize(
    ("cause", "text"),
    {
        "not a JSON or YAML mapping": "<html></html>",
        "line 2 column 1": '{"openapi": "3.0.0",\n]',
        "not an OpenAPI document": "a: b",
        "no operations": "openapi: 3.1.0",
        "declares no HTTP server": json.dumps(make_document()),
        "GET /things: this is not valid OpenAPI": json.dumps(make_document(parameters=[{"in": "query"}])),
        "`in: Query` is not a parameter location": json.dumps(
            make_document(parameters=[{"in": "Query", "name": "q"}])
        ),
        "points to nothing": json.dumps(make_post_document(make_reference("Absent"))),
        "cycle of": json.dumps(make_document(parameters=[CYCLIC_REFERENCE])),
        "larger than 20,000,000 bytes": None,
        "nested more than 100": "- " * 100_000,
        "more than 100 levels": '{"a":' * 100_000,
        "100 levels deep": "&a {a: *a}",
        "counting aliases": ALIASES,
        "could not determine a constructor": "a: !!python/name:os.getcwd",
    }.items(),
    ids=range(15),
)
def test_invalid_document_is_rejected(tmp_path, cause, text):
    (tmp_path / "api").write_text(text or " " * 20_000_001)
    with pytest.raises(UsageError, match=cause):
        from_openapi(tmp_path / "api")


def test_unreadable_source_is_rejected(service, tmp_path):
    service.respond = lambda request: (404, {}, "")
    with pytest.raises(UsageError, match=rf"^Cannot read {service.url}/api: HTTP 404 Not Found$"):
        from_openapi(service.url.replace("//", "//alice:secret@") + "/api?key=secret")
    with pytest.raises(UsageError, match="No such file"):
        from_openapi(tmp_path / "absent.yaml")
