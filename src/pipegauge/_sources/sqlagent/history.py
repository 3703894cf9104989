"""From rows of sysjobhistory to executions with a start in UTC and an id that lasts."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from pipegauge._model.runs import Run
from pipegauge._sources.files import agent
from pipegauge._sources.files.zones import to_utc

_SCHEMA = dict.fromkeys(
    ("instance_id", "step_id", "run_status", "run_date", "run_time", "run_duration"), pl.Int64
)
_TEXT = dict.fromkeys(("job_id", "step_name", "message"), pl.String)
_CLOCK_SLACK = timedelta(seconds=2)


@dataclass(frozen=True, slots=True)
class Execution:
    """Of a whole job if `step_id` is 0. The run's pipeline is the step's name, as yet."""

    instance_id: int
    job_id: str
    step_id: int
    run: Run


def run_id(wall: datetime) -> str:
    return wall.strftime(agent.RUN_ID)


def executions(rows: Sequence[Mapping[str, Any]], timezone: str) -> list[Execution]:
    """`rows` are in the order written, which tells the second pass through the autumn hour from the first."""
    wall = agent.wall_clock(pl.col("run_date"), pl.col("run_time"))
    decoded = pl.DataFrame(rows, schema={**_SCHEMA, **_TEXT}).with_columns(
        wall=wall,
        early=to_utc(wall, timezone),
        late=to_utc(wall, timezone, "latest"),
        seconds=agent.seconds(pl.col("run_duration")),
    )
    found: dict[tuple[str, int, str], Execution] = {}
    previous: dict[tuple[str, int], datetime] = {}
    for row in decoded.drop_nulls("wall").iter_rows(named=True):
        step, id, start = (row["job_id"], row["step_id"]), run_id(row["wall"]), row["early"]
        if start != row["late"] and start <= previous.get(step, start - _CLOCK_SLACK) < row["late"]:
            start, id = row["late"], id + agent.AGAIN * ((*step, id) in found)
        previous[step] = start
        run = Run(
            pipeline=row["step_name"],
            run_id=id,
            started_at=start,
            duration_seconds=row["seconds"],
            status=agent.STATUSES[row["run_status"]],
            message=row["message"],
        )
        found[*step, id] = Execution(row["instance_id"], *step, run)
    return list(found.values())


def with_causes(outcomes: Iterable[Execution], failed_steps: Iterable[Execution]) -> list[Execution]:
    """A failed job's own message says only that it failed. The last step that failed in it says why."""
    steps_of = defaultdict(list)
    for step in sorted(failed_steps, key=lambda step: step.instance_id):
        steps_of[step.job_id].append(step)

    def explained(outcome: Execution) -> Execution:
        steps = steps_of[outcome.job_id]
        earlier = bisect_left(steps, outcome.instance_id, key=lambda step: step.instance_id)
        if outcome.step_id or outcome.run.status != "failed" or not earlier:
            return outcome
        step = steps[earlier - 1]
        if step.run.started_at < outcome.run.started_at - _CLOCK_SLACK:
            return outcome
        message = f"Step {step.step_id} ({step.run.pipeline}): {step.run.message}"
        return replace(outcome, run=replace(outcome.run, message=message))

    return list(map(explained, outcomes))
