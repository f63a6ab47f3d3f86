"""The download of a model, and its one-time quantization."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
from rich.console import Console

from self_demos.core.errors import ModelError, UsageError
from self_demos.core.hub import cap_hub_timeout
from self_demos.core.paths import get_home_directory
from self_demos.models.embedded.prompt import ChatTemplate

WORKER_COMMAND = (sys.executable, "-P", str(Path(__file__).with_name("worker.py")))


def prepare_weights(model: str) -> Path:
    """Return the directory of a hub model's quantized weights. Only creating it needs the network.

    Raises:
        UsageError: The model cannot be downloaded, or has no chat template.
        ModelError: Quantization failed.
    """
    weights_directory = get_home_directory() / "models" / f"{model.replace('/', '--')}-q4k"
    if not weights_directory.is_dir():
        # Rejects a base model before its weights are downloaded.
        ChatTemplate.from_directory(_download_files(model, "*.json", "*.jinja"))
        weights_directory.parent.mkdir(exist_ok=True)
        with FileLock(f"{weights_directory}.lock"):
            if not weights_directory.is_dir():
                _quantize_weights(model, _download_files(model, "*.safetensors"), weights_directory)
    return weights_directory


def _download_files(model: str, *patterns: str) -> Path:
    cap_hub_timeout()
    try:
        return Path(snapshot_download(model, allow_patterns=list(patterns), ignore_patterns="*/*"))
    except (HFValidationError, HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise UsageError(
            f"Cannot download the model {model!r} from Hugging Face. Check the network, and that this is the "
            "id of a model that you may read, such as HuggingFaceTB/SmolLM3-3B."
        ) from error


def _quantize_weights(model: str, source_directory: Path, weights_directory: Path) -> None:
    for stale_directory in weights_directory.parent.glob(f"{weights_directory.name}.partial-*"):
        shutil.rmtree(stale_directory)
    staging_directory = Path(
        mkdtemp(prefix=f"{weights_directory.name}.partial-", dir=weights_directory.parent)
    )
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(f"Preparing {model} for this machine. This happens once, and can take a few minutes.")
    try:
        with console.status("Quantizing the weights"):
            worker = subprocess.run(
                [*WORKER_COMMAND, "quantize", source_directory, staging_directory],
                capture_output=True,
                env=os.environ | {"RUST_LOG": "off"},
            )
        if worker.returncode:
            raise ModelError(f"Cannot prepare {model}: {describe_exit(worker.returncode, worker.stderr)}")
        for template in source_directory.glob("*.jinja"):
            shutil.copyfile(template, staging_directory / template.name)
        staging_directory.rename(weights_directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def describe_exit(exit_code: int, log: bytes) -> str:
    """Return the reason for the worker's exit, from its exit code and its standard error."""
    if exit_code < 0:
        return (
            f"the engine was killed by signal {-exit_code}. "
            "If memory ran out, free some or use a smaller model."
        )
    errors = [
        line for line in log.decode(errors="replace").splitlines() if "Error" in line or "panic" in line
    ]
    return errors[-1] if errors else f"the engine exited with code {exit_code}."
