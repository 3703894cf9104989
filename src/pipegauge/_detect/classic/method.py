import polars as pl

from pipegauge._detect.history import FINDING_SCHEMA
from pipegauge._detect.settings import PipelineSettings


def classic(history: pl.DataFrame, settings: PipelineSettings) -> pl.DataFrame:
    return FINDING_SCHEMA.to_frame()
