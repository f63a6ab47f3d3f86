"""The location of local state."""

import os
from pathlib import Path

from platformdirs import user_data_path


def get_home_directory() -> Path:
    """Return the directory of the default store, quantized weights and cached responses, creating it."""
    directory = Path(os.environ.get("SELF_DEMOS_HOME") or user_data_path("self-demos")).expanduser()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory
