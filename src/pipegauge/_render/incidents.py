"""Incidents in a terminal, and as JSON."""

import json
from collections.abc import Sequence
from datetime import datetime

from pipegauge._model import words
from pipegauge._model.incidents import Incident, IncidentStory, Mute, when
from pipegauge._render.terminal import Terminal

_COLOURS = {"critical": "red", "warning": "yellow", "info": "blue"}
_FIELDS = (
    *("id", "pipeline", "state", "severity", "check", "reason", "anomalies", "root_id"),
    *("opened_at", "last_at", "ended_at", "closed_at", "acknowledged_at", "muted_until"),
)


def as_json(incidents: Sequence[Incident]) -> str:
    records = [{name: getattr(one, name) for name in _FIELDS} for one in incidents]
    return json.dumps(records, default=datetime.isoformat, indent=2)


def show_incidents(
    incidents: Sequence[Incident], mutes: Sequence[Mute], timezone: str, *, open_only: bool
) -> None:
    terminal = Terminal()
    terminal.say((words.plural(len(incidents), "open incident" if open_only else "incident"), "bold"))
    for incident in incidents:
        terminal.blank()
        _entry(terminal, incident, timezone)
    if mutes:
        terminal.heading("Muted", len(mutes))
    for mute in mutes:
        terminal.say(f"{mute.pattern} until {when(mute.until, timezone)}", indent=2)


def show_story(story: IncidentStory, timezone: str) -> None:
    terminal = Terminal()
    _entry(terminal, story.incident, timezone)
    terminal.heading("Timeline")
    for moment in story.timeline:
        terminal.say((when(moment.at, timezone), "dim"), "  ", moment.text, indent=2)
    if story.affected:
        terminal.heading("Broke with it", len(story.affected))
    for other in story.affected:
        _entry(terminal, other, timezone)


def _entry(terminal: Terminal, incident: Incident, timezone: str) -> None:
    colour = _COLOURS[incident.severity] if incident.is_open else "dim"
    facts = [f"since {when(incident.opened_at, timezone)}"]
    facts += [f"{incident.anomalies:,} anomalies"] if incident.anomalies > 1 else []
    facts += [f"downstream of incident {incident.root_id}"] if incident.root_id else []
    state = incident.state.replace("_", " ")
    terminal.say(
        (f"{incident.id:<4} {incident.pipeline}", "bold"), "  ", (f"{incident.severity}, {state}", colour)
    )
    terminal.say(incident.reason, indent=5)
    terminal.say((terminal.dot.join(facts), "dim"), indent=5)
