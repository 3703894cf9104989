"""What `serve` keeps going behind its routes: the scheduled checks and the watches."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta

from pipegauge._config.schema import Config
from pipegauge._jobs.check import check_store
from pipegauge._model import clock
from pipegauge._model.errors import PipegaugeError
from pipegauge._store.agenda import last_check
from pipegauge._store.receivers import drop_lineage
from pipegauge._store.store import Store

_log = logging.getLogger("pipegauge")
_REST = 9  # times as long as a check took, before posted runs can bring on another
_LEAST_REST_SECONDS, _MOST_REST_SECONDS = 1, 20
_STOP_SECONDS = 10


class _Stopped(Exception):
    """Ends a check between two of its steps."""


class Service:
    def __init__(self, config: Config, store: Store) -> None:
        self.config, self.store = config, store
        self.problems: tuple[str, ...] = ()  # why the latest check did not finish
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._reported: dict[str, float] = {}

    def judge_soon(self) -> None:
        self._wanted.set()

    def report(self, problem: str) -> None:
        """Log a problem, but the same one only once a minute."""
        now = time.monotonic()
        self._reported = {text: at for text, at in list(self._reported.items()) if now - at < 60}
        if problem not in self._reported:
            self._reported[problem] = now
            _log.warning("%s", problem)

    def probe(self) -> None:
        """Raise StoreError unless the store answers."""
        with self.store.read() as connection:
            last_check(connection)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # A daemon, so that a source that hangs cannot hold up the exit. A check survives being cut off.
        checks = threading.Thread(target=self._keep_checking, name="checks", daemon=True)
        checks.start()
        watches = asyncio.create_task(self._keep_watching())
        try:
            yield
        finally:
            self._stopping.set()
            self._wanted.set()
            watches.cancel()
            with suppress(asyncio.CancelledError):
                await watches
            await asyncio.to_thread(checks.join, _STOP_SECONDS)

    def _keep_checking(self) -> None:
        """Read the sources on schedule. In between, judge what is posted, using a tenth of the time."""
        due = time.monotonic()
        while not self._stopping.is_set():
            self._wanted.clear()
            began = time.monotonic()
            if scheduled := began >= due:
                due = began + self.config.server.check_every.total_seconds()
            with suppress(_Stopped):
                self._check(scheduled)
            rest = min((time.monotonic() - began) * _REST, _MOST_REST_SECONDS, due - time.monotonic())
            self._stopping.wait(max(rest, _LEAST_REST_SECONDS))
            self._wanted.wait(due - time.monotonic())

    def _check(self, scheduled: bool) -> None:
        try:
            outcome = check_store(self.config, read_sources=scheduled, wait=5, progress=self._stop_if_asked)
            if scheduled:
                with self.store.write() as connection:
                    drop_lineage(connection, clock.now() - timedelta(self.config.retention_days))
        except _Stopped:
            raise
        except Exception as error:  # whatever went wrong, the next check must still come
            self.problems = (f"The last check did not finish. {_said(error)}",)
            self.report(self.problems[0])
        else:
            self.problems = ()
            for problem in outcome.problems:
                self.report(problem)

    def _stop_if_asked(self, what: str, done: int, total: int | None) -> None:
        if self._stopping.is_set():
            raise _Stopped

    async def _keep_watching(self) -> None:
        pass


def _said(error: Exception) -> str:
    """Only our own messages are known to be free of secrets."""
    return (
        str(error)
        if isinstance(error, PipegaugeError)
        else f"An unexpected {type(error).__name__}, which is a bug."
    )


@contextmanager
def open_service(config: Config) -> Iterator[Service]:
    with Store.open(config.store) as store:
        yield Service(config, store)
