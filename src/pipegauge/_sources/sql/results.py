"""A query's result as a frame."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import polars as pl
from sqlalchemy import Result

from pipegauge._model.errors import InputError

MAX_ROWS = 10_000_000
_BATCH = 50_000
_TYPES: dict[frozenset[type], pl.DataType] = {
    frozenset({int}): pl.Int128(),
    frozenset({float}): pl.Float64(),
    frozenset({int, float}): pl.Float64(),
    frozenset({date}): pl.Date(),
    frozenset({timedelta}): pl.Duration("us"),
    frozenset(): pl.Null(),
}


def frame_of(result: Result[Any]) -> pl.DataFrame:
    names = [name or f"column {number}" for number, name in enumerate(result.keys(), 1)]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"The query gives two columns named {twice!r}. Name each one once.")
    frames, height = [pl.DataFrame(schema=dict.fromkeys(names, pl.Null))], 0
    for rows in result.partitions(_BATCH):
        if (height := height + len(rows)) > MAX_ROWS:
            raise InputError(f"The query gives more than {MAX_ROWS:,} rows, the limit. Filter it by :since.")
        frames.append(pl.DataFrame(map(_series, names, zip(*rows, strict=True))))
    return pl.concat(frames, how="vertical_relaxed")


def _series(name: str, values: Sequence[Any]) -> pl.Series:
    """Values of one plain type keep it. Any others become text, to be read as a file's would be."""
    values = [_plain(value) for value in values]
    kinds = frozenset(type(value) for value in values if value is not None)
    if kinds == {datetime} and len({value.tzinfo for value in values if value}) == 1:
        return pl.Series(name, values)
    if kinds in _TYPES:
        return pl.Series(name, values, _TYPES[kinds], strict=False)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == value.to_integral_value() else float(value)
    return value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value
