"""Readings, as sentences that a person can check."""

import polars as pl

from pipegauge._detect.days import HOLIDAY, NEAR_HOLIDAY, SPECIAL, WEEKDAYS
from pipegauge._detect.seasonal.drift import SLIDING_DAYS
from pipegauge._detect.seasonal.forecast import DRIFT, LEARNING, NEW_LEVEL, PRECEDENTED
from pipegauge._detect.seasonal.month import CLASS_NAMES
from pipegauge._model.words import counts, durations

_OBSERVED, _EXPECTED, _OUTCOME = pl.col("observed"), pl.col("expected"), pl.col("outcome")
_DAY_NOTES = {
    NEAR_HOLIDAY: ", allowing for a public holiday close by",
    HOLIDAY: ", allowing for a public holiday",
    SPECIAL: ", allowing for a special day",
}


def reason(check: str) -> pl.Expr:
    say = counts if check == "rows" else durations
    seen = pl.format("{} rows", say(_OBSERVED)) if check == "rows" else pl.format("Took {}", say(_OBSERVED))
    seen = seen.str.replace(r"^1 rows", "1 row")
    band = pl.format("(expected {} to {})", say(pl.col("lower")), say(pl.col("upper")))
    usual = say(_EXPECTED)
    note = pl.col("day_kind").replace_strict(_DAY_NOTES, default="")
    rate = (pl.col("trend").exp() - 1).abs().mul(100).round(1)
    moved = _change(pl.col("moved").exp(), "above", "below")
    spell = pl.when((_OBSERVED == 0) & (pl.col("spell") > 0)).then(
        pl.format(" for {} runs in a row", pl.col("spell") + 1)
    )
    return (
        pl.when(_OUTCOME == LEARNING)
        .then(
            pl.format(
                "{}; too early to judge, with {} earlier runs to learn from", seen, "history"
            ).str.replace(" 1 earlier runs", " 1 earlier run")
        )
        .when(_OUTCOME == DRIFT)
        .then(
            pl.format(
                f"{{}}; {'falling' if check == 'rows' else 'slowing'} by {{}}% a day over {SLIDING_DAYS} days, and now {{}} its earlier steady level",
                seen,
                rate,
                moved,
            )
        )
        .when(_OUTCOME == NEW_LEVEL)
        .then(pl.format("{}; about {} is accepted as the new level, {} the old one", seen, usual, moved))
        .when(_OUTCOME == PRECEDENTED)
        .then(pl.format("{}, like an earlier run that was marked as expected", seen))
        .when((_OBSERVED == 0) & (pl.col("lower") == 0) & pl.lit(check == "rows"))
        .then(pl.format("0 rows, which is not unusual{}{}", _occasion(always=pl.col("is_shut")), note))
        .otherwise(
            pl.format(
                "{}{}, {} the {} usual{}{} {}",
                seen,
                spell.fill_null(""),
                _change(_OBSERVED / _EXPECTED, "above", "below"),
                usual,
                _occasion(always=pl.lit(False)),
                note,
                band,
            )
        )
    )


def _change(ratio: pl.Expr, above: str, below: str) -> pl.Expr:
    """`58% below`, `close to` or `3.1 times`."""
    percent = ((ratio - 1) * 100).abs().round().cast(pl.Int64, strict=False)
    return (
        pl.when(ratio.is_nan() | (percent == 0))
        .then(pl.lit("the same as"))
        .when(ratio.is_infinite())
        .then(pl.lit(above))
        .when(ratio >= 9.95)
        .then(pl.format("{} times", counts(ratio.fill_nan(0))))
        .when(ratio >= 2)
        .then(pl.format("{} times", ratio.round(1)))
        .otherwise(
            pl.format("{}% {}", percent, pl.when(ratio > 1).then(pl.lit(above)).otherwise(pl.lit(below)))
        )
    )


def _occasion(always: pl.Expr) -> pl.Expr:
    """What the forecast went by: ` for a Tuesday`, ` for 3,500,000 rows`, or nothing."""
    weekday = pl.col("local").dt.weekday().replace_strict(dict(enumerate(WEEKDAYS, 1)))
    day = (
        pl.when(pl.col("month") != 0)
        .then(pl.format(" for {}", pl.col("month_class").replace_strict(CLASS_NAMES, default="")))
        .when(pl.col("is_weekly") | always)
        .then(pl.format(" for a {}", weekday))
        .otherwise(pl.lit(""))
    )
    hour = pl.when(pl.col("is_hourly")).then(
        pl.format(" at {}:00", pl.col("local").dt.hour().cast(pl.String).str.zfill(2))
    )
    # A big load that was allowed its time says so, even where the calendar would have served too.
    excused = (pl.col("load") > 0) & (pl.col("observed").log1p() > pl.col("centre") + pl.col("up"))
    return (
        pl.when("by_load")
        .then(pl.format(" for {} rows", counts(pl.col("rows"))))
        .when(excused & (_OBSERVED <= pl.col("upper")))
        .then(pl.format("{}, as {} rows take longer", day, counts(pl.col("rows"))))
        .otherwise(day + hour.fill_null(""))
    )
