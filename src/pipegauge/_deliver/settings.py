"""The `[archive]`, `[run_log]`, `[alerts.NAME]` and `[incidents]` tables."""

import re
from datetime import time, timedelta
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from pipegauge._model.incidents import SEVERITIES, Incident, Severity
from pipegauge._model.settings import Duration, Names, Settings, matches

_TABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_$]{0,62}\.)?[A-Za-z_][A-Za-z0-9_$]{0,49}")


class ArchiveSettings(Settings):
    url: str = Field(min_length=1)  # s3://bucket/prefix, or a folder
    format: Literal["parquet", "csv"] = "parquet"
    endpoint: str | None = Field(None, pattern=r"^https?://[^/@\s]+(/\S*)?$")
    region: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None

    @field_validator("url")
    @classmethod
    def _is_s3_or_a_folder(cls, url: str) -> str:
        if "://" in url and not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?|file:///.+", url):
            raise ValueError("write it as s3://bucket/prefix or as a folder. Keys have their own settings.")
        return url

    @model_validator(mode="after")
    def _keys_come_in_pairs(self) -> Self:
        if (self.access_key_id is None) != (self.secret_access_key is None):
            raise ValueError("give both access_key_id and secret_access_key, or neither.")
        return self


class RunLogSettings(Settings):
    url: SecretStr
    table: str = "etl_log"

    @field_validator("table")
    @classmethod
    def _is_a_plain_name(cls, table: str) -> str:
        if not _TABLE.fullmatch(table):
            raise ValueError("write it as table or schema.table, in at most 50 letters, digits and _.")
        return table


def _time_of_day(value: object) -> time:
    if isinstance(value, time):
        return value
    if not re.fullmatch(r"([01]?[0-9]|2[0-3]):[0-5][0-9]", str(value)):
        raise ValueError('write a time of day like "08:00".')
    return time.fromisoformat(str(value).zfill(5))


class AlertSettings(Settings):
    url: SecretStr
    pipelines: Names = ("*",)
    min_severity: Severity = "info"
    incidents: bool = True
    summary_at: Annotated[time, BeforeValidator(_time_of_day)] | None = None

    def wants(self, incident: Incident) -> bool:
        serious = incident.rank >= SEVERITIES.index(self.min_severity)
        return self.incidents and serious and matches(incident.pipeline, self.pipelines)


class IncidentSettings(Settings):
    together: Duration = timedelta(minutes=15)  # pipelines that break this close in time share a message
