"""From a wall clock to UTC, across clock changes."""

from datetime import timedelta
from typing import Literal

import polars as pl

_BEFORE_ANY_GAP = timedelta(hours=25)


def to_utc(wall: pl.Expr, timezone: str, repeated: Literal["earliest", "latest"] = "earliest") -> pl.Expr:
    """A time in the hour that a clock change skips is read as if the clock had not changed yet."""
    if timezone == "UTC":
        return wall.dt.replace_time_zone("UTC")

    def placed(times: pl.Expr) -> pl.Expr:
        local = times.dt.replace_time_zone(timezone, ambiguous=repeated, non_existent="null")
        return local.dt.convert_time_zone("UTC")

    return placed(wall).fill_null(placed(wall - _BEFORE_ANY_GAP) + _BEFORE_ANY_GAP)
