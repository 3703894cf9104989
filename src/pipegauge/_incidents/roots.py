"""Which incidents have one cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import timedelta

from pipegauge._model.incidents import Incident

Upstream = Callable[[str], Iterable[str]]

# An upstream incident explains only trouble this near to its own anomalies. One that has lain
# open for weeks must not swallow the news of a pipeline that ran well all that time.
REACH = timedelta(hours=36)
MAX_HOPS = 10  # through healthy pipelines


def grouped(live: list[Incident], upstream_of: Upstream, together: timedelta) -> list[Incident]:
    """`live`, with a group, and where there is one a root, for each incident that had no group."""
    by_id = {incident.id: incident for incident in live}
    by_pipeline = defaultdict(list)
    for incident in live:
        by_pipeline[incident.pipeline].append(incident)
    new = sorted((one for one in live if one.group_id is None), key=lambda one: (one.opened_at, one.id))

    causes = {one.id: one.root_id for one in live if one.root_id in by_id and one.root_id}
    for incident in reversed(new):  # so that in a cycle, the first to break is left as the root
        for cause in _nearest_causes(incident, by_pipeline, upstream_of):
            if _root(cause.id, causes) != incident.id:
                causes[incident.id] = cause.id
                break
    roots = {incident.id: _root(incident.id, causes) for incident in new}

    followers = Counter(roots.values())
    groups = {one.id: one.group_id for one in live}
    for cluster in _clusters([one for one in new if one.id not in causes], together):
        leader = max(cluster, key=lambda one: followers[one.id])
        groups |= dict.fromkeys((one.id for one in cluster), leader.id)
    for own, root in roots.items():
        by_id[own] = replace(by_id[own], root_id=root if root != own else None, group_id=groups[root])
    return list(by_id.values())


def _nearest_causes(
    incident: Incident, by_pipeline: Mapping[str, list[Incident]], upstream_of: Upstream
) -> list[Incident]:
    visited, frontier = {incident.pipeline}, {incident.pipeline}
    for _ in range(MAX_HOPS):
        frontier = {above for name in frontier for above in upstream_of(name)} - visited
        visited |= frontier
        found = [one for name in frontier for one in by_pipeline.get(name, ()) if _explains(one, incident)]
        if found or not frontier:
            return sorted(found, key=lambda one: (-one.rank, one.opened_at, one.id))
    return []


def _explains(cause: Incident, effect: Incident) -> bool:
    near = cause.opened_at - REACH <= effect.opened_at <= cause.last_at + REACH
    lasted = cause.is_open or cause.settled_until > effect.opened_at
    return near and lasted and cause.evidence[0].method != "drift"


def _root(own: int, causes: dict[int, int]) -> int:
    path = []
    while own in causes:
        path.append(own)
        own = causes[own]
    causes.update(dict.fromkeys(path, own))  # a long chain is walked once
    return own


def _clusters(oldest_first: list[Incident], together: timedelta) -> Iterable[list[Incident]]:
    """Sources fail apart from pipelines: a source that cannot be read makes nothing look broken."""
    for of_sources in (True, False):
        cluster: list[Incident] = []
        for incident in (one for one in oldest_first if (one.check == "source") == of_sources):
            if cluster and incident.opened_at - cluster[-1].opened_at > together:
                yield cluster
                cluster = []
            cluster.append(incident)
        if cluster:
            yield cluster
