"""`pyproject.toml` lists its packages explicitly, and a wheel silently omits any other."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_package_list_names_every_subpackage():
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    source_directories = {
        module.parent.relative_to(ROOT)
        for marker in ROOT.glob("*/__init__.py")
        if marker.parent.name not in ("benchmarks", "examples", "tests")
        for module in marker.parent.rglob("*.py")
    }
    assert set(packages) == {".".join(["self_demos", *path.parts]) for path in source_directories}
