"""Concurrency primitives that let one `async def` serve both `invoke` and `ainvoke`.

Under `run_sync`, every primitive here blocks instead of suspending, so the coroutine finishes without an
event loop. Code that runs under both drivers must await only these primitives.
"""

import asyncio
import contextvars
import inspect
import math
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

POLL_SECONDS = 0.1

_is_sync = contextvars.ContextVar("is_sync", default=False)
_loopless_functions: list[Callable[..., Any]] = []


def run_sync[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` to completion in this thread. Unlike `asyncio.run`, this works inside an event loop."""
    with _is_sync.set(True):
        try:
            coroutine.send(None)
        except StopIteration as stop:
            result: T = stop.value
            return result
    coroutine.close()
    raise RuntimeError(f"{coroutine!r} suspended under run_sync. Await I/O through call_io.")


async def run_async[T](awaitable: Awaitable[T]) -> T:
    """Await `awaitable` with async I/O, even if a tool of an enclosing sync run started it."""
    with _is_sync.set(False):
        return await awaitable


async def call_io[**P, T](
    function: Callable[P, T], async_function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Call whichever of the two functions suits the current driver."""
    return function(*args, **kwargs) if _is_sync.get() else await async_function(*args, **kwargs)


async def run_in_thread[**P, T](function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a brief blocking function without blocking the event loop."""
    call = partial(function, *args, **kwargs)
    return call() if _is_sync.get() else await asyncio.to_thread(call)


def mark_loopless[F: Callable[..., Any]](function: F) -> F:
    """Declare that `function` awaits only these primitives, which saves `call_extension` an event loop."""
    _loopless_functions.append(function)
    return function


async def call_extension[T](function: Callable[..., T | Awaitable[T]], /, *args: object) -> T:
    """Call a user's plain or async function, which may block, or await anything, under either driver."""
    is_async = inspect.iscoroutinefunction(function)
    result = function(*args) if is_async else await run_in_thread(function, *args)
    if not isinstance(result, Awaitable):
        return result
    if _is_sync.get() and all(function is not other for other in _loopless_functions):
        return start_daemon_thread(partial(asyncio.run, _await(result))).result()
    return await _await(result)


async def wait_for_future[T](future: Future[T]) -> T:
    """Return the result of `future`. Cancelling this waiter does not cancel the future for others."""
    return future.result() if _is_sync.get() else await asyncio.shield(asyncio.wrap_future(future))


async def gather[T](coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run `coroutines` concurrently, and return their results in order."""
    if not _is_sync.get():
        return await asyncio.gather(*coroutines)
    futures = [start_daemon_thread(partial(run_sync, coroutine)) for coroutine in coroutines]
    return [future.result() for future in futures]


class DeadlineExceededError(TimeoutError):
    """A coroutine missed its deadline, as opposed to raising a `TimeoutError` of its own."""


async def run_with_timeout[T](coroutine: Coroutine[Any, Any, T], seconds: float) -> T:
    """Run `coroutine` as `run_with_deadline` does, for at most `seconds`."""
    deadline = time.monotonic() + seconds
    return await (coroutine if seconds == math.inf else run_with_deadline(coroutine, lambda: deadline))


async def run_with_deadline[T](coroutine: Coroutine[Any, Any, T], get_deadline: Callable[[], float]) -> T:
    """Run `coroutine` until `time.monotonic()` passes `get_deadline()`, which may change meanwhile.

    A late coroutine is cancelled. Under `run_sync` it cannot be, and continues in a daemon thread.

    Raises:
        DeadlineExceededError: If the deadline passes first.
    """

    def get_poll_interval() -> float:
        if (remaining_seconds := get_deadline() - time.monotonic()) <= 0:
            raise DeadlineExceededError("The deadline passed.")
        return min(remaining_seconds, POLL_SECONDS)

    if _is_sync.get():
        future = start_daemon_thread(partial(run_sync, coroutine))
        while not wait([future], get_poll_interval()).done:
            pass
        return future.result()
    task = asyncio.ensure_future(coroutine)
    try:
        while not task.done():
            await asyncio.wait([task], timeout=get_poll_interval())
        return task.result()
    finally:
        task.cancel()


def start_daemon_thread[T](function: Callable[[], T]) -> Future[T]:
    """Call `function` in a new thread. In a pool, calls that hang would starve others and block exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True, context=contextvars.copy_context()).start()
    return future


async def _await[T](awaitable: Awaitable[T]) -> T:
    return await awaitable
