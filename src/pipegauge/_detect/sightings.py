"""What a watch saw, and when it can be believed."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from itertools import count, pairwise, takewhile
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from pipegauge._model.runs import Run

SERIES_PREFIX = "watch:"
_HOUR = timedelta(hours=1)
_ENOUGH_WATCHED = 0.95  # a restart, or one failed poll, should not void a whole day


class Sightings:
    """`changes` has `seen_at` and `changes`, in order. `healthy` holds ordered periods that do not overlap."""

    def __init__(self, changes: pl.DataFrame, healthy: Sequence[tuple[datetime, datetime]]) -> None:
        self._times = changes["seen_at"]
        self._totals = np.append(0, changes["changes"].to_numpy().cumsum())
        self._healthy = healthy
        self._starts = [start for start, _ in healthy]

    def between(self, start: datetime, end: datetime) -> "Evidence":
        """What was seen after `start`, up to `end`."""
        first = max(bisect_right(self._starts, start) - 1, 0)
        periods = self._healthy[first : bisect_right(self._starts, end)]
        if not periods or periods[-1][1] < end:
            return Evidence(0, None, whole=False)
        spans = [(max(low, start), min(high, end)) for low, high in periods if high > start]
        whole = sum((high - low for low, high in spans), timedelta()) >= _ENOUGH_WATCHED * (end - start)
        # What the first poll after a long break finds may be older than `start`.
        places = [self._places(*span) for span in ([(start, end)] if whole else spans)]
        total = sum(int(self._totals[high] - self._totals[low]) for low, high in places)
        return Evidence(total, next((self._times[low] for low, high in places if high > low), None), whole)

    def _places(self, start: datetime, end: datetime) -> tuple[int, int]:
        return self._times.search_sorted(start, "right"), self._times.search_sorted(end, "right")

    def series(self, name: str, since: datetime, now: datetime, period: str, timezone: str) -> Iterator[Run]:
        """A run for each day or hour that is over and was watched, with its changes as rows."""
        midnight = datetime.combine(since.astimezone(ZoneInfo(timezone)), time(), ZoneInfo(timezone))
        # Days are added on the wall clock and hours in UTC, so that both hold across a clock change.
        first, step = (midnight, timedelta(days=1)) if period == "1d" else (midnight.astimezone(UTC), _HOUR)
        edges = ((first + number * step).astimezone(UTC) for number in count())
        for start, end in pairwise(takewhile(lambda edge: edge <= now, edges)):
            if (seen := self.between(start, end)).whole:
                yield Run(SERIES_PREFIX + name, start, rows=seen.changes)


@dataclass(frozen=True, slots=True)
class Evidence:
    changes: int  # none are counted by a watch that was failing when the time ended
    first_at: datetime | None
    whole: bool  # the source was watched throughout, so there were no other changes

    @classmethod
    def of(cls, watches: Sequence[Sightings], start: datetime, end: datetime) -> "Evidence":
        parts = [watch.between(start, end) for watch in watches]
        first = min((part.first_at for part in parts if part.first_at), default=None)
        return cls(sum(part.changes for part in parts), first, all(part.whole for part in parts))
