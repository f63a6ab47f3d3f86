"""The library's exceptions. `self_demos.models` exports them."""


class SelfDemosError(Exception):
    """Base class. The message names the cause and the fix, and is safe to show to users."""


class UsageError(SelfDemosError, ValueError):
    """An argument, a setting or a file is invalid."""


class ModelError(SelfDemosError):
    """The model's provider failed or rejected a request."""


class ContextOverflowError(ModelError):
    """The prompt exceeds the model's context window."""


class StoreError(SelfDemosError):
    """The demo store or its embedder cannot be used."""


class LimitError(SelfDemosError):
    """A turn reached its limit on model calls, tokens or time."""
