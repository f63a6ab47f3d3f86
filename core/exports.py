"""Package exports that are imported at first use, so that a command loads only what it needs."""

from collections.abc import Callable, Mapping
from importlib import import_module


def create_lazy_getattr(package: str, module_by_name: Mapping[str, str]) -> Callable[[str], object]:
    """Return a `__getattr__` for `package`, which imports each name from the given submodule."""

    def get_export(name: str) -> object:
        if name not in module_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_by_name[name]}"), name)

    return get_export
