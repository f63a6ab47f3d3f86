"""A process for the fault tests. It adds batches of three demos, and prints the name of each once stored."""

import argparse
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from builders import HashEmbeddings

from self_demos.core.errors import StoreError
from self_demos.memory import Demo, DemoMemory


def write_batches(memory, options, thread_index):
    for batch_index in range(options.batches):
        name = f"{options.name}/{thread_index}/{batch_index}"
        demos = [Demo(query=f"{name}/{index}") for index in range(3)]
        memory.add(demos, "alice")
        os.write(1, f"{name}\n".encode())  # One system call, so that neither threads nor a kill split a line.
        assert memory.search(demos[0].query, 1, "alice") == demos[:1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("name")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--batches", type=int, default=10**6, help="for each thread")
    parser.add_argument("--max-file-bytes", type=int)
    options = parser.parse_args()
    if options.max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (options.max_file_bytes, options.max_file_bytes))
    memory = DemoMemory(options.url, embeddings=HashEmbeddings(), max_demos=10**6)
    try:
        with ThreadPoolExecutor(options.threads) as pool:
            list(pool.map(partial(write_batches, memory, options), range(options.threads)))
    except StoreError:
        [demo] = memory.search(f"{options.name}/0/0/0", 1, "alice")
        print(f"add failed, and search found {demo.query}")
        sys.exit(1)


if __name__ == "__main__":
    main()
