"""Which settings a run may override, and whose namespace it uses."""

from typing import Any

from langgraph.config import get_config
from langgraph.runtime import get_runtime

from self_demos.runtime.settings import Settings

SERVER_ONLY_SETTINGS = {"namespace", "learn"}
LIMIT_SETTINGS = {
    "max_model_calls",
    "max_tokens",
    "max_seconds",
    "max_rounds",
    "max_repairs",
    "tool_seconds",
    "max_result_chars",
    "min_demos",
}


def resolve_settings(defaults: Settings) -> Settings:
    """Return `defaults` with the overrides in the current run's context.

    On a server, a client can only lower limits, and the namespace is the authenticated user or else None.
    """
    runtime, configurable = get_runtime(), get_config().get("configurable", {})
    overrides = _read_overrides(runtime.context)
    if runtime.server_info is not None or "langgraph_auth_user" in configurable:
        user = (runtime.server_info and runtime.server_info.user) or configurable.get("langgraph_auth_user")
        is_authenticated = user is not None and getattr(user, "is_authenticated", True)
        overrides = {
            name: min(value, getattr(defaults, name)) if name in LIMIT_SETTINGS else value
            for name, value in overrides.items()
            if name not in SERVER_ONLY_SETTINGS
        }
        overrides["namespace"] = (is_authenticated and getattr(user, "identity", None)) or None
    return defaults.model_copy(update=overrides) if overrides else defaults


def _read_overrides(context: object) -> dict[str, Any]:
    if isinstance(context, Settings):
        return context.get_explicit_values()
    # This is a parent graph's context, in which `n` or `today` may mean anything.
    if isinstance(context, dict):
        return {"namespace": context["namespace"]} if "namespace" in context else {}
    return {"namespace": namespace} if (namespace := getattr(context, "namespace", None)) else {}
