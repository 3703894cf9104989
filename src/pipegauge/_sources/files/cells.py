"""What the parsers of single columns share."""

from collections.abc import Callable

import polars as pl

_NO_VALUE = [
    "",
    "null",
    "(null)",
    "<null>",
    "[null]",
    "\\n",
    "n/a",
    "#n/a",
    "na",
    "n.a.",
    "<na>",
    "nan",
    "nat",
]
_NO_VALUE += ["none", "nil", "-", "--", "–", "—", "?", "unknown"]


def cleaned(text: pl.Series) -> pl.Series:
    """Lower case with single spaces, and null for every usual way to write that there is no value."""
    cell = pl.first().str.replace_all(r"\s+", " ").str.strip_chars().str.to_lowercase()
    return (
        text.to_frame()
        .select(cell)
        .select(pl.when(~pl.first().is_in(_NO_VALUE)).then(pl.first()))
        .to_series()
    )


def mended(quick: pl.Series, text: pl.Series, thorough: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Give the cells that a quick parser left null, and only those, to a thorough one."""
    if quick.null_count() == text.null_count():
        return quick
    left = (quick.is_null() & text.is_not_null()).arg_true()
    return quick.clone().scatter(left, thorough(cleaned(text.gather(left))))


def unread(parsed: pl.Series, cells: pl.Series) -> pl.Series:
    """Which cells hold something that did not parse."""
    lost = parsed.is_null() & cells.is_not_null()
    if lost.any():
        lost.scatter(lost.arg_true(), cleaned(cells.filter(lost).cast(pl.String)).is_not_null())
    return lost
