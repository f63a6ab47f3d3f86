"""Choosing a chat model, sampling from it, and the embedded model."""

from self_demos.core.errors import LimitError, ModelError, SelfDemosError, StoreError, UsageError

__all__ = ["LimitError", "ModelError", "SelfDemosError", "StoreError", "UsageError"]
