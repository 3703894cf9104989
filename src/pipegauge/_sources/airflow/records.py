"""What Airflow says of DAGs, their runs and their tasks, and the runs that it amounts to."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from pipegauge._model.runs import Run, Status
from pipegauge._sources.fitting import UtcTime

_STATUSES: dict[str | None, Status] = {
    "success": "succeeded",
    "skipped": "succeeded",  # a branch not taken: neither a failure nor a missing run
    "failed": "failed",
    "upstream_failed": "cancelled",
    "up_for_retry": "retrying",
    "running": "running",
    "deferred": "running",
    "up_for_reschedule": "running",
    "restarting": "running",
    "awaiting_input": "running",
}
# The copies of a mapped task take the first of these that any of them has.
_PRECEDENCE: tuple[Status, ...] = ("running", "retrying", "failed", "cancelled", "succeeded")
_NOT_EXECUTED = {"skipped": "Airflow skipped it.", "upstream_failed": "A task upstream of it failed."}


class Record(BaseModel):
    dag_id: str

    @property
    def key(self) -> tuple[object, ...]:
        return (self.dag_id,)


class Dag(Record):
    is_paused: bool | None = None


class _Execution(Record):
    dag_run_id: str
    state: str | None = None
    start_date: UtcTime | None = None  # the logical date is not when it ran, and may be null
    end_date: UtcTime | None = None

    @property
    def dag_run(self) -> tuple[str, str]:
        return self.dag_id, self.dag_run_id

    @property
    def key(self) -> tuple[object, ...]:
        return self.dag_run


class DagRun(_Execution):
    run_type: str | None = None
    logical_date: UtcTime | None = None


class Task(_Execution):
    task_id: str
    map_index: int = -1

    @property
    def key(self) -> tuple[object, ...]:
        return *self.dag_run, self.task_id, self.map_index


def run_of(
    pipeline: str, parts: Sequence[_Execution], backfill: bool, message: str | None = None
) -> Run | None:
    """One run from a DAG run, a task, or all the copies of a mapped task. None if it has not begun."""
    parts = [part for part in parts if part.state != "removed"]
    begun = [part for part in parts if part.state in _STATUSES]
    starts: list[datetime] = [*filter(None, (part.start_date or part.end_date for part in begun))]
    if not starts:
        return None
    statuses = (_STATUSES.get(part.state, "running") for part in parts)
    status = min(statuses, key=_PRECEDENCE.index)
    ends = [
        part.end_date
        for part in begun
        if part.start_date and part.end_date and part.state not in _NOT_EXECUTED
    ]
    timed = ends and status in ("succeeded", "failed")
    return Run(
        pipeline=pipeline,
        run_id=parts[0].dag_run_id,
        started_at=min(starts),
        duration_seconds=(max(ends) - min(starts)).total_seconds() if timed else None,
        status=status,
        mark="backfill" if backfill else None,
        message=message or (None if ends else _NOT_EXECUTED.get(begun[0].state or "")),
    )
