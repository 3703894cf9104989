"""Removing the runs and verdicts that are older than a pipeline keeps."""

from datetime import datetime, timedelta

import polars as pl
from sqlalchemy import BigInteger, Connection, bindparam, delete, func, literal, select, type_coerce, update

from pipegauge._store.bulk import read_frame
from pipegauge._store.schema import MICROSECOND, pipelines, runs, verdicts


def expired(connection: Connection, retention: timedelta, as_of: datetime) -> pl.DataFrame:
    """The pipelines that have `runs` before their `horizon`.

    It is counted back from the newest run that has happened, so that one with a wrong year costs nothing.
    """
    past = runs.alias()
    newest = select(func.max(past.c.started_at)).where(
        past.c.pipeline_id == pipelines.c.id, past.c.started_at <= as_of
    )
    newest_at = type_coerce(newest.correlate(pipelines).scalar_subquery(), BigInteger)
    horizon = newest_at - literal(retention // MICROSECOND, BigInteger)
    # The limit keeps the database from working the horizon out again for every run that it counts.
    each = select(pipelines.c.id, horizon.label("horizon")).limit(2**31 - 1).subquery()
    count = select(func.count()).where(runs.c.pipeline_id == each.c.id, runs.c.started_at < each.c.horizon)
    query = select(each.c.id, each.c.horizon, count.scalar_subquery())
    return read_frame(connection, query, dict.fromkeys(("of", "horizon", "runs"), pl.Int64())).filter(
        pl.col("runs") > 0
    )


def prune(connection: Connection, horizons: pl.DataFrame) -> None:
    """Remove what `expired` found."""
    of, horizon = bindparam("of", type_=BigInteger), bindparam("horizon", type_=BigInteger)
    rows = horizons.select("of", "horizon").to_dicts()
    old = runs.c.pipeline_id == of, runs.c.started_at < horizon
    left = pipelines.c.run_count - select(func.count()).where(*old).scalar_subquery()
    connection.execute(
        update(pipelines).where(pipelines.c.id == of).values(pruned_before=horizon, run_count=left), rows
    )
    connection.execute(delete(runs).where(*old), rows)
    connection.execute(delete(verdicts).where(verdicts.c.pipeline_id == of, verdicts.c.at < horizon), rows)
