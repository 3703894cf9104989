"""The one way in: runs and their settings to verdicts."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from pkgutil import resolve_name

import polars as pl

from pipegauge._detect.history import Method, findings, history_of
from pipegauge._detect.settings import PipelineSettings
from pipegauge._model.runs import INSTANT, PipelineFacts, tidy
from pipegauge._model.verdicts import OUTLOOK_SCHEMA, RECENT_RUNS, VERDICT_ORDER, VERDICT_SCHEMA, Judgement

METHODS = {
    "seasonal": "pipegauge._detect.classic.method:classic",
    "classic": "pipegauge._detect.classic.method:classic",
}


def judge(
    runs: pl.DataFrame,
    settings_for: Callable[[str], PipelineSettings],
    *,
    as_of: datetime,
    since: datetime | Mapping[str, datetime] | None = None,
    facts: Mapping[str, PipelineFacts] | None = None,
) -> Judgement:
    """Judge the runs that started in (`since`, `as_of`], and the runs that fell overdue in that time.

    `runs` has RUN_SCHEMA, in any order, and holds each pipeline's whole history. `since` is one time
    for all, or a time for each pipeline. Where there is none, the whole history is judged.
    A run that is still going is judged whenever it started, and a pipeline that has not run since
    it last missed a slot keeps that verdict.
    """
    runs = tidy(runs.filter(pl.col("started_at") <= as_of))
    groups: dict[PipelineSettings, list[str]] = defaultdict(list)
    for name in runs["pipeline"].unique():
        groups[settings_for(name)].append(name)
    if isinstance(since, Mapping):
        start = pl.col("pipeline").replace_strict(dict(since), default=None, return_dtype=INSTANT)
    else:
        start = pl.lit(since, INSTANT)
    parts = []
    for settings, names in groups.items():
        if settings.ignore:
            continue
        history = history_of(
            runs.filter(pl.col("pipeline").is_in(names)),
            settings.timezone,
            (pl.col("started_at") > start).fill_null(True),
        )
        method: Method = resolve_name(METHODS[settings.method])
        found = method(history, settings)
        bad = pl.col("status").is_in(["failed", "cancelled"])
        status = findings(
            history.filter("judged", bad | ~pl.col("index").is_in(found["index"].implode())),
            check=pl.lit("status"),
            method=pl.lit("status"),
            verdict=pl.when(bad).then(pl.lit("anomalous")).otherwise(pl.lit("normal")),
            reason=pl.format("The run {}", "status"),
        )
        keys = history.select("index", "pipeline", "run_id", at="started_at")
        verdicts = pl.concat([found, status]).join(keys, on="index").select(VERDICT_SCHEMA.names())
        outlook = history.group_by("pipeline").agg(
            last_run_at=pl.col("started_at").last(),
            next_due_at=pl.lit(None),
            state=pl.lit("learning"),
            rhythm=pl.lit(None),
            recent_rows=pl.col("rows").tail(RECENT_RUNS),
            recent_seconds=pl.col("duration_seconds").tail(RECENT_RUNS),
        )
        parts.append(Judgement(verdicts, outlook.cast(OUTLOOK_SCHEMA)))
    whole = Judgement.concat(parts)
    return Judgement(whole.verdicts.sort(VERDICT_ORDER), whole.outlook.sort("pipeline"))
