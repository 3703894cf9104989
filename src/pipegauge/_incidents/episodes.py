"""From verdicts to stretches of trouble, for many pipelines at once."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import datetime

import polars as pl

from pipegauge._model.incidents import SEVERITIES, Evidence, Incident, Resolution

UNMEASURED_AFTER = 3  # runs that succeed without the value that was anomalous
_MEASURES = ("rows", "duration")
# Any other method is a fixed rule, which needs no history: a `learning` run has passed it.
_LEARNED = ("seasonal", "regression", "rules", "forest", "drift", "fed_by")

_check, _method, _verdict = pl.col("check"), pl.col("method"), pl.col("verdict")
ANOMALOUS = _verdict == "anomalous"
MISSED = (_check == "schedule") & (_method != "stuck")
_EMPTY = ((_check == "rows") & (pl.col("observed") == 0)).fill_null(False)
_RANK = pl.when(_method == "drift").then(0).when((_check == "status") | MISSED | _EMPTY).then(2).otherwise(1)


@dataclass(frozen=True, slots=True)
class Episode:
    incident: Incident  # as these verdicts alone would have it
    clean_before: datetime | None  # the last healthy run ahead of it


def runs_of(verdicts: pl.DataFrame, backfills: pl.DataFrame | None) -> pl.DataFrame:
    """A row for each run or missed slot, in order, saying whether the pipeline is `healthy` after it.

    It is healthy after a run that succeeded with no anomaly, once every measure that was anomalous
    has been vouched for. `learning` vouches only against a fixed rule or an empty load. A backfill
    fills no slot, so it does not make good a missed one.
    """
    ordinary = pl.lit(True)
    if backfills is not None:
        keys = backfills.select("pipeline", at="started_at").to_struct()
        ordinary = ~pl.struct("pipeline", "at").is_in(keys.implode())
    learned = ANOMALOUS & _method.is_in(_LEARNED) & ~_EMPTY
    flags = {
        "bad": ANOMALOUS,
        "missed": MISSED,
        "unfinished": (_check == "status") & (_verdict == "learning"),
    }
    for measure in _MEASURES:
        own = _check == measure
        flags |= {
            f"{measure}_seen": own,
            f"{measure}_strange": own & learned,
            f"{measure}_normal": own & (_verdict == "normal"),
            f"{measure}_unruly": own & (ANOMALOUS | (_EMPTY & (_verdict == "learning"))),
            f"{measure}_bad": own & ANOMALOUS,
        }
    runs = (
        verdicts.lazy()
        .select("pipeline", "at", **flags)
        .group_by("pipeline", "at")
        .agg(pl.all().any())
        .sort("pipeline", "at")
        .with_columns(
            first=pl.col("pipeline").is_first_distinct(), good=~pl.any_horizontal("bad", "unfinished")
        )
    )

    def latch(on: pl.Expr, off: pl.Expr) -> pl.Expr:
        return pl.when(on).then(True).when(off | pl.col("first")).then(False).forward_fill()

    doubts, lapses = [latch(pl.col("missed"), pl.col("good") & ordinary)], []
    for measure in _MEASURES:
        seen, good_so_far = pl.col(f"{measure}_seen"), pl.col("good").cum_sum()
        lapsed = good_so_far - pl.when(seen).then(good_so_far).forward_fill() >= UNMEASURED_AFTER
        lapsed = lapsed.fill_null(False)
        strange = pl.col(f"{measure}_strange")
        passed = seen & ~pl.col(f"{measure}_unruly")
        normal = pl.col(f"{measure}_normal")
        doubt = latch(strange, normal | lapsed) | latch(pl.col(f"{measure}_bad"), passed | lapsed)
        doubts.append(doubt)
        lapses.append(lapsed & doubt.shift(fill_value=False))
    return runs.select(
        "pipeline",
        "at",
        "bad",
        "unfinished",
        healthy=pl.col("good") & ~pl.any_horizontal(doubts),
        lapsed=pl.any_horizontal(lapses),
    ).collect()


def episodes_of(verdicts: pl.DataFrame, runs: pl.DataFrame) -> dict[str, list[Episode]]:
    """Each pipeline's stretches from an anomaly to the next healthy run. `runs` is from `runs_of`."""
    pipeline, at, healthy = pl.col("pipeline"), pl.col("at"), pl.col("healthy")

    def nearest_healthy(value: pl.Expr, *, ahead: bool) -> pl.Expr:
        edge = pipeline.is_last_distinct() if ahead else pipeline.is_first_distinct()
        row = pl.when(healthy | edge).then(pl.int_range(pl.len()))
        return pl.when(healthy).then(value).gather(row.backward_fill() if ahead else row.forward_fill())

    troubles = runs.select(
        "pipeline",
        "at",
        ended_at=nearest_healthy(at, ahead=True),
        lapsed=nearest_healthy(pl.col("lapsed"), ahead=True),
        clean_before=nearest_healthy(at, ahead=False),
    ).filter(runs["bad"])
    endings = (
        verdicts.join(troubles.select("pipeline", at="ended_at"), on=["pipeline", "at"], how="semi")
        .sort("check", descending=True)
        .group_by("pipeline", ended_at="at")
        .agg(
            ending=pl.col("reason").str.join("; "),
            new_level=pl.col("details").str.contains(r'"event":\s*"new_level"').any(),
        )
    )
    spans = (
        verdicts.filter(ANOMALOUS)
        .join(troubles, on=["pipeline", "at"])
        .with_columns(rank=_RANK)
        .sort("rank", "at", "check", descending=True)
        .group_by("pipeline", "ended_at")
        .agg(
            pl.col("rank", "lapsed", "clean_before").first(),
            opened_at=at.min(),
            last_at=at.max(),
            anomalies=at.n_unique(),
            evidence=pl.struct(field.name for field in fields(Evidence)).filter(_check.is_first_distinct()),
        )
        .join(endings, on=["pipeline", "ended_at"], how="left")
        .sort("pipeline", "opened_at")
    )
    found = defaultdict(list)
    for span in spans.iter_rows(named=True):
        incident = Incident(
            span["pipeline"],
            span["opened_at"],
            span["last_at"],
            span["anomalies"],
            SEVERITIES[span["rank"]],
            tuple(Evidence(**item) for item in span["evidence"]),
            resolution=_resolution(span["rank"], span["lapsed"], span["new_level"])
            if span["ended_at"]
            else None,
            ended_at=span["ended_at"],
            ending=span["ending"],
        )
        found[incident.pipeline].append(Episode(incident, span["clean_before"]))
    return found


def _resolution(rank: int, lapsed: bool, new_level: bool) -> Resolution:
    if rank == 0:
        return "reported"  # a drift is flagged once, so the next run's `normal` is no recovery
    return "unmeasured" if lapsed else "new_level" if new_level else "recovered"
