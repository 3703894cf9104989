"""What the earlier runs of a pipeline say about each of its row counts."""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipegauge._detect.classic.medians import MEDIANS, medians
from pipegauge._detect.classic.settings import FeatureSettings

FEATURES = (
    "overall_mean",
    "daily_mean",
    "weekday_mean",
    "day_type_mean",
    "day_of_month_mean",
    "last_week_mean",
    "last_week_runs",
    "trend",
    *(f"{cycle}_{wave}" for cycle in ("weekday", "day_of_month", "month") for wave in ("sin", "cos")),
    "rolling_median",
    "rolling_mad",
    "z_score",
    "weekday_median",
    "is_zero",
    "zero_share",
    "run_missing",
)
_MAD_TO_SIGMA = 1.4826


def features(runs: pl.DataFrame, settings: FeatureSettings) -> pl.DataFrame:
    """Each load of a known count, with FEATURES, what is `usual`, and its earlier `runs` and `days`."""
    gap = pl.when(pl.col("series") == pl.col("series").shift()).then(pl.col("started_at").diff())
    local, observed = pl.col("local").dt, pl.col("observed")
    loads = runs.with_columns(gap=gap.dt.total_seconds().cast(pl.Float64)).filter(
        pl.col("rows").is_not_null(), status="succeeded"
    )
    loads = loads.with_columns(
        observed=pl.col("rows").cast(pl.Float64),
        key=pl.col("series") * 2**32 + pl.col("day"),
        weekday=local.weekday(),
        weekend=local.weekday() > 5,
        day_of_month=local.day(),
        month=local.month(),
    )
    reach = settings.history_days
    overall, weekday, day_type, day_of_month = (
        _earlier(loads, reach, group) for group in (None, "weekday", "weekend", "day_of_month")
    )
    recent, rolling = _earlier(loads, settings.recent_days), _earlier(loads, settings.rolling_days)
    other_total = overall["mean"] * overall["runs"] - day_type["mean"] * day_type["runs"]
    days, daily_mean = _earlier_days(loads, reach)
    loads = loads.hstack(_medians(loads, settings)).with_columns(
        runs=overall["runs"],
        days=days,
        overall_mean=overall["mean"],
        daily_mean=daily_mean,
        weekday_mean=weekday["mean"],
        day_type_mean=day_type["mean"],
        day_of_month_mean=day_of_month["mean"],
        other_day_type_mean=_finite(pl.lit(other_total / (overall["runs"] - day_type["runs"]))),
        last_week_mean=recent["mean"],
        last_week_runs=recent["runs"],
        trend=_finite(pl.lit(recent["mean"] / rolling["mean"] - 1)),
        zero_share=pl.coalesce(weekday["zeros"], day_type["zeros"], overall["zeros"]),
    )
    usual_gap = pl.coalesce("usual_gap", pl.col("gap").shift().over("series"))
    return loads.with_columns(
        *_waves("weekday", 7),
        *_waves("day_of_month", 31),
        *_waves("month", 12),
        z_score=_finite((observed - pl.col("rolling_median")) / (_MAD_TO_SIGMA * pl.col("rolling_mad"))),
        is_zero=observed == 0,
        run_missing=(pl.col("gap") > settings.missing_gap * usual_gap).fill_null(False),
        usual=pl.coalesce("usual", "weekday_median", "rolling_median", "overall_mean"),
    )


def _earlier(loads: pl.DataFrame, days: int, group: str | None = None) -> pl.DataFrame:
    """For each run: how many of its group came in the `days` before it, their mean and share of zeros."""
    ordered = loads.select("key", "teaches", "rows", "series", group=pl.col(group) if group else 0)
    ordered = ordered.with_row_index("place").with_columns(
        key=pl.col("key") + pl.col("series") * (63 * 2**32) + pl.col("group").cast(pl.Int64) * 2**32
    )
    if group:
        ordered = ordered.sort("key", maintain_order=True)
    keys = ordered["key"].to_numpy()
    first = np.searchsorted(keys, keys - days)
    taught = pl.col("teaches").cast(pl.Int64)
    runs = _sum_from(first, taught)
    window = ordered.select(
        "place",
        runs=runs,
        mean=_finite(_sum_from(first, taught * pl.col("rows")) / runs),
        zeros=_finite(_sum_from(first, taught * (pl.col("rows") == 0)) / runs),
    )
    return window.sort("place") if group else window


def _earlier_days(loads: pl.DataFrame, days: int) -> tuple[pl.Series, pl.Series]:
    """How many whole earlier days have data, and the mean of their totals."""
    daily = loads.group_by("key", maintain_order=True).agg(
        pl.col("teaches").any(), total=pl.col("rows").cast(pl.Int128).filter("teaches").sum()
    )
    keys = daily["key"].to_numpy()
    first = np.searchsorted(keys, keys - days)
    count = _sum_from(first, pl.col("teaches"))
    window = daily.select(days=count, mean=_finite(_sum_from(first, pl.col("total")) / count))
    day_of_run = loads["key"].rle_id()
    return window["days"].gather(day_of_run), window["mean"].gather(day_of_run)


def _sum_from(first: NDArray[np.intp], values: pl.Expr) -> pl.Expr:
    """Sum from row `first` up to the row before. Integers are exact, so no other pipeline leaves a trace."""
    before = values.cast(pl.Int128).cum_sum().shift(fill_value=0)
    return (before - before.gather(pl.Series(first))).cast(pl.Float64)


def _medians(loads: pl.DataFrame, settings: FeatureSettings) -> pl.DataFrame:
    clock = loads["local"].dt.time().cast(pl.Int64)
    columns = loads["key"], clock, loads["observed"], loads["gap"], loads["teaches"]
    found = medians(
        *(column.to_numpy(writable=True) for column in columns),
        settings.recent_days,
        settings.rolling_days,
        settings.median_weeks,
    )
    return pl.DataFrame(found, schema=MEDIANS, orient="row").fill_nan(None)


def _waves(cycle: str, period: int) -> tuple[pl.Expr, pl.Expr]:
    angle = (pl.col(cycle) - 1) * (math.tau / period)
    return angle.sin().alias(f"{cycle}_sin"), angle.cos().alias(f"{cycle}_cos")


def _finite(values: pl.Expr) -> pl.Expr:
    return pl.when(values.is_finite()).then(values)
