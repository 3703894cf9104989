"""Compose a message once, as plain text in blocks. A channel keeps as many whole blocks as it can take."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pipegauge._model import words
from pipegauge._model.incidents import ENDINGS, WATCH_PREFIX, Evidence, Incident, Notice, when

MAX_BLOCKS = 25
MAX_NAME = 120
MAX_REASON = 500
_UNPRINTABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# Where chat services see a mention, a tag or a disguised link: @here, <!channel>, <b>, [text](url).
_MARKUP = re.compile(r"((?<![^\W_])@(?=\S)|@(?=everyone|here)|<(?=\S)|\](?=\())")
_ZERO_WIDTH_SPACE = "\u200b"
_BY_METHOD = {"drift": "is drifting", "stuck": "is stuck", "deadline": "missed its deadline"}
_BY_CHECK = {"source": "cannot be read", "status": "did not succeed", "schedule": "did not run"}
# A fixed limit can be broken by a value that is quite usual.
_IS_LOW = {"floor": True, "ceiling": False, "deadline": False}


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    tone: Literal["info", "success", "warning", "failure"]
    lead: str = ""
    blocks: tuple[str, ...] = ()  # the most important first
    left_out: int = 0  # further blocks

    def body(self, limit: int) -> str:
        """At most `limit` characters. Only the first block is ever cut; others are dropped and counted."""
        for kept in range(len(self.blocks), min(1, len(self.blocks)) - 1, -1):
            dropped = len(self.blocks) - kept + self.left_out
            more = f"\n\n… and {dropped:,} more. See: pipegauge incidents" if dropped else ""
            text = "\n\n".join(filter(None, [self.lead, *self.blocks[:kept]]))
            if len(text + more) <= limit:
                return text + more
        return cut(text, limit - len(more)) + more if limit > 2 * len(more) else cut(text, limit)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def inert(text: str, limit: int = MAX_NAME) -> str:
    """Somebody else's text, on one line, which looks the same but pings nobody and hides no link."""
    return _MARKUP.sub(rf"\1{_ZERO_WIDTH_SPACE}", cut(_UNPRINTABLE.sub(" ", text).strip(), limit))


@dataclass(frozen=True, slots=True)
class Composer:
    timezone: str
    dashboard_url: str | None = None

    def compose(self, notice: Notice) -> Message:
        return self._closing(notice) if notice.kind == "closed" else self._opening(notice)

    def _when(self, at: datetime) -> str:
        return when(at, self.timezone)

    def _opening(self, notice: Notice) -> Message:
        first, *others = notice.incidents
        severity = max(notice.incidents, key=lambda one: one.rank).severity
        title = headline(first) + (f", and {words.plural(len(others), 'more incident')}" if others else "")
        lead = ["The mute has ended, and this is still open."] if notice.kind == "unmuted" else []
        if notice.kind == "assorted":
            title = f"{words.plural(len(notice.incidents), 'more incident')}, with no known common cause"
        elif notice.root is first:
            lead.append(f"Likely root: {_name(first)}, which is upstream.")
        elif notice.root:
            lead.append(f"Likely root: {headline(notice.root)} upstream (incident {notice.root.id}).")
        elif any(other.pipeline != first.pipeline for other in others):
            earliest = _name(min(notice.incidents, key=lambda one: one.opened_at))
            lead.append(f"These broke together. Likely root: a system they share, or {earliest}, the first.")
        blocks = tuple(self._opened(one) for one in notice.incidents[:MAX_BLOCKS])
        return Message(
            f"[{severity}] {title}",
            "failure" if severity == "critical" else severity,
            " ".join(lead),
            blocks,
            len(notice.incidents) - len(blocks),
        )

    def _closing(self, notice: Notice) -> Message:
        first, *others = notice.incidents
        recovered = all(one.resolution == "recovered" for one in notice.incidents)
        title = f"[{'recovered' if recovered else 'closed'}] {_name(first)}"
        title += f", and {words.plural(len(others), 'more incident')}" if others else ""
        lead = ""
        if notice.waiting:
            lead = f"Still open downstream, and reported if they stay so: {listed(notice.waiting)}."
        blocks = tuple(self._closed(one) for one in notice.incidents[:MAX_BLOCKS])
        return Message(title, "success" if recovered else "info", lead, blocks, len(others) + 1 - len(blocks))

    def _opened(self, incident: Incident) -> str:
        lines = [f"{headline(incident)} (incident {incident.id})"]
        for evidence in incident.evidence:
            lines += [f"{self._run(evidence)}: {inert(evidence.reason, MAX_REASON)}", _values(evidence)]
        if incident.anomalies > 1:
            lines.append(f"{incident.anomalies:,} anomalies since {self._when(incident.opened_at)}")
        if incident.ended_at and incident.resolution != "reported":
            lines.append(f"It was over by {self._when(incident.ended_at)}")
        return "\n".join(filter(None, [*lines, self._link(incident)]))

    def _closed(self, incident: Incident) -> str:
        assert incident.resolution
        lines = [f"{_name(incident)} {ENDINGS[incident.resolution]} (incident {incident.id})"]
        if incident.ended_at:
            news = "It can be read again" if incident.check == "source" else "The run succeeded"
            lines.append(f"{self._when(incident.ended_at)}: {inert(incident.ending or news, MAX_REASON)}")
        since, count = self._when(incident.opened_at), incident.anomalies
        had = f"1 anomaly on {since}" if count == 1 else f"{count:,} anomalies from {since}, such as"
        lines.append(f"It had {had}: {inert(incident.reason, MAX_REASON)}")
        return "\n".join(filter(None, [*lines, self._link(incident)]))

    def _run(self, evidence: Evidence) -> str:
        if evidence.check == "source":
            return f"Tried {self._when(evidence.at)}"
        if evidence.check == "schedule" and evidence.method != "stuck":
            return f"Due {self._when(evidence.at)}"
        return f"Run {inert(evidence.run_id) + ' ' if evidence.run_id else ''}of {self._when(evidence.at)}"

    def _link(self, incident: Incident) -> str:
        return f"{self.dashboard_url.rstrip('/')}/incidents/{incident.id}" if self.dashboard_url else ""


def headline(incident: Incident) -> str:
    evidence = incident.evidence[0]
    if evidence.method in _BY_METHOD:
        return f"{_name(incident)} {_BY_METHOD[evidence.method]}"
    if evidence.check in _BY_CHECK:
        return f"{_name(incident)} {_BY_CHECK[evidence.check]}"
    if incident.pipeline.startswith(WATCH_PREFIX):
        return f"{_name(incident)} saw {'no' if evidence.observed == 0 else 'an unusual number of'} changes"
    usual = next((v for v in (evidence.expected, evidence.lower, evidence.upper) if v is not None), None)
    low = None if usual is None or evidence.observed is None else evidence.observed < usual
    low = _IS_LOW.get(evidence.method, low)
    if evidence.check == "duration":
        what = {True: "ended too soon", False: "ran too long", None: "took an unusual time"}[low]
    else:
        amount = {True: "too few", False: "too many", None: "an unusual number of"}[low]
        what = f"loaded {'no' if evidence.observed == 0 else amount} rows"
    return f"{_name(incident)} {what}"


def listed(incidents: Sequence[Incident], most: int = 8) -> str:
    more = f" and {len(incidents) - most:,} more" if len(incidents) > most else ""
    return ", ".join(_name(one) for one in incidents[:most]) + more


def _name(incident: Incident) -> str:
    return inert(incident.pipeline)


def _values(evidence: Evidence) -> str:
    in_seconds = evidence.check == "duration" or evidence.method == "stuck"
    if evidence.observed is None or not (in_seconds or evidence.check == "rows"):
        return ""
    if "(expected " in evidence.reason[:MAX_REASON]:  # it has the value and the range already
        return ""
    say = words.duration if in_seconds else words.count
    lower, upper, expected = (
        None if value is None else say(max(value, 0))
        for value in (evidence.lower, evidence.upper, evidence.expected)
    )
    band = expected and f"about {expected}"
    if lower and upper:
        band = f"{lower} to {upper}"
    elif lower or upper:
        band = f"at least {lower}" if lower else f"at most {upper}"
    value = f"{'Duration' if in_seconds else 'Rows'}: {say(evidence.observed)}"
    return f"{value}, {'usually' if evidence.method in _IS_LOW else 'expected'} {band}" if band else value
