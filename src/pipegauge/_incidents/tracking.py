"""Keep known incidents in step with verdicts, which may be repeated, replaced or withdrawn.

Incidents are derived from the verdicts as they stand, never from what changed. So it makes no
difference how the verdicts were split between checks.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from pipegauge._incidents.episodes import Episode, episodes_of, runs_of
from pipegauge._model.incidents import Evidence, Incident, Resolution

# Trouble that ended this long before the newest run already seen is imported history, not news.
STALE_AFTER = timedelta(days=1)


def advance(
    verdicts: pl.DataFrame,
    known: Mapping[str, Incident],
    seen_until: Mapping[str, datetime],
    now: datetime,
    backfills: pl.DataFrame | None = None,
) -> list[Incident]:
    """Each of the `known` open incidents as it now stands, and the new ones, each pipeline's in order.

    `verdicts` holds all of a pipeline's verdicts from its open incident or its first new anomaly on.
    `seen_until` has the newest verdict of earlier checks; a pipeline without one is at first contact.
    `backfills` holds at least the runs with that mark that follow a missed slot.
    """
    runs = runs_of(verdicts, backfills)
    episodes = episodes_of(verdicts, runs)
    heirs = {name: _heir(incident, episodes.get(name, [])) for name, incident in known.items()}
    orphans = [name for name, heir in heirs.items() if heir is None]
    later = runs.filter(pl.col("pipeline").is_in(orphans)).rows_by_key("pipeline", named=True)
    incidents = [_without_anomalies(known[name], later.get(name, [])) for name in orphans]
    for name, own in episodes.items():
        for episode in own:
            found = episode.incident
            if episode is heirs.get(name):
                kept = ("id", "root_id", "group_id", "told", "acknowledged_at")
                incidents.append(replace(found, **{key: getattr(known[name], key) for key in kept}))
            else:
                incidents.append(
                    replace(found, pending=_is_news(found, known.get(name), seen_until.get(name)))
                )
    return [one if one.is_open else replace(one, closed_at=now) for one in incidents]


def closed(incident: Incident, resolution: Resolution, now: datetime) -> Incident:
    return replace(incident, resolution=resolution, closed_at=now)


def of_source(name: str, known: Incident | None, error: str | None, now: datetime) -> Incident | None:
    """A source's incident after one more attempt to read it."""
    if error is None:
        return known and replace(closed(known, "recovered", now), ended_at=now)
    evidence = (Evidence(now, "source", "source", error),)
    if known is None:
        return Incident(name, now, now, 1, "critical", evidence)
    return replace(known, last_at=now, evidence=evidence)


def _heir(known: Incident, episodes: list[Episode]) -> Episode | None:
    """The episode that an open incident has become: the last that no healthy run parts from it."""
    for episode in reversed(episodes):
        unbroken = episode.clean_before is None or episode.clean_before < known.last_at
        end = episode.incident.ended_at
        if unbroken and (end is None or end > known.opened_at):
            return episode
    return None


def _without_anomalies(known: Incident, runs: list[dict[str, datetime]]) -> Incident:
    """All that it held was withdrawn: a late run came, a stuck one ended, or a value was corrected."""
    ended_at = next((run["at"] for run in runs if run["healthy"] and run["at"] >= known.last_at), None)
    if not ended_at and any(run["unfinished"] and run["at"] >= known.opened_at for run in runs):
        return known  # the late run, or the retry, may yet fail
    ran = ended_at and known.check in ("schedule", "status")
    return replace(known, resolution="recovered" if ran else "withdrawn", ended_at=ended_at)


def _is_news(found: Incident, known: Incident | None, seen_until: datetime | None) -> bool:
    if found.ended_at is None:
        return True
    split_off = known and found.opened_at <= known.last_at and found.ended_at > known.opened_at
    return not split_off and seen_until is not None and found.ended_at >= seen_until - STALE_AFTER
