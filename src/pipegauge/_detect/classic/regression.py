"""Durations against a least-squares line through the last run of each earlier day."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipegauge._detect.classic import wording
from pipegauge._detect.classic.settings import RegressionSettings
from pipegauge._detect.history import FINDING_SCHEMA, findings
from pipegauge._model import words

_ROUNDING = 1e-10  # of a value: a smaller difference is floating-point noise


def regression(runs: pl.DataFrame, settings: RegressionSettings, sensitivity: float) -> pl.DataFrame:
    runs = runs.with_columns(key=pl.col("series") * 2**32 + pl.col("day"), observed="duration_seconds")
    judged = runs.filter("judged")
    if judged.is_empty():
        return FINDING_SCHEMA.to_frame()
    points = runs.filter("teaches").filter(pl.col("key").is_last_distinct())
    days = judged["key"].unique(maintain_order=True)
    lines = _lines(points["key"].to_numpy(), points["observed"].to_numpy(), days.to_numpy(), settings)

    errors = settings.sensitivity / sensitivity
    observed, expected, error, history = map(pl.col, ("observed", "expected", "error", "history"))
    fitted = history >= settings.min_days
    distance = ((observed - expected).abs() - _ROUNDING * pl.col("scale")).clip(0)
    judged = judged.join(lines, on="key").with_columns(
        pl.when(fitted).then(pl.col("expected", "error", "slope"))
    )
    judged = judged.with_columns(lower=expected - errors * error, upper=expected + errors * error)
    return findings(
        judged,
        check=pl.lit("duration"),
        method=pl.lit("regression"),
        verdict=wording.verdict(~fitted & (observed > 0), (observed == 0) | (distance > errors * error)),
        score=pl.when(error > 0).then((distance / error).ceil()),
        threshold=pl.lit(errors),
        reason=_reason(settings),
        details=pl.struct("slope", "error", deviation=observed - expected).struct.json_encode(),
    )


def _lines(
    keys: NDArray[np.int64],
    seconds: NDArray[np.float64],
    days: NDArray[np.int64],
    settings: RegressionSettings,
) -> pl.DataFrame:
    """Fit a line for each of `days` at once: a row of a matrix each, with unused cells at zero."""
    end = np.searchsorted(keys, days)
    start = np.searchsorted(keys, days - settings.window_days)
    cells = end[:, None] - np.arange(1, settings.max_days + 1)
    used = cells >= start[:, None]
    cells[~used] = -1
    n = used.sum(axis=1)
    x = (np.append(keys, 0)[cells] - days[:, None]) * used  # the judged day is x = 0
    y = np.append(seconds, 0)[cells]

    with np.errstate(divide="ignore", invalid="ignore"):  # too few days give NaN, which is never read
        mean_x, mean_y = x.sum(axis=1) / n, y.sum(axis=1) / n
        dx, dy = (x - mean_x[:, None]) * used, (y - mean_y[:, None]) * used
        slope = (dx * dy).sum(axis=1) / (dx * dx).sum(axis=1)
        residuals = np.abs(dy - slope[:, None] * dx)
        spread = (residuals - (residuals.sum(axis=1) / n)[:, None]) * used
        error = np.sqrt((spread * spread).sum(axis=1) / (n - 1))
    scale = y.max(axis=1)
    error[error < _ROUNDING * scale] = 0
    expected = mean_y - slope * mean_x
    return pl.DataFrame(
        {"key": days, "history": n, "expected": expected, "slope": slope, "error": error, "scale": scale}
    )


def _reason(settings: RegressionSettings) -> pl.Expr:
    observed, expected, history = pl.col("observed"), pl.col("expected"), pl.col("history")
    took = words.durations(observed)
    compared = pl.format(
        "Took {}, {} the {} on the line through {} earlier days (expected {} to {})",
        took,
        wording.apart(observed, expected),
        words.durations(expected),
        history,
        words.durations(pl.col("lower")),
        words.durations(pl.col("upper")),
    )
    return (
        pl.when(observed == 0)
        .then(pl.lit("Took 0s, so it may have done nothing"))
        .when(history < settings.min_days)
        .then(pl.format("Took {}; {}", took, wording.too_few(history, "days", settings.min_days)))
        .otherwise(compared)
    )
