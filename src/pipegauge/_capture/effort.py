"""Keeping on through failures: back-off, threads that may hang, and errors that may hold secrets."""

import asyncio
import random
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from pipegauge._model.errors import PipegaugeError

T = TypeVar("T")


def backoff(failures: int, first: float, most: float) -> float:
    """Seconds to wait after some failures in a row. The jitter keeps those who failed together apart."""
    return min(first * 2.0 ** min(failures - 1, 40), most) * random.uniform(0.75, 1)


def in_thread(call: Callable[..., T], *arguments: Any) -> "asyncio.Future[T]":
    """Like `asyncio.to_thread`, but a call that hangs holds up neither other calls nor the exit."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(call(*arguments))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)


def said(error: BaseException) -> str:
    """Only our own messages are known to be free of secrets."""
    if isinstance(error, PipegaugeError):
        return str(error)
    return f"An unexpected {type(error).__name__}, which is a bug."
