"""The default embedder, MiniLM on the CPU, and the shortening of long texts for any embedder."""

import re
import threading
import time
import unicodedata
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from langchain_core.embeddings import Embeddings

from self_demos.core.errors import StoreError
from self_demos.core.hub import cap_hub_timeout

if TYPE_CHECKING:
    from fastembed import TextEmbedding

MODEL_FILES = (
    "config.json",
    "onnx/model.onnx",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
LOAD_RETRY_SECONDS = 300

MAX_TEXT_TOKENS = 500
"""Fits a window of 512 tokens, as MiniLM and most BERT embedders have, with their special tokens."""

EDGE_TOKENS = 80
"""Kept from each end of a longer text. With more, pasted text outweighs the question in the vector."""

MAX_SCANNED_CHARS = 2000

_TOKEN_PATTERN = re.compile(r"[a-z]{1,2}|\S")
_ASCII_WORD_PATTERN = re.compile(r"[!-~]+")
_DATA_PATTERN = re.compile(r"\d|[,;|].")


def shorten_for_embedding(text: str) -> str:
    """Return `text` if it fits an embedder's token window, and otherwise its start and its end.

    Tokenizers discard whatever follows the window, and a question may come before or after pasted data.
    Only `MAX_SCANNED_CHARS` characters are read from each end, so the time is bounded.
    """
    if len(text) <= MAX_SCANNED_CHARS and _get_prefix_length(text, MAX_TEXT_TOKENS) == len(text):
        return text
    if len(text) > 2 * MAX_SCANNED_CHARS:
        text = f"{text[:MAX_SCANNED_CHARS]} {text[-MAX_SCANNED_CHARS:]}"
    text = _remove_data_words(text) or text
    head_length = _get_prefix_length(text, EDGE_TOKENS)
    tail_start = len(text) - _get_prefix_length(text[::-1], EDGE_TOKENS)
    return text if tail_start <= head_length else f"{text[:head_length]} {text[tail_start:]}"


def _remove_data_words(text: str) -> str:
    """Remove the words that contain a digit or a field separator, and collapse whitespace.

    A vector is a mean over tokens, so a few rows of a table would outweigh the question beside them.
    """
    prose = _ASCII_WORD_PATTERN.sub(lambda word: "" if _DATA_PATTERN.search(word[0]) else word[0], text)
    return " ".join(prose.split())


def _get_prefix_length(text: str, max_tokens: int) -> int:
    """Return how many leading characters of `text` fit in `max_tokens`, by a conservative estimate.

    Two lowercase ASCII letters count as one token, as does any other visible character.
    """
    token_count = 0
    for match in _TOKEN_PATTERN.finditer(text):
        # BERT tokenizers decompose characters, so one Hangul syllable takes up to three tokens.
        token_count += 1 if match[0].isascii() else len(unicodedata.normalize("NFD", match[0]))
        if token_count > max_tokens:
            return match.start()
    return len(text)


class MiniLM(Embeddings):
    """all-MiniLM-L6-v2, loaded at first use from the Hugging Face cache, or downloaded into it.

    If loading fails, every call raises `StoreError` for `LOAD_RETRY_SECONDS`, without another attempt.
    """

    model = "Xenova/all-MiniLM-L6-v2"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._engine: TextEmbedding | None = None
        self._error_message = ""
        self._retry_time = float("-inf")

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # The tokenizer rejects lone surrogates, which JSON and terminals both allow.
        encodable_texts = [text.encode(errors="replace").decode() for text in texts]
        return [vector.tolist() for vector in self._get_engine().embed(encodable_texts)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    def _get_engine(self) -> TextEmbedding:
        with self._lock:
            if self._engine is not None:
                return self._engine
            if time.monotonic() < self._retry_time:
                raise StoreError(self._error_message)
            try:
                self._engine = _load_engine(self.model, _fetch_model(self.model))
            except StoreError as error:
                self._error_message, self._retry_time = str(error), time.monotonic() + LOAD_RETRY_SECONDS
                raise
            return self._engine


def _fetch_model(model: str) -> Path:
    """Return the cache directory of `model`, using the network only if a file is missing from it.

    fastembed's own downloader is bypassed because it sleeps between retries when offline.
    """
    from huggingface_hub import constants, model_info, snapshot_download

    download = partial(snapshot_download, model, allow_patterns=list(MODEL_FILES))
    with suppress(OSError):
        directory = Path(download(local_files_only=True))
        if all((directory / name).is_file() for name in MODEL_FILES):
            return directory
    cap_hub_timeout()
    try:
        # A connectivity check without retries. The first request of `snapshot_download` has no timeout.
        model_info(model, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        return Path(download())
    except (
        Exception
    ) as error:  # The hub passes on its HTTP client's errors, which share no base with its own.
        reason = str(error).partition("\n")[0].rstrip(".")
        raise StoreError(
            f"Cannot download the embedder {model} into {constants.HF_HUB_CACHE} "
            f"({type(error).__name__}: {reason}). Its first use needs network access. "
            "To use another embedder, pass DemoMemory(embeddings=...)."
        ) from error


def _load_engine(model: str, directory: Path) -> TextEmbedding:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub.constants import HF_HUB_CACHE

    if all(description["model"] != model for description in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), 384)
    try:
        # One thread, because queries are short and a server embeds many of them concurrently.
        return TextEmbedding(model, cache_dir=HF_HUB_CACHE, specific_model_path=str(directory), threads=1)
    except Exception as error:  # onnxruntime and tokenizers raise direct subclasses of `Exception`.
        raise StoreError(
            f"Cannot load the embedder {model} ({type(error).__name__}). "
            f"Delete {directory.parents[1]} to download it again."
        ) from error


_DEFAULT_EMBEDDINGS = MiniLM()


def get_default_embeddings() -> Embeddings:
    """Return the process-wide MiniLM instance."""
    return _DEFAULT_EMBEDDINGS
