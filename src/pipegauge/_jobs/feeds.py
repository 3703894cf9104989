"""Judge loads against what their watches saw."""

from datetime import datetime

import polars as pl
from sqlalchemy import Connection

from pipegauge._config.schema import Config
from pipegauge._model.runs import RUN_SCHEMA
from pipegauge._model.verdicts import Judgement


def amend(connection: Connection, config: Config, judgement: Judgement, now: datetime) -> Judgement:
    return judgement


def watch_runs(connection: Connection, config: Config, now: datetime) -> pl.DataFrame:
    return RUN_SCHEMA.to_frame()
