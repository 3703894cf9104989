"""Files and frames, as users have them, to runs."""

from collections.abc import Sequence

import polars as pl

from pipegauge._model.runs import RUN_SCHEMA
from pipegauge._sources.base import Reading
from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files.zones import to_utc


def read_files(paths: Sequence[str], options: FileOptions, timezone: str) -> Reading:
    frames = [
        pl.read_parquet(p) if p.endswith("parquet") else pl.read_csv(p, try_parse_dates=True) for p in paths
    ]
    return Reading(pl.concat(runs_from_frame(frame, options, timezone, "").runs for frame in frames))


def runs_from_frame(frame: pl.DataFrame, options: FileOptions, timezone: str, origin: str) -> Reading:
    frame = frame.rename({name: field for field, name in options.columns.items()})
    if "ended_at" in frame and "duration_seconds" not in frame:
        frame = frame.with_columns(
            duration_seconds=(pl.col("ended_at") - pl.col("started_at")).dt.total_seconds()
        )
    if not getattr(frame.schema["started_at"], "time_zone", None):
        frame = frame.with_columns(to_utc(pl.col("started_at"), timezone))
    runs = frame.select(
        (pl.col(n) if n in frame else pl.lit(None)).cast(t).alias(n) for n, t in RUN_SCHEMA.items()
    )
    return Reading(runs.with_columns(pl.col("status").fill_null("succeeded")))
