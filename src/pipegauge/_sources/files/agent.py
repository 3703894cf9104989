"""The values of SQL Server Agent's `msdb.dbo.sysjobhistory`."""

import polars as pl

from pipegauge._model.runs import Status

STATUSES: dict[int, Status] = {0: "failed", 1: "succeeded", 2: "retrying", 3: "cancelled", 4: "running"}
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
