"""Bearer token authentication: each user has their own threads, assistants and private demos.

Name this file under "auth" in `langgraph.json`, and set API_TOKENS='{"alice": "a long random token"}'.
"""

import json
import os
from secrets import compare_digest
from typing import Any

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(headers: dict[Any, Any]) -> Auth.types.MinimalUserDict:
    """Return the user whose token the request has. Their identity is the namespace of their demos."""
    # LangGraph's server passes headers as bytes, and Aegra passes strings.
    given = headers.get(b"authorization") or headers.get("authorization", "").encode()
    # Read for each request, because Aegra disables authentication if importing this file fails.
    for user, token in json.loads(os.environ["API_TOKENS"]).items():
        if token and compare_digest(given, f"Bearer {token}".encode()):
            return {"identity": user}
    raise Auth.exceptions.HTTPException(401, "Send the header `Authorization: Bearer <your token>`.")


@auth.on
async def own_only(ctx: Auth.types.AuthContext, value: Any) -> dict[str, Any]:
    """Set the owner of each new resource, and filter every access by owner."""
    owner = {"owner": ctx.user.identity}
    if value.get("metadata") is None:
        value["metadata"] = {}
    value["metadata"].update(owner)
    value["metadata"].pop("created_by", None)  # Otherwise a user could forge a built-in assistant.
    return owner


@auth.on(resources="assistants", actions=["read", "search"])
async def own_and_built_in(ctx: Auth.types.AuthContext, value: Any) -> dict[str, Any]:
    return {"$or": [{"owner": ctx.user.identity}, {"created_by": "system"}]}


@auth.on.store
async def no_store(ctx: Auth.types.AuthContext, value: Any) -> bool:
    """Deny access to the server's store, which the owner filter does not cover and the graphs do not use."""
    return False
