"""What a template knows beside its view: where links lead, and how times read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from markupsafe import Markup

_TIME = Markup('<time datetime="{}" title="{}">{}</time>')
_SPANS = ((2 * 86_400, 86_400, "d"), (2 * 3600, 3600, "h"), (60, 60, "min"))  # from, size, unit


@dataclass(frozen=True)
class Site:
    """The dashboard, as one request sees it."""

    now: datetime
    timezone: str
    root: str = "./"
    address: str = ""
    query: Mapping[str, str] = field(default_factory=dict)
    signed_in: bool = False
    live = True

    @property
    def zone_name(self) -> str:
        """`UTC` or `New York time`."""
        region, _, place = self.timezone.rpartition("/")
        return f"{place.replace('_', ' ')} time" if region not in ("", "Etc") else self.timezone

    def page(self, name: str) -> str:
        return self.root + ("" if name == "today" else name)

    def pipeline(self, name: str) -> str | None:
        # In a path, browsers and proxies would tidy away the dots and slashes of a name.
        return f"{self.root}pipeline?{urlencode({'name': name})}"

    def incident(self, number: int) -> str | None:
        return f"{self.root}incidents/{number}"

    def here(self, **changes: object) -> str:
        return "?" + urlencode({key: value for key, value in {**self.query, **changes}.items() if value})

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(ZoneInfo(self.timezone))

    def day(self, moment: datetime) -> str:
        local = self.local(moment)
        return f"{local:%A} {local.day} {local:%B %Y}"

    def when(self, moment: datetime | None) -> Markup:
        if moment is None:
            return Markup()
        local = self.local(moment)
        year = "" if local.year == self.local(self.now).year else f" {local.year}"
        return self._time(moment, f"{local:%a} {local.day} {local:%b}{year} {local:%H:%M}")

    def ago(self, moment: datetime | None) -> Markup:
        if moment is None:
            return Markup()
        seconds = (self.now - moment).total_seconds()
        for least, size, unit in _SPANS:
            if abs(seconds) >= least:
                span = f"{int(abs(seconds) // size):,} {unit}"
                return self._time(moment, f"{span} ago" if seconds > 0 else f"in {span}")
        return self._time(moment, "just now" if seconds >= 0 else "now")

    def _time(self, moment: datetime, text: str) -> Markup:
        local = self.local(moment)
        return _TIME.format(local.isoformat(timespec="seconds"), f"{local:%Y-%m-%d %H:%M:%S %Z}", text)


@dataclass(frozen=True)
class ReportSite(Site):
    """One file, whose views are found by fragment. It is read later, so no time is "ago"."""

    pipelines: Mapping[str, str] = field(default_factory=dict)  # the id of each view that it holds
    incidents: frozenset[int] = frozenset()
    live = False

    def page(self, name: str) -> str:
        return f"#{name}"

    def pipeline(self, name: str) -> str | None:
        return f"#{self.pipelines[name]}" if name in self.pipelines else None

    def incident(self, number: int) -> str | None:
        return f"#incident-{number}" if number in self.incidents else None

    def ago(self, moment: datetime | None) -> Markup:
        return self.when(moment)
