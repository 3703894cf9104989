"""Exports of `sysjobhistory`, which has a row for each step and one, step 0, for the whole job."""

import polars as pl

from pipegauge._model.errors import InputError
from pipegauge._model.settings import matches
from pipegauge._sources.file_options import FileOptions
from pipegauge._sources.files import agent
from pipegauge._sources.files.cells import as_text, cleaned
from pipegauge._sources.files.columns import is_log_viewer, listed, spelling
from pipegauge._sources.files.remarks import Remark
from pipegauge._sources.files.rows import Rows
from pipegauge._sources.files.table import Layout, Table

_SIGNS = {
    "status": r"^\s*[0-4](\.0)?\s*$",
    "start_date": r"^\s*\d\d[,.\s]?\d{3}[,.\s]?\d{3}(\.0)?\s*$",
    "step_name": r"\(Job outcome\)",
}
_JOB_IDS = "jobs are named by their ids. Join msdb.dbo.sysjobs in the export to get their names."


def is_export(table: Table, layout: Layout, options: FileOptions) -> bool:
    """Other tables have a `run_duration` too, in seconds, so the values must also be Agent's."""
    if is_log_viewer(table):
        return True
    duration = layout.get("duration_seconds")
    if duration is None or "duration_seconds" in options.columns:
        return False
    if spelling(table.header[duration]) != "runduration":
        return False
    chunk = next(table.chunks(layout), pl.DataFrame())
    return any(
        as_text(chunk[name]).str.contains(sign).any() for name, sign in _SIGNS.items() if name in chunk
    )


def decode(rows: Rows) -> None:
    """Rewrite Agent's integers as the usual text. What the export's query has decoded already stays."""
    duration = _integers(rows, "duration_seconds")
    misshapen = (duration >= 0) & ((duration % 100 >= 60) | (duration // 100 % 100 >= 60))
    problem = (
        "is not Agent's HHMMSS. If the column is in seconds, give --column duration_seconds=run_duration"
    )
    rows.refuse("duration_seconds", misshapen, problem)
    rows.remark(duration < 0, "Read the negative duration in {rows} as unknown.")
    seconds = duration.clip(-1, 10**12).to_frame().select(agent.seconds(pl.first())).to_series()
    rows["duration_seconds"] = seconds.cast(pl.String).zip_with(
        duration.is_not_null(), rows.text("duration_seconds")
    )
    if "status" in rows:
        status = _integers(rows, "status").replace_strict(
            agent.STATUSES, default=None, return_dtype=pl.String
        )
        rows["status"] = status.fill_null(rows.text("status"))
    if "start_date" in rows:
        for name, width in (("start_date", 8), ("started_at", 6)):
            if not rows[name].dtype.is_temporal():
                rows[name] = _integers(rows, name).cast(pl.String).str.zfill(width).fill_null(rows.text(name))


def jobs(rows: Rows, runs: pl.DataFrame, options: FileOptions) -> pl.DataFrame:
    """Leave out the steps and the housekeeping, and give each failure the message of its step."""
    origin, names = rows.table.origin, runs["pipeline"]
    if not options.include_housekeeping:
        chores = [name for name in names.drop_nulls().unique().sort() if matches(name, agent.HOUSEKEEPING)]
        rows.leave_out(names.is_in(chores))
        if chores:
            text = (
                f"SQL Server's own jobs were left out: {listed(chores)}. --include-housekeeping keeps them."
            )
            rows.remarks.append(Remark(text, origin))
    if spelling(rows.header("pipeline")) == "jobid":
        rows.remarks.append(Remark(_JOB_IDS, origin))
    if "server" in rows:
        servers = rows.text("server").str.strip_chars().str.head(128)
        if cleaned(servers.filter(runs["started_at"].is_not_null())).drop_nulls().n_unique() > 1:
            runs = runs.with_columns(pipeline=(servers.str.to_uppercase() + "/" + names).fill_null(names))
    if "step_id" in rows:
        is_step = (_integers(rows, "step_id") > 0).fill_null(False)
    elif "step_name" in rows:
        is_step = (rows.text("step_name").str.strip_chars() != "(Job outcome)") & runs[
            "started_at"
        ].is_not_null()
    else:
        return runs
    if is_step.any() and runs["started_at"].filter(~is_step).count() == 0:
        raise InputError(
            f"{origin} has only steps. Export the rows with step_id 0 too: they are the jobs' runs."
        )
    rows.leave_out(is_step)
    return _with_step_messages(runs, is_step)


def with_ids(runs: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """The ids that a `sqlagent` source gives, so that a run which both have read is stored once."""
    start = pl.col("started_at")
    wall = start.dt.convert_time_zone(timezone).dt.to_string(agent.RUN_ID)
    again = pl.when(start > start.min().over("pipeline", wall)).then(wall + agent.AGAIN)
    return runs.with_columns(pl.coalesce("run_id", again, wall))


def _with_step_messages(runs: pl.DataFrame, is_step: pl.Series) -> pl.DataFrame:
    """A job's own message says only that it failed. Why is in its last step to fail."""
    failed = (
        runs.with_row_index().with_columns(is_step=is_step).filter(status="failed").drop_nulls("started_at")
    )
    steps = (
        failed.filter("is_step").drop_nulls("message").select("pipeline", at="started_at", cause="message")
    )
    # Agent truncates starts and durations to the second, each by itself.
    lasted = pl.duration(seconds=pl.col("duration_seconds").fill_null(0).clip(0, 1e9) + 1, time_unit="us")
    causes = (
        failed.filter(~pl.col("is_step"))
        .with_columns(at=pl.col("started_at") + lasted)
        .sort("at")
        .join_asof(
            steps.sort("at", maintain_order=True),
            on="at",
            by="pipeline",
            coalesce=False,
            check_sortedness=False,
        )
        .filter(pl.col("at_right") >= pl.col("started_at"))
    )
    cause = pl.int_range(pl.len()).replace_strict(
        causes["index"], causes["cause"], default=None, return_dtype=pl.String
    )
    return runs.with_columns(message=pl.coalesce(cause, "message"))


def _integers(rows: Rows, name: str) -> pl.Series:
    digits = rows.text(name).str.strip_chars().str.replace_all(r"[,.\s](\d{3})\b", "$1")
    numbers = digits.cast(pl.Float64, strict=False)
    return numbers.set(numbers % 1 != 0, None).cast(pl.Int64, strict=False)
