import io
import sys

import pytest

from self_demos.cli import main


@pytest.fixture
def command(monkeypatch, capsys, provider):
    """Runs the command line, checks its exit status, and returns its stdout and stderr."""

    def run(*arguments, stdin=None, status=0):
        monkeypatch.setattr(sys, "argv", ["self-demos", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", stdin or io.StringIO())
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        code = exit.value.code
        assert (1 if isinstance(code, str) else code or 0) == status, (code, err)
        return out, f"{err}{code or ''}"

    return run
