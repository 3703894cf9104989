"""What the user knows and no policy can: relations between resources, and the schedules of machines."""

import re
from collections.abc import Iterable
from datetime import datetime
from math import inf
from zoneinfo import ZoneInfo

from cronsim import CronSim

from pipegauge._capture.policies.settings import PLACEHOLDER, Hint, Relation
from pipegauge._model.settings import matches


def _compile(pattern: str) -> re.Pattern[str]:
    """`*` is any text, and `{name}` one part of an address. `?` is itself, since URLs hold it."""
    named: set[str] = set()

    def translated(chunk: str) -> str:
        pieces = []
        for index, piece in enumerate(PLACEHOLDER.split(chunk)):
            if index % 2 == 0:
                pieces.append(re.escape(piece))
            else:
                pieces.append(f"(?P={piece})" if piece in named else f"(?P<{piece}>[^/?&#]+)")
                named.add(piece)
        return "".join(pieces)

    first, *rest = map(translated, pattern.split("*"))
    # Atomic groups keep a pattern with many stars from backtracking without end.
    middle = "".join(f"(?>.*?{chunk})" for chunk in rest[:-1])
    return re.compile(first + middle + (f".*{rest[-1]}" if rest else ""), re.DOTALL)


class Related:
    """One relation, with its targets indexed by placeholder, so that a change costs no search."""

    def __init__(self, relation: Relation) -> None:
        self.watch = relation.watch
        self._when, self._check = _compile(relation.when), _compile(relation.check)
        self._targets: dict[tuple[str, ...], dict[str, None]] = {}

    def add(self, resource: str) -> None:
        if (key := self._key(self._check, resource)) is not None:
            self._targets.setdefault(key, {})[resource] = None

    def remove(self, resource: str) -> None:
        if (key := self._key(self._check, resource)) is not None:
            del self._targets[key][resource]
            if not self._targets[key]:
                del self._targets[key]

    def targets(self, changed: str) -> Iterable[str]:
        key = self._key(self._when, changed)
        return () if key is None else self._targets.get(key, ())

    def _key(self, pattern: re.Pattern[str], resource: str) -> tuple[str, ...] | None:
        match = pattern.fullmatch(resource)
        return tuple(match[name] for name in self._check.groupindex) if match else None


class Scheduled:
    """One cron hint, and the resources that it covers."""

    def __init__(self, hint: Hint, now: float, timezone: str) -> None:
        self._hint, self._zone = hint, ZoneInfo(hint.timezone or timezone)
        self.resources: dict[str, None] = {}
        self.advance(now)

    def add(self, resource: str) -> None:
        if matches(resource, self._hint.resources):
            self.resources[resource] = None

    def remove(self, resource: str) -> None:
        self.resources.pop(resource, None)

    def advance(self, now: float) -> None:
        following = next(CronSim(self._hint.cron, datetime.fromtimestamp(int(now), self._zone)), None)
        self.due = following.timestamp() if following else inf
