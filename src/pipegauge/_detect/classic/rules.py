"""Row counts of a young pipeline: a vote among its averages."""

import polars as pl

from pipegauge._detect.classic import wording
from pipegauge._detect.classic.settings import RulesSettings
from pipegauge._model import words

_AVERAGES = ("overall", "weekday", "day_of_month")
DEVIATIONS = {
    f"{name}_deviation": (pl.col("observed") - pl.col(f"{name}_mean")) / pl.col(f"{name}_mean").clip(1)
    for name in _AVERAGES
}


def rules(loads: pl.DataFrame, settings: RulesSettings, sensitivity: float) -> pl.DataFrame:
    """`score` is the share of the available averages that the run is too far from."""
    limits = {name: getattr(settings, name) / sensitivity for name in _AVERAGES}
    means = {name: pl.col(f"{name}_mean") for name in _AVERAGES}
    exceeded = [pl.col(f"{name}_deviation").abs() > limit for name, limit in limits.items()]
    loads = loads.with_columns(
        voters=pl.sum_horizontal(mean.is_not_null() for mean in means.values()),
        votes=pl.sum_horizontal(exceeded),
    )
    score = pl.col("votes") / pl.col("voters")

    def bound(side: int) -> pl.Expr:
        """Where a count that moves away to one side gains the vote that decides."""
        edges = pl.concat_list(mean + side * limits[name] * mean.clip(1) for name, mean in means.items())
        deciding = (pl.col("voters") * settings.vote).floor().cast(pl.Int64)
        return edges.list.drop_nulls().list.sort(descending=side < 0).list.get(deciding, null_on_oob=True)

    labels = pl.lit("overall"), pl.col("local").dt.strftime("%A"), pl.format("day-{}", "day_of_month")
    comparisons = (
        pl.format(
            "{} the {} average of {}",
            wording.apart(pl.col("observed"), mean),
            label,
            words.counts(mean),
        )
        for label, mean in zip(labels, means.values(), strict=True)
    )
    loads = loads.with_columns(lower=bound(-1).clip(0), upper=bound(1))
    return loads.with_columns(
        method=pl.lit("rules"),
        expected=pl.coalesce("weekday_mean", "overall_mean").clip("lower", "upper"),
        score=score,
        threshold=settings.vote,
        history="runs",
        flags=score > settings.vote,
        comparison=pl.format(
            "{} (expected {} to {})",
            pl.concat_str(comparisons, separator=" and ", ignore_nulls=True),
            words.counts(pl.col("lower")),
            words.counts(pl.col("upper")),
        ),
    )
