"""Runs and verdicts as pictures: the data that charts.js draws, sparklines and the calendar."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import polars as pl

from pipegauge._model.incidents import Incident
from pipegauge._model.pages import CALENDAR_WEEKS, History, state_of_verdict

_RUN = ["at", "run_id"]
_VALUE = {"rows": "rows", "duration": "duration_seconds"}
_LINES = ("observed", "expected", "lower", "upper", "other")
_SPARK_WIDTH, _SPARK_HEIGHT = 84, 18


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    data: dict[str, Any]
    keys: set[str]  # what its legend must explain


@dataclass(frozen=True, slots=True)
class Day:
    date: date
    week: int
    state: str  # `none` where nothing ran and nothing was due
    runs: int


def charts_of(history: History) -> list[Chart]:
    charts = [_values(history, check) for check, column in _VALUE.items() if history.runs[column].count()]
    if history.classic is not None and not (forest := history.classic.filter(method="forest")).is_empty():
        points = forest.select(
            "at",
            observed="score",
            expected="threshold",
            mark=pl.when(pl.col("verdict") == "anomalous").then("verdict"),
            note="reason",
        )
        charts.append(_chart("The forest’s score for rows", "score", points))
    return charts


def charts_for(history: History, incident: Incident) -> list[Chart]:
    """The charts of the checks that an incident is about, each reading out its last anomaly."""
    charts = charts_of(history)
    checks = {evidence.check for evidence in incident.evidence}
    charts = [chart for chart in charts if chart.data["unit"] in checks] or charts[:1]
    for chart in charts:
        chart.data["focus"] = max(bisect_right(chart.data["x"], incident.last_at.timestamp()) - 1, 0)
    return charts


def _values(history: History, check: str) -> Chart:
    """A point for each run, and one for each run that never came."""
    verdicts = history.verdicts.with_columns(state=state_of_verdict())
    own = verdicts.filter(check=check).select(
        *_RUN, "observed", "expected", "lower", "upper", "state", "reason", "details"
    )
    trouble = verdicts.filter(pl.col("state").is_in(["failed", "stuck"]))
    points = _beside(history.runs.rename({"started_at": "at"}), own)
    points = _beside(points, trouble.select(*_RUN, trouble="state", why="reason"))
    if history.classic is not None:
        line = history.classic.filter(check=check, method="regression")
        points = _beside(points, line.select(*_RUN, other="expected"))
    note = pl.coalesce("why", "reason", pl.lit("No verdict"))
    if history.preview is not None:
        would = history.preview.filter(check=check)
        points = points.drop("lower", "upper")
        points = _beside(points, would.select(*_RUN, "lower", "upper", would="verdict", because="reason"))
        points = points.with_columns(preview=pl.col("would") == "anomalous")
        note = pl.when("preview").then("because").otherwise(note)
    points = points.with_columns(
        observed=pl.coalesce("observed", pl.when(pl.col("status") == "succeeded").then(_VALUE[check])),
        note=note,
        mark=pl.coalesce(
            "trouble",
            pl.when(pl.col("state") == "anomalous").then("state"),
            pl.when(pl.col("details").str.json_path_match("$.event") == "new_level").then(pl.lit("level")),
        ),
    )
    missed = verdicts.filter(state="missing").select("at", mark="state", note="reason")
    return _chart(check.capitalize(), check, pl.concat([points, missed], how="diagonal"))


def _beside(points: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    return points.join(more.unique(_RUN), on=_RUN, how="left", nulls_equal=True)


def _chart(title: str, unit: str, points: pl.DataFrame) -> Chart:
    absent = {name: pl.lit(None) for name in (*_LINES, "preview") if name not in points}
    points = points.with_columns(**absent).sort("at")
    numbers = points.select(pl.col(_LINES).cast(pl.Float64).round_sig_figs(6))
    numbers = numbers.select(pl.when(pl.col(name).is_finite()).then(name) for name in _LINES)
    marks = [(i, mark) for i, mark in enumerate(points["mark"]) if mark]
    marks += [(i, "preview") for i, would in enumerate(points["preview"]) if would]
    data = numbers.to_dict(as_series=False) | {
        "unit": unit,
        "x": points["at"].dt.epoch("s").to_list(),
        "notes": points["note"].to_list(),
        "marks": marks,
        "focus": points.height - 1,
    }
    return Chart(
        title, data, {mark for _, mark in marks} | {name for name in _LINES if numbers[name].count()}
    )


def sparkline(values: Sequence[float | None]) -> list[tuple[float, float]]:
    """Points to join. The scale is at least half the largest value, so that steady looks steady."""
    known = [(i, value) for i, value in enumerate(values) if value is not None]
    if not known:
        return []
    low, high = min(value for _, value in known), max(value for _, value in known)
    span, middle = max(high - low, high / 2) or 1, (high + low) / 2
    step = _SPARK_WIDTH / max(len(values) - 1, 1)
    return [
        (
            round(_SPARK_WIDTH - (len(values) - 1 - i) * step, 1),
            round(_SPARK_HEIGHT * (0.5 - (value - middle) / span), 1),
        )
        for i, value in known
    ]


def calendar_of(days: pl.DataFrame, last: date) -> list[Day]:
    """Every day of the weeks up to `last`, or up to the last of `days` if that was long ago."""
    if days.height and (latest := days["date"][-1]) < last - timedelta(weeks=CALENDAR_WEEKS // 2):
        last = latest
    first = last - timedelta(days=last.weekday(), weeks=CALENDAR_WEEKS - 1)
    known = {day: (state, runs) for day, state, runs in days.select("date", "state", "runs").iter_rows()}
    every = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
    return [Day(day, (day - first).days // 7, *known.get(day, ("none", 0))) for day in every]
