"""The arguments of every command that reads run history from files."""

from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from pipegauge._model import clock
from pipegauge._model.errors import InputError

if TYPE_CHECKING:
    from pipegauge._config.schema import Config

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE]...",
        show_default=False,
        help="CSV, TSV, xlsx, Parquet, JSON or JSON Lines, gzipped or not. A glob, or - for standard input.",
    ),
]
Method = Annotated[str | None, typer.Option(metavar="seasonal|classic", help="Default: seasonal.")]
Country = Annotated[str | None, typer.Option(metavar="CODE", help="Whose holidays count: US, GB-SCT, DE-BY.")]
Timezone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="Of days, and of times without an offset. Default: UTC.")
]
Sensitivity = Annotated[
    float | None, typer.Option(metavar="N", help="Above 1 raises more alarms, below 1 fewer. Default: 1.")
]
AsOf = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="2025-03-04T09:00, or a date for the end of that day. Default: the files' newest run, or now.",
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="NAME=HEADER", help="Map a header, as in rows=Loaded. Repeat for more."),
]
DateOrder = Annotated[str | None, typer.Option(metavar="dmy|mdy", help="How to read a date like 03/04/2025.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252. Default: detected.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
SkipBadRows = Annotated[bool, typer.Option("--skip-bad-rows", help="Count bad rows and go on.")]
Housekeeping = Annotated[
    bool, typer.Option("--include-housekeeping", help="Keep SQL Server Agent's own maintenance jobs.")
]


def with_file_flags(
    config: "Config", files: list[str] | None, columns: list[str] | None, **flags: str | bool | None
) -> "Config":
    """Lay the flags over the `[files]` table."""
    from pipegauge._config.load import explained

    given: dict[str, Any] = {name: value for name, value in flags.items() if value}
    if columns:
        given["columns"] = dict(config.files.columns) | dict(map(_mapping, columns))
    if given and not files:
        raise InputError(
            "The flags for reading files need a FILE. For a `file` source, set them in its [sources.NAME] table."
        )
    with explained(""):
        options = config.files.model_validate(config.files.model_dump(exclude_unset=True) | given)
    return config.model_copy(update={"files": options})


def _mapping(flag: str) -> tuple[str, str]:
    name, _, header = flag.partition("=")
    if not header:
        raise InputError(f'--column {flag!r} needs the form NAME=HEADER, as in --column "rows=Rows Loaded".')
    return name.strip(), header


def moment(text: str | None, timezone: str) -> datetime | None:
    """Read `--as-of`. A date is the end of that day, or now if the day is not over."""
    if text is None:
        return None
    zone = ZoneInfo(timezone)
    try:
        if len(text) <= len("2025-03-04"):
            day, now = date.fromisoformat(text), clock.now()
            read = now if day == now.astimezone(zone).date() else datetime.combine(day, time.max)
        else:
            read = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"--as-of {text!r} is not a time like 2025-03-04 or 2025-03-04T09:00.") from None
    if not 1900 <= read.year <= 2200:
        raise InputError(f"--as-of {text!r} is outside the years 1900 to 2200.")
    return read.replace(tzinfo=read.tzinfo or zone).astimezone(UTC)
