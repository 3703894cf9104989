"""The usual home-made monitor: a scikit-learn isolation forest for each pipeline, in a loop."""

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest

HISTORY = 180


def flagged(runs: pl.DataFrame, column: str, first: int, refit_every: int = 1) -> np.ndarray:
    """Whether each run of one pipeline, from number `first` on, is an outlier among the runs before it."""
    value, at = pl.col(column).cast(pl.Float64), pl.col("started_at").dt
    usual = value.shift().rolling_median(28, min_samples=1).fill_null(value)
    features = runs.select(
        value, ratio=value / (usual + 1), weekday=at.weekday(), day=at.day(), hour=at.hour()
    )
    table, found = features.to_numpy(), np.zeros(runs.height, bool)
    for start in range(first, runs.height, refit_every):
        forest = IsolationForest(contamination=0.02, random_state=0).fit(
            table[max(0, start - HISTORY) : start]
        )
        found[start : start + refit_every] = forest.predict(table[start : start + refit_every]) < 0
    return found
