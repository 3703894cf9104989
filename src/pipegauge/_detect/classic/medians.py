"""The features that rest on medians. Compiled, since every run of a history needs several."""

import numpy as np
from numpy.typing import NDArray

from pipegauge._detect.compiled import helper, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

MEDIANS = ("rolling_median", "rolling_mad", "weekday_median", "usual_gap", "usual")
_FEW = 40


@kernel
def medians(
    key: Integers,
    clock: Integers,
    rows: Floats,
    gap: Floats,
    teaches: NDArray[np.bool_],
    recent_days: int,
    rolling_days: int,
    weeks: int,
) -> Floats:
    """A row of MEDIANS for each run, NaN without data. `key` rises by one a day within a pipeline.

    A run's peers are, in each earlier week, the run of its weekday that is nearest in time of day.
    `usual` is the median of the recent days, times how the peers stood to their own recent days,
    so it follows growth and steps without taking a quiet Sunday for either.
    """
    out = np.empty((len(key), len(MEDIANS)))
    past = np.flatnonzero(teaches)
    past_key, past_clock, past_rows = key[past], clock[past], rows[past]
    relative, scratch = np.empty(len(key)), np.empty(len(key) + weeks)
    peers = np.empty(weeks, np.int64)
    week_start, week_end = np.zeros(weeks, np.int64), np.zeros(weeks, np.int64)
    recent = rolling = learned = 0
    level = median = mad = np.nan
    for run in range(len(key)):
        if run == 0 or key[run] != key[run - 1]:
            recent = _reach(past_key, recent, key[run] - recent_days)
            rolling = _reach(past_key, rolling, key[run] - rolling_days)
            median = _median(past_rows[rolling:learned], scratch)
            mad = _median(np.abs(past_rows[rolling:learned] - median), scratch)
            level = _median(past_rows[recent:learned], scratch) if recent < learned else median
            for week in range(weeks):
                week_start[week] = _reach(past_key, week_start[week], key[run] - 7 * (week + 1))
                week_end[week] = _reach(past_key, week_start[week], key[run] - 7 * (week + 1) + 1)

        found = 0
        for week in range(weeks):
            if week_start[week] < week_end[week]:
                peers[found] = past[_nearest(past_clock, week_start[week], week_end[week], clock[run])]
                found += 1
        out[run, 0], out[run, 1] = median, mad
        out[run, 2] = _median(rows[peers[:found]], scratch)
        out[run, 3] = _median(gap[peers[:found]], scratch)
        out[run, 4] = level * _median(relative[peers[:found]], scratch) if level > 0 else np.nan
        relative[run] = rows[run] / level if level > 0 else np.nan
        learned += teaches[run]
    return out


@helper
def _reach(keys: Integers, place: int, wanted: int) -> int:
    while place < len(keys) and keys[place] < wanted:
        place += 1
    return place


@helper
def _nearest(clock: Integers, start: int, end: int, wanted: int) -> int:
    last = end - 1
    while start < last:
        middle = (start + last) // 2
        if wanted - clock[middle] > clock[middle + 1] - wanted:
            start = middle + 1
        else:
            last = middle
    return start


@helper
def _median(values: Floats, scratch: Floats) -> float:
    """Of the values that are not NaN. A few are ranked by counting, which is free of branches."""
    if len(values) > _FEW:
        return float(np.nanmedian(values))
    known = 0
    for i in range(len(values)):
        rank = 0
        for j in range(len(values)):
            rank += (values[j] < values[i]) | ((values[j] == values[i]) & (j < i))
        if not np.isnan(values[i]):
            scratch[rank] = values[i]
            known += 1
    return float(scratch[(known - 1) // 2] + scratch[known // 2]) / 2 if known else np.nan
