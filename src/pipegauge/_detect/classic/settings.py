"""Every number of the classic methods."""

from pydantic import Field

from pipegauge._model.settings import Settings


class RegressionSettings(Settings):
    window_days: int = Field(90, ge=3, le=3_660)  # how far back history reaches
    max_days: int = Field(30, ge=3, le=366)  # how many days of it are fitted
    min_days: int = Field(3, ge=3, le=366)  # a line through two points has no error
    sensitivity: float = Field(6, gt=0)  # errors either side of the line


class FeatureSettings(Settings):
    history_days: int = Field(183, ge=7, le=3_660)
    recent_days: int = Field(7, ge=1, le=366)
    rolling_days: int = Field(28, ge=1, le=366)
    median_weeks: int = Field(6, ge=1, le=53)  # weeks behind a weekday's median
    missing_gap: float = Field(1.5, gt=1)  # a gap this many times the usual one hides a missing run
    usual_zero_share: float = Field(0.4, gt=0, le=1)  # of a weekday's runs


class RulesSettings(Settings):
    min_runs: int = Field(3, ge=1)
    overall: float = Field(0.5, gt=0)  # the relative deviation allowed from each average
    weekday: float = Field(0.5, gt=0)
    day_of_month: float = Field(0.5, gt=0)
    vote: float = Field(0.5, ge=0, lt=1)  # more than this share of them must be exceeded


class ForestSettings(Settings):
    min_days: int = Field(31, ge=3)
    trees: int = Field(100, ge=1, le=2_000)
    samples: int = Field(256, ge=8, le=8_192)  # the most runs that it trains on
    seed: int = Field(0, ge=0, lt=2**32)
    percentile: float = Field(95, ge=50, le=100)
    extreme: float = Field(0.75, gt=0, le=1)
    # A flag also needs a deviation that is material by all three of these.
    min_change: float = Field(0.25, ge=0)
    min_change_rows: float = Field(10, ge=0)
    noise_percentile: float = Field(85, ge=50, le=100)
    noise_multiple: float = Field(3, ge=0)
