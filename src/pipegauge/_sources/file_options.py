"""How to read files and frames: the `[files]` table, and the flags that mirror it."""

import re
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator

from pipegauge._model.runs import Status
from pipegauge._model.settings import Settings, suggestion

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
FieldName = Literal[
    "pipeline",
    "task",
    "run_id",
    "started_at",
    "start_date",
    "ended_at",
    "end_date",
    "duration_seconds",
    "duration_ms",
    "duration_minutes",
    "duration_hours",
    "rows",
    "status",
    "exit_code",
    "mark",
    "message",
]


def _known_fields(columns: dict[str, str]) -> dict[str, str]:
    named = {"duration_seconds" if field == "duration" else field: name for field, name in columns.items()}
    for field in named.keys() - set(get_args(FieldName)):
        hint = suggestion(field, get_args(FieldName))
        raise ValueError(f"{field!r} is not a field of a run. The field comes first: rows=MyColumn.{hint}")
    return named


def _known_encoding(name: str) -> str:
    try:
        b"test".decode(name, "ignore")
    except (LookupError, ValueError):
        raise ValueError(f"unknown encoding {name!r}. Use a name like utf-8, utf-16 or cp1252.") from None
    return name


def _split(names: object) -> object:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


class FileOptions(Settings):
    columns: Annotated[dict[str, str], AfterValidator(_known_fields)] = {}  # our field to their header
    statuses: dict[str, Status | Literal["skipped"]] = {}  # their word to ours
    header: Annotated[tuple[str, ...], BeforeValidator(_split)] = ()  # for a file without one
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    sheet: str | None = None
    skip_bad_rows: bool = False
    include_housekeeping: bool = False


_PAIR_FLAG = re.compile(r"--(column|status) (\w+)='?((?<=')[^']*|\w+)'?")
_FLAG = re.compile(
    r"--(date-order|decimal|encoding|header|sheet|timezone|skip-bad-rows|include-housekeeping)\b"
)


def in_keys(advice: str) -> str:
    """A reader's advice names flags. A configured source takes the keys that mirror them instead."""
    tables = {"column": "columns", "status": "statuses"}
    advice = _PAIR_FLAG.sub(lambda flag: f'{tables[flag[1]]}.{flag[2]} = "{flag[3]}"', advice)
    return _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", advice)
