"""The features that rest on medians. Compiled, since every run of a history needs several."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

MEDIANS = ("rolling_median", "rolling_mad", "weekday_median", "usual_gap", "level")
_SAME_PIPELINE = 2**31  # keys of two pipelines lie further apart


@njit(cache=True, nogil=True)
def medians(
    key: NDArray[np.int64],
    clock: NDArray[np.int64],
    rows: NDArray[np.float64],
    gap: NDArray[np.float64],
    teaches: NDArray[np.bool_],
    rolling_days: int,
    weeks: int,
    level_runs: int,
) -> NDArray[np.float64]:
    """A row of MEDIANS for each run, NaN without data. `key` rises by one a day within a pipeline.

    A run's peers are, in each earlier week, the run of its weekday that is nearest in time of day.
    `level` is how far the latest runs lay from their own peers, as a logarithm.
    """
    out = np.full((len(key), len(MEDIANS)), np.nan)
    past = np.flatnonzero(teaches)
    past_key, past_clock, past_rows = key[past], clock[past], rows[past]
    ratios = np.zeros(len(past))
    peer_rows, peer_gaps = np.empty(weeks), np.empty(weeks)
    week_start, week_end = np.zeros(weeks, np.int64), np.zeros(weeks, np.int64)
    first = oldest = learned = 0
    median = mad = np.nan
    for run in range(len(key)):
        if run == 0 or key[run] - key[run - 1] > _SAME_PIPELINE:
            first = learned
        if run == 0 or key[run] != key[run - 1]:
            oldest = _reach(past_key, oldest, key[run] - rolling_days)
            median = _median(past_rows[oldest:learned])
            mad = _median(np.abs(past_rows[oldest:learned] - median))
            for week in range(weeks):
                week_start[week] = _reach(past_key, week_start[week], key[run] - 7 * (week + 1))
                week_end[week] = _reach(past_key, week_start[week], key[run] - 7 * (week + 1) + 1)

        peers = gaps = 0
        for week in range(weeks):
            if week_start[week] < week_end[week]:
                peer = past[_nearest(past_clock, week_start[week], week_end[week], clock[run])]
                peer_rows[peers], peer_gaps[gaps] = rows[peer], gap[peer]
                peers += 1
                gaps += not np.isnan(gap[peer])
        usual = _median(peer_rows[:peers] if peers else past_rows[max(first, learned - level_runs) : learned])

        out[run, 0], out[run, 1], out[run, 2] = median, mad, usual
        out[run, 3] = _median(peer_gaps[:gaps]) if gaps or learned == first else gap[run - 1]
        out[run, 4] = _median(ratios[max(first, learned - level_runs) : learned])
        if teaches[run]:
            if peers and rows[run] and usual:  # an empty load says nothing of the level
                ratios[learned] = np.log(rows[run] / usual)
            learned += 1
    return out


@njit(cache=True, nogil=True)
def _reach(keys: NDArray[np.int64], place: int, wanted: int) -> int:
    while place < len(keys) and keys[place] < wanted:
        place += 1
    return place


@njit(cache=True, nogil=True)
def _nearest(clock: NDArray[np.int64], start: int, end: int, wanted: int) -> int:
    last = end - 1
    while start < last:
        middle = (start + last) // 2
        if wanted - clock[middle] > clock[middle + 1] - wanted:
            start = middle + 1
        else:
            last = middle
    return start


@njit(cache=True, nogil=True)
def _median(values: NDArray[np.float64]) -> float:
    return float(np.median(values)) if len(values) else np.nan
