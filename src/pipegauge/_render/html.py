"""Views as HTML: one page of the dashboard, or all of them as a report."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from pipegauge._model import words
from pipegauge._model.incidents import ENDINGS
from pipegauge._model.pages import DAYS, STATES, Report
from pipegauge._render import charts
from pipegauge._render.differences import differences
from pipegauge._render.site import ReportSite, Site

STATIC = Path(__file__).parent / "static"
_STYLES = ("uplot/uPlot.min.css", "pipegauge.css")
_SCRIPTS = ("page.js", "uplot/uPlot.iife.min.js", "charts.js")
_SHAPES = {
    "tick": ("normal", "recovered", "healthy"),
    "cross": ("failed", "failing"),
    "triangle": ("anomalous", "open", "warning"),
    "ring": ("missing",),
    "square": ("preview",),
    "hourglass": ("stuck",),
    "play": ("running",),
    "dots": ("learning", "waiting"),
    "pause": ("paused", "muted", "stopped"),
    "dash": ("retired", "deleted"),
    "plus": ("created",),
    "diamond": ("level", "updated"),
    "eye": ("acknowledged",),
}


def _alarms(verdicts: pl.DataFrame) -> int:
    """The runs whose rows or duration were anomalous, which is all that the sensitivity moves."""
    measured = verdicts.filter(pl.col("check").is_in(["rows", "duration"]), verdict="anomalous")
    return measured.n_unique(["at", "run_id"]) if measured.height else 0


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
_templates.filters.update(count=words.count, plural=words.plural, duration=words.duration)
_templates.globals.update(
    DAYS=DAYS,
    ENDINGS=ENDINGS,
    ICONS={state: shape for shape, states in _SHAPES.items() for state in states},
    LISTED=100,
    SCRIPTS=_SCRIPTS,
    STATES=STATES,
    STYLES=_STYLES,
    alarms=_alarms,
    calendar_of=charts.calendar_of,
    charts_for=charts.charts_for,
    charts_of=charts.charts_of,
    differences=differences,
    sparkline=charts.sparkline,
    words=words,
)


def page_html(site: Site, template: str, title: str, view: object) -> str:
    return _templates.get_template("page.html").render(site=site, template=template, title=title, view=view)


def report_html(report: Report) -> str:
    site = ReportSite(
        report.as_of,
        report.timezone,
        pipelines={view.row.name: f"pipeline-{i}" for i, view in enumerate(report.pipelines, 1)},
        incidents=frozenset(view.story.incident.id for view in report.incidents),
    )
    views: list[tuple[str, str, object]] = [
        *((site.pipelines[view.row.name], "pipeline", view) for view in report.pipelines),
        *((f"incident-{view.story.incident.id}", "incident", view) for view in report.incidents),
        ("incidents", "incidents", report.incident_list),
        ("watches", "watches", report.watches),
        ("today", "today", report.today),  # last, so that CSS can hide it behind any other
    ]
    licence = (STATIC / "uplot" / "LICENSE").read_text(encoding="utf-8")
    style, script = _joined(_STYLES), f"/* uPlot\n{licence}*/\n{_joined(_SCRIPTS)}"
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return _templates.get_template("report.html").render(
        site=site,
        template="today",
        title=f"Report of {site.day(report.as_of)}",
        views=views,
        style=style,
        script=script,
        policy=policy,
    )


def _joined(names: tuple[str, ...]) -> str:
    return "\n".join((STATIC / name).read_text(encoding="utf-8") for name in names)


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
