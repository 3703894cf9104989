"""The few ways in which rows and durations are judged differently. Reaches are natural logarithms."""

from typing import NamedTuple


class Measure(NamedTuple):
    is_count: bool
    worse: float  # the sign of a change for the worse
    least_rise: float  # a smaller change does not matter, however rare
    least_drop: float
    least_change: float  # the same, in rows or seconds
    body_weight: float  # how much the ordinary errors add to the band, beside the large ones
    drop_weight: float  # a quiet day falls further, as a ratio, than a busy one rises
    proof: float  # how far a pattern must stand out of the noise before it is believed
    flagged_errors: int  # how many flagged runs in a row still count as noise
    sensitivity: float = 1.0


ROWS = Measure(True, -1.0, 0.25, 0.26, 15.0, 0.15, 1.25, 4.0, 1)
DURATION = Measure(False, 1.0, 0.3, 0.4, 15.0, 0.0, 1.1, 10.0, 4)
