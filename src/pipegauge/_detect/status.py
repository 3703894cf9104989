"""How a run ended. Every judged run gets this verdict, unless it succeeded and has another."""

import polars as pl

from pipegauge._detect.history import findings

_QUOTED = 300
_REASONS = {
    "succeeded": "Succeeded, with no row count or duration to judge",
    "failed": "Failed",
    "cancelled": "Was cancelled",
    "retrying": "Is being tried again",
    "running": "Is still running",
}
_VERDICTS = {"succeeded": "normal", "failed": "anomalous", "cancelled": "anomalous"}


def statuses(judged: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    status = pl.col("status").cast(pl.String)
    runs = judged.filter((status != "succeeded") | ~pl.col("index").is_in(found["index"].implode()))
    message = pl.col("message").str.replace_all(r"\s+", " ").str.strip_chars()
    quoted = (
        pl.when(message.str.len_chars() > _QUOTED).then(message.str.head(_QUOTED) + "…").otherwise(message)
    )
    is_backfill = (status == "succeeded") & (pl.col("mark") == "backfill")
    return findings(
        runs,
        check=pl.lit("status"),
        method=pl.lit("status"),
        verdict=status.replace_strict(_VERDICTS, default="learning"),
        reason=pl.when(is_backfill)
        .then(pl.lit("Succeeded as a backfill, which is not compared with ordinary runs"))
        .otherwise(status.replace_strict(_REASONS))
        + pl.when((status != "succeeded") & (quoted != "")).then(": " + quoted).otherwise(pl.lit("")),
        details=pl.struct(status=status).struct.json_encode(),
    )
