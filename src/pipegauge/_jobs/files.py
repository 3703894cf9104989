"""`check` and `backtest` on files and frames. Nothing is stored."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import cast

import polars as pl

from pipegauge._config.schema import Config
from pipegauge._jobs.outcome import Outcome, Progress, quietly
from pipegauge._jobs.shards import Shard, judge_shards
from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files import read_files


def check_files(
    paths: Sequence[str],
    config: Config,
    options: FileOptions,
    *,
    as_of: datetime | None = None,
    cluster: str | None = None,
    progress: Progress = quietly,
) -> Outcome:
    return check_runs(read_files(paths, options, config.timezone).runs, config, as_of)


def backtest_files(
    paths: Sequence[str],
    config: Config,
    options: FileOptions,
    *,
    cluster: str | None = None,
    progress: Progress = quietly,
) -> Outcome:
    return backtest_runs(read_files(paths, options, config.timezone).runs, config)


def check_runs(runs: pl.DataFrame, config: Config, as_of: datetime | None = None) -> Outcome:
    as_of = as_of or cast(datetime, runs["started_at"].max())
    return Outcome(
        as_of, judge_shards([partial(Shard, runs, as_of - timedelta(days=1))], config, as_of=as_of)
    )


def backtest_runs(runs: pl.DataFrame, config: Config) -> Outcome:
    as_of = cast(datetime, runs["started_at"].max())
    return Outcome(as_of, judge_shards([partial(Shard, runs)], config, as_of=as_of))
