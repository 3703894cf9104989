"""Who is told what, and what is left unsaid."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from pipegauge._model.incidents import Incident, Mute, Notice

Wants = Callable[[Incident], bool]

MAX_OPENINGS = 5  # at once, to one alert; the last of them gathers all the rest
_ENDED_BY_A_RUN = ("recovered", "new_level", "unmeasured", "reported")


def plan(
    incidents: Sequence[Incident], routes: Mapping[str, Wants], mutes: Sequence[Mute], now: datetime
) -> tuple[dict[str, list[Notice]], list[Incident]]:
    """Each alert's notices, in order, and the pending incidents as they stand once those are queued.

    `incidents` holds the pending ones, grouped, and their roots. `mutes` holds those in force and
    those that have ended since the last plan.
    """
    muted, unmuted = set(), set()
    for incident in incidents:
        until = max((mute.until for mute in mutes if mute.covers(incident.pipeline)), default=None)
        if until and until > (incident.ended_at or now):
            muted.add(incident.id)
        elif until and incident.is_open and incident.opened_at <= until:
            unmuted.add(incident.id)

    notices, told = {}, defaultdict(set)
    for name, wants in routes.items():
        due = _due(incidents, name, wants, muted, unmuted)
        notices[name] = _notices(incidents, due, name, muted, unmuted)
        for incident in due:
            told[incident.id].add(name)
    pending = [one for one in incidents if one.pending]
    return notices, [replace(one, told=one.told | told[one.id], pending=one.is_open) for one in pending]


def _due(
    incidents: Sequence[Incident], name: str, wants: Wants, muted: set[int], unmuted: set[int]
) -> list[Incident]:
    """The openings that this alert wants and has not had, less those that it can foresee."""
    by_id = {one.id: one for one in incidents}
    heard: dict[int, int] = {}  # the worst that it knows of each cause
    for one in incidents:
        if one.id not in unmuted and (name in one.told or (one.id in muted and wants(one))):
            cause = one.root_id or one.id
            heard[cause] = max(heard.get(cause, 0), one.rank)

    def foreseen(one: Incident) -> bool:
        root = by_id.get(one.root_id or 0)
        if (
            root is None
            or root.id in unmuted
            or not (name in root.told or (root.id in muted and wants(root)))
        ):
            return False
        outlasted_its_root = root.closed_at is not None and one.last_at > root.closed_at
        return one.rank <= heard[root.root_id or root.id] and not outlasted_its_root

    return [
        one
        for one in incidents
        if one.pending and one.id not in muted and wants(one)
        if one.is_open or one.resolution in _ENDED_BY_A_RUN
        if one.id in unmuted or not (name in one.told or foreseen(one))
    ]


def _notices(
    incidents: Sequence[Incident], due: list[Incident], name: str, muted: set[int], unmuted: set[int]
) -> list[Notice]:
    """Older endings first and open incidents last, so that the last word on a pipeline is true."""
    by_id = {one.id: one for one in incidents}
    untold = [one for one in incidents if one.pending and one.id not in muted and name not in one.told]
    due_ids = {one.id for one in due}
    foreseen = [one for one in untold if one.root_id and one.id not in due_ids]
    ended = [one for one in incidents if one.pending and one.id not in muted and name in one.told]
    notices = _closing(ended, foreseen)

    groups = defaultdict(list)
    for one in sorted(due, key=_leader_then_worst):
        groups[one.group_id].append(one)
    for still_open in (False, True):
        wave = [group for group in groups.values() if any(one.is_open for one in group) == still_open]
        wave.sort(key=lambda group: -max(one.rank for one in group))
        singly = wave if len(wave) <= MAX_OPENINGS else wave[: MAX_OPENINGS - 1]
        for group in singly:
            root = by_id.get(group[0].root_id or 0)
            leads = any(one.root_id == group[0].id for one in group)
            again = group[0].id in unmuted
            notices.append(
                Notice("unmuted" if again else "opened", tuple(group), group[0] if leads else root)
            )
        if rest := tuple(one for group in wave[len(singly) :] for one in group):
            notices.append(Notice("assorted", rest))
        notices += _closing((one for group in wave for one in group), [])
    return notices


def _leader_then_worst(one: Incident) -> tuple[bool, int, datetime, int]:
    return one.id != one.group_id, -one.rank, one.opened_at, one.id


def _closing(told: Iterable[Incident], foreseen: list[Incident]) -> list[Notice]:
    ended = [one for one in told if one.resolution not in (None, "reported")]
    ended.sort(key=_leader_then_worst)
    ids = {one.id for one in ended}
    waiting = tuple(one for one in foreseen if one.is_open and one.root_id in ids)
    return [Notice("closed", tuple(ended), waiting=waiting)] if ended else []
