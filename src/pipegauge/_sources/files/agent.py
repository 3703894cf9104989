"""The values of SQL Server Agent's `msdb.dbo.sysjobhistory`."""

import re
from collections.abc import Sequence

import polars as pl

from pipegauge._model.runs import Status

STATUSES: dict[int, Status] = {0: "failed", 1: "succeeded", 2: "retrying", 3: "cancelled", 4: "running"}
# A run's id is its start on the server's clock. `instance_id` will not do: a running job has none yet,
# and it can start again from 1.
RUN_ID = "%Y%m%dT%H%M%S"
AGAIN = "-again"  # ends the id of the second of two runs that the repeated autumn hour gives one start
# Jobs that SQL Server makes for itself, as patterns for `matches`.
HOUSEKEEPING = (
    "syspolicy_*",
    "sysutility_*",
    "mdw_purge_data*",
    "collection_set_*",
    "cdc.*_capture",
    "cdc.*_cleanup",
    "SSIS Server Maintenance Job",
    "SSIS Failover Monitor Job",
    "Agent history clean up: *",
    "Distribution clean up: *",
    "Expired subscription clean up",
    "Replication agents checkup",
    "Replication monitoring refresher for *",
    "Reinitialize subscriptions having data validation failures",
)


def seconds(hhmmss: pl.Expr) -> pl.Expr:
    """Decode an integer `run_duration`, whose hours are unlimited. A negative one is unknown."""
    hhmmss = hhmmss.cast(pl.Int64)
    return pl.when(hhmmss >= 0).then(hhmmss // 10_000 * 3600 + hhmmss // 100 % 100 * 60 + hhmmss % 100)


def wall_clock(run_date: pl.Expr, run_time: pl.Expr) -> pl.Expr:
    """Decode the integers `run_date` and `run_time` to the server's time, or null if they are no time."""
    text = run_date.cast(pl.String) + run_time.cast(pl.String).str.zfill(6)
    return text.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False)


def columns_by_shape(cells: Sequence[str]) -> list[str] | None:
    """Name the columns of an export without a header, if its first row has a shape that we know."""
    shape = "".join(next(kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, c)) for c in cells)
    return next((names.split() for pattern, names in _SHAPES.items() if re.fullmatch(pattern, shape)), None)


_KINDS = {"d": r"(19|20)\d\d[01]\d[0-3]\d", "n": r"-?\d+", "g": r"\{?(?i:[0-9a-f-]{36})\}?", "t": r"(?s).*"}
_RUN = "run_status run_date run_time run_duration"
_ALL = (
    f"instance_id job_id step_id step_name sql_message_id sql_severity message {_RUN} "
    "operator_id_emailed operator_id_netsent operator_id_paged retries_attempted server"
)
_ALL_SHAPE = "[nd]gn.nn.+ndnnnnnnt"  # the message may hold separators
_SHAPES = {
    _ALL_SHAPE: _ALL,
    f"t{_ALL_SHAPE}": f"name {_ALL}",
    f"{_ALL_SHAPE}t": f"{_ALL} name",
    "[tg]ndnn": f"name {_RUN}",
    "[tg]ndnnt.*": f"name {_RUN} message",
    "[tg]nndnn": f"name step_id {_RUN}",
    "[tg]nndnnt.*": f"name step_id {_RUN} message",
    "[tg]ntndnn": f"name step_id step_name {_RUN}",
    "[tg]ntndnnt.*": f"name step_id step_name {_RUN} message",
}
