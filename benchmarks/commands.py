"""Time the commands beside a script that asks `create_agent` once. The model replies instantly over HTTP.

python -m benchmarks.commands [--rounds 7]
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.loopback_model import LoopbackModel
from benchmarks.overhead import measure_interleaved
from benchmarks.server_process import get_isolated_environment

TOOL_MODULE = '''
def report(city: str) -> str:
    """Report on a city."""
    return "Calm."
'''
PEER_SCRIPT = """
from langchain.agents import create_agent
from city_tools import report

create_agent("openai:instant", [report]).invoke({"messages": [("user", "What is new in Oslo?")]})
"""
TOOL_OPTION = ["--tools", "city_tools:report"]
COMMANDS = {
    "ask": ["What is new in Oslo?", *TOOL_OPTION],
    "demos list": [],
    "demos export": [],
    "tools": TOOL_OPTION,
    "--help": [],
}


def print_command_table(round_count: int) -> None:
    model = LoopbackModel(lambda _: {"content": "Done."}, "city", "report")
    with tempfile.TemporaryDirectory() as directory, model:
        Path(directory, "city_tools.py").write_text(TOOL_MODULE)
        variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "SELF_DEMOS_HOME": directory}
        environment = get_isolated_environment() | variables
        run = partial(subprocess.run, cwd=directory, env=environment, capture_output=True, check=True)
        executable = Path(sys.executable).with_name("self-demos")
        commands = [[executable, *name.split(), *arguments] for name, arguments in COMMANDS.items()]
        # The first round, which is not counted, stores the demo that makes `ask` warm.
        actions = [partial(run, command) for command in ([sys.executable, "-c", PEER_SCRIPT], *commands)]
        peer_time, *times = measure_interleaved(actions, round_count)
    print(f"| Command | Milliseconds | Of the script's {peer_time:,.0f} |\n| --- | ---: | ---: |")
    for name, time in zip(COMMANDS, times, strict=True):
        print(f"| `{name}` | {time:,.0f} | {time / peer_time:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=7, help="repetitions of each command")
    print_command_table(parser.parse_args().rounds)
