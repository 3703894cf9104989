"""What the scheduler asks of a kind of watch, and the answer of those that read a database."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from pipegauge._capture.effort import in_thread
from pipegauge._capture.ledger import Ledger, Seen
from pipegauge._capture.settings import DatabaseWatch, Reader
from pipegauge._model.errors import StoreError

_CLOSE_SECONDS = 3


@dataclass(slots=True)
class Checked:
    changed: bool = False
    error: Exception | None = None
    seen: Sequence[Seen] = ()
    initial: bool = False  # what was seen is a first copy
    size: int = 0  # of what was seen, in bytes
    added: Sequence[str] = ()  # resources to watch from now on
    suspects: Sequence[str] = ()  # resources to check now
    dropped: bool = False  # this resource is no longer watched


class Checker(ABC):
    width = 1  # checks at once, in each lane
    patience = 60.0  # seconds: how far the back-off grows, unless the watch is slower than that anyway

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # `requests` and `not_modified`

    @abstractmethod
    async def begin(self, report: Mapping[str, Any], ledger: Ledger) -> Iterable[str]:
        """The resources to start with. `report` is the last one saved."""

    @abstractmethod
    async def check(self, resource: str) -> Checked:
        """A failure of the source is returned. One of the store is raised."""

    @abstractmethod
    def report(self) -> dict[str, Any]:
        """Its part of the watch's report, such as `warnings`."""

    @abstractmethod
    def resume(self, resource: str, known: Any) -> bool:
        """Take up what `known` gave before a restart. False if the resource should be checked at once."""

    def known(self, resource: str) -> Any:
        return None

    def lane(self, resource: str) -> str:
        return ""

    def group(self, resource: str) -> str:
        return ""

    def rests_until(self, resource: str, now: float) -> float:
        return now

    async def close(self) -> None:  # noqa: B027 - most have nothing to close
        pass


class DatabaseChecker(Checker):
    def __init__(self, name: str, watch: DatabaseWatch) -> None:
        super().__init__()
        self._name, self._watch = name, watch
        self._reader: Reader | None = None
        self._warnings: list[str] = []
        self._closed = False
        self._in_use = threading.Lock()

    async def begin(self, report: Mapping[str, Any], ledger: Ledger) -> Iterable[str]:
        self._ledger, self._warnings = ledger, report.get("warnings", [])
        return [self._name]

    def resume(self, resource: str, known: Any) -> bool:
        return False  # one poll is cheap, and there may be much to catch up on

    def report(self) -> dict[str, Any]:
        return {"warnings": self._warnings}

    async def check(self, resource: str) -> Checked:
        self.counts["requests"] += 1
        try:
            return Checked(changed=await in_thread(self._poll))
        except StoreError:
            raise
        except Exception as error:
            await in_thread(self._let_go)
            return Checked(error=error)

    def _poll(self) -> bool:
        with self._in_use:
            self._reader = self._reader or self._watch.reader(self._name)
            changed = False
            warnings: dict[str, None] = {}
            with closing(self._reader.poll(self._ledger.cursor(), self._ledger)) as steps:
                for step in steps:
                    if self._closed:
                        return changed
                    self._ledger.save_step(step)
                    changed |= bool(step.changes)
                    warnings |= dict.fromkeys(step.warnings)
            self._warnings = list(warnings)
            return changed

    def _let_go(self) -> None:
        with self._in_use:
            reader, self._reader = self._reader, None
            if reader:
                with suppress(Exception):  # its connection may be the very thing that broke
                    reader.close()

    async def close(self) -> None:
        self._closed = True
        await asyncio.wait([in_thread(self._let_go)], timeout=_CLOSE_SECONDS)
