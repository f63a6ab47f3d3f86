"""The program that runs mistral.rs, in a process of its own.

The engine holds the GIL while it loads, cannot be interrupted during prefill, and logs to standard
output. In a child process none of that reaches the application, and Ctrl-C terminates it immediately.

    quantize SOURCE TARGET    write the weights in directory SOURCE to directory TARGET, quantized to 4 bits
    serve DIRECTORY           read requests from stdin and write events to stdout, as JSON Lines
"""

import json
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

import mistralrs

MAX_CONTEXT_TOKENS = 16_384  # Beyond this, prefill takes many minutes on a CPU.
PREFIX_CACHE_SIZE = 6  # One for each step of a run, with a margin. Each holds a full KV cache.
PASSTHROUGH_TEMPLATE = "verbatim.jinja"


def quantize_weights(source_directory: str, target_directory: str) -> None:
    # Without a dtype, the engine converts every weight to 32 bits before it quantizes any.
    weights: Any = mistralrs.Which.Plain(
        source_directory, write_uqff=f"{target_directory}/model.uqff", dtype=mistralrs.ModelDType.BF16
    )
    mistralrs.Runner(weights, in_situ_quant="Q4K", token_source="none")
    # Only chat requests stream, so rendered prompts pass through a chat template that adds nothing.
    Path(target_directory, PASSTHROUGH_TEMPLATE).write_text("{{ messages[0].content }}")


def serve_requests(weights_directory: str) -> None:
    event_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    requests: SimpleQueue[dict[str, Any]] = SimpleQueue()
    active_ids: set[int] = set()

    def read_requests() -> None:
        for request in map(json.loads, sys.stdin):
            if "prompt" in request:
                active_ids.add(request["id"])
                requests.put(request)
            else:
                active_ids.discard(request["id"])
        os._exit(0)  # The application has exited, and the main thread may be blocked in the engine.

    Thread(target=read_requests, daemon=True).start()
    shards = sorted(shard.name for shard in Path(weights_directory).glob("*.uqff"))
    weights: Any = mistralrs.Which.Plain(weights_directory, from_uqff=shards)
    runner = mistralrs.Runner(
        weights,
        jinja_explicit=str(Path(weights_directory, PASSTHROUGH_TEMPLATE)),
        max_seqs=1,
        prefix_cache_n=PREFIX_CACHE_SIZE,
        token_source="none",
    )
    # One request at a time: the engine fails on a batch of quantized prompts, and caches a prefix only when
    # its request ends, so parallel branches would each recompute their common prefix.
    while request := requests.get():
        try:
            event_stream = generate_events(runner, request)
            while request["id"] in active_ids and (event := next(event_stream, None)):
                print(json.dumps({"id": request["id"], **event}), file=event_pipe, flush=True)
            del event_stream  # Dropping the engine's stream stops a cancelled generation.
        except Exception as error:
            cause = str(error).partition("\n")[0]  # The rest is the engine's backtrace.
            print(json.dumps({"id": request["id"], "error": cause}), file=event_pipe, flush=True)


def generate_events(runner: Any, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
    context_tokens = min(runner.max_sequence_length(), MAX_CONTEXT_TOKENS)
    prompt_tokens = len(runner.tokenize_text(request["prompt"], False, None))
    if prompt_tokens >= context_tokens:
        yield {"overflow": prompt_tokens, "context": context_tokens}
        return
    chat_request = mistralrs.ChatCompletionRequest(
        messages=request["prompt"],
        model="default",
        stream=True,
        temperature=request["temperature"],
        max_tokens=min(request["max_tokens"], context_tokens - prompt_tokens),
        stop_seqs=request["stop"],
        # Without a tool the engine drops tags such as <tool_call>; with one that it may call, it parses them.
        tool_schemas=['{"type": "function", "function": {"name": "unused"}}'],
        tool_choice=mistralrs.ToolChoice.NoTools,
    )
    for chunk in runner.send_chat_completion_request(chat_request):
        choice = chunk.choices[0]
        yield {"text": choice.delta.content or ""}
        if choice.finish_reason:
            usage = chunk.usage
            yield {
                "finish": choice.finish_reason,
                "input": usage.prompt_tokens,
                "output": usage.completion_tokens,
            }


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    command, *directories = sys.argv[1:]
    if command == "quantize":
        quantize_weights(*directories)
    else:
        serve_requests(*directories)
