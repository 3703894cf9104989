"""The times of day and days of the week at which a watch's changes come."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from pipegauge._capture.policies.settings import DAY

_BIN = 900
_DAILY = DAY // _BIN
_WEEKLY = 7 * _DAILY
_REMEMBERED = 500
_CALMEST, _BUSIEST = 0.15, 5.0  # paces, as multiples of the mean
_LAG = 2.0
_POWER = 0.5
_ITER = 20
_PRIOR = 10

Whole, Real = NDArray[np.int_], NDArray[np.float64]


class Rhythm:
    def __init__(self, interval: float, saved: Iterable[Sequence[int]] = ()) -> None:
        self._interval = interval
        self._spans = deque(((start, length) for start, length in saved), _REMEMBERED)
        self._draw()

    def state(self) -> list[list[int]]:
        return [list(span) for span in self._spans]

    def learn(self, start: float, end: float) -> None:
        """A change came between these times."""
        if not 0 < end - start < 7 * DAY:
            return
        span = int(start // _BIN) % _WEEKLY, int(end // _BIN - start // _BIN) + 1
        # A watch with changes by the second must remember weeks too.
        if self._spans and self._spans[-1][0] + self._spans[-1][1] == span[0] + span[1]:
            return
        self._spans.append(span)
        self._unseen += 1
        if self._unseen > len(self._spans) // 12:
            self._draw()

    def after(self, now: float, wait: float) -> float:
        """When a wait of so many seconds at the mean pace is over."""
        weeks, wait = divmod(wait, 7 * DAY)
        now += weeks * 7 * DAY
        while True:
            at = int(now // _BIN)
            pace, end = self._paces[at % _WEEKLY], (at + 1) * _BIN
            if wait <= (end - now) * pace:
                return now + wait / pace
            now, wait = end, wait - (end - now) * pace

    def _draw(self) -> None:
        self._unseen = 0
        starts, lengths = np.array(self._spans, dtype=int).reshape(-1, 2).T
        hours = _odds(starts % _DAILY, lengths, _DAILY, (_DAILY, 10, 3, 0.3))
        first, last = starts // _DAILY, (starts + lengths - 1) // _DAILY
        days = _odds(first, last - first + 1, 7, (7, 0.7, 0.1))
        odds = np.outer(days, hours).ravel()
        # A check is of use after a change, not before it, so the pace trails the changes.
        lag = _LAG * min(self._interval / (DAY / 4), 1) + 1e-3
        trailing = sum(np.roll(odds, k) * np.exp(-k / lag) * (0.5 if k == 0 else 1) for k in range(12))
        # The mean delay is least when checks follow the square root of the rate of change.
        paces = trailing**_POWER
        paces = np.clip(paces / paces.mean(), _CALMEST, _BUSIEST)
        self._paces: list[float] = (paces / paces.mean()).tolist()


def _odds(starts: Whole, lengths: Whole, bins: int, blurs: Sequence[float]) -> Real:
    """The odds of each bin of a cycle, from spans of bins that each held a change.

    Machines keep sharp times and people vague ones, so the blur is the one under which
    each half of the spans best predicts the other.
    """
    offsets = (np.arange(bins) - starts[:, None]) % bins
    covers = (lengths[:, None] // bins + (offsets < lengths[:, None] % bins)).astype(float)
    halves = covers[::2], covers[1::2]

    def foresight(blur: float) -> float:
        return sum(np.log(held @ _fit(rest, blur)).sum() for held, rest in (halves, halves[::-1]))

    return _fit(covers, max(blurs, key=foresight))


def _fit(covers: Real, blur: float) -> Real:
    """Expectation-maximisation: share each change among its span's bins by their odds, and repeat."""
    bins = covers.shape[1]
    apart = np.abs(np.arange(bins) - np.arange(bins)[:, None])
    kernel = np.exp(-0.5 * (np.minimum(apart, bins - apart) / blur) ** 2)
    kernel /= kernel.sum(axis=0)
    odds = np.ones(bins)
    for _ in range(int(_ITER)):
        odds = kernel @ (odds * ((1 / (covers @ odds)) @ covers)) + _PRIOR / bins
    return odds / odds.sum()
