"""Incidents, mutes, and how far each pipeline's verdicts have been turned into incidents."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Index,
    Select,
    Table,
    Text,
    bindparam,
    case,
    select,
)

from pipegauge._model.incidents import SEVERITIES, Evidence, Incident, Mute, Resolution
from pipegauge._store.bulk import among
from pipegauge._store.schema import Instant, Serial, metadata, pipelines, upsert

incidents = Table(
    "incidents",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("pipeline", Text, nullable=False),  # by name, since sources have incidents too
    Column("opened_at", Instant, nullable=False),
    Column("last_at", Instant, nullable=False),
    Column("anomalies", BigInteger, nullable=False),
    Column("severity", Text, nullable=False),
    Column("evidence", Text, nullable=False),  # JSON
    Column("resolution", Text),
    Column("ended_at", Instant),
    Column("closed_at", Instant),
    Column("ending", Text),
    Column("root_id", BigInteger),
    Column("group_id", BigInteger),
    Column("told", Text, nullable=False),  # JSON
    Column("pending", Boolean, nullable=False),
    Column("acknowledged_at", Instant),
    *(Index(f"incidents_by_{name}", name) for name in ("pipeline", "pending", "group_id", "closed_at")),
    sqlite_autoincrement=True,
)

marks = Table(
    "incident_marks",
    metadata,
    Column("pipeline", Text, primary_key=True),
    Column("seen_until", Instant),
    Column("settled_until", Instant),
)

mutes = Table(
    "mutes",
    metadata,
    Column("pattern", Text, primary_key=True),
    Column("literal", Boolean, nullable=False),
    Column("until", Instant, nullable=False),
)

_EVIDENCE = TypeAdapter(tuple[Evidence, ...])
IS_OPEN = incidents.c.pending & incidents.c.resolution.is_(None)


@dataclass(frozen=True, slots=True)
class Marks:
    seen_until: dict[str, datetime]  # each pipeline's newest verdict so far
    settled_until: dict[str, datetime]  # the end of its last closed incident


def open_incidents(connection: Connection) -> dict[str, Incident]:
    return {one.pipeline: one for one in _load(connection, select(incidents).where(IS_OPEN))}


def pending_incidents(connection: Connection) -> list[Incident]:
    """Those that are open or whose end is still to be told, and their roots."""
    roots = select(incidents.c.root_id).where(incidents.c.pending)
    ids = (
        select(incidents.c.id).where(incidents.c.pending).union(roots.where(incidents.c.root_id.is_not(None)))
    )
    return _load(connection, select(incidents).where(incidents.c.id.in_(ids)).order_by(incidents.c.id))


def find_incident(connection: Connection, number: int) -> Incident | None:
    found = _load(connection, select(incidents).where(incidents.c.id == number)) if 0 < number < 2**63 else []
    return next(iter(found), None)


def find_incidents(
    connection: Connection,
    *,
    open_only: bool = False,
    pipeline: str | None = None,
    group_id: int | None = None,
    limit: int | None = None,
) -> list[Incident]:
    """Open ones first, by severity; then the newest first."""
    filters: list[ColumnElement[bool]] = [IS_OPEN] if open_only else []
    filters += [incidents.c.pipeline == pipeline] if pipeline is not None else []
    filters += [incidents.c.group_id == group_id] if group_id is not None else []
    rank = case({name: rank for rank, name in enumerate(SEVERITIES)}, value=incidents.c.severity)
    order = case((IS_OPEN, rank), else_=-1).desc(), incidents.c.opened_at.desc(), incidents.c.id.desc()
    return _load(connection, select(incidents).where(*filters).order_by(*order).limit(limit))


def save_incidents(connection: Connection, changed: Sequence[Incident]) -> None:
    """Update those with an id and add the others."""
    if known := [_row(one) | {"number": one.id} for one in changed if one.id]:
        connection.execute(incidents.update().where(incidents.c.id == bindparam("number")), known)
    if new := [_row(one) for one in changed if not one.id]:
        connection.execute(incidents.insert(), new)


def load_marks(connection: Connection, names: Iterable[str]) -> Marks:
    rows = connection.execute(select(marks).where(among(connection, marks.c.pipeline, names))).all()
    return Marks({name: at for name, at, _ in rows if at}, {name: at for name, _, at in rows if at})


def resting_pipelines(connection: Connection) -> dict[str, Resolution]:
    """Those that are paused or retired, and have a pending incident."""
    troubled = pipelines.c.name.in_(select(incidents.c.pipeline).where(incidents.c.pending))
    query = select(pipelines.c.name, pipelines.c.state).where(
        troubled, pipelines.c.state.in_(["paused", "retired"])
    )
    return {row.name: row.state for row in connection.execute(query)}


def save_seen(connection: Connection, newest: Mapping[str, datetime]) -> None:
    upsert(connection, marks, [{"pipeline": name, "seen_until": at} for name, at in newest.items()])


def settle(connection: Connection, changed: Iterable[Incident]) -> None:
    """Note the ends of incidents that have just closed."""
    ends = sorted((one.settled_until, one.pipeline) for one in changed if not one.is_open)
    latest = {name: {"pipeline": name, "settled_until": end} for end, name in ends}
    upsert(connection, marks, list(latest.values()))


def rename_pipeline(connection: Connection, old: str, new: str) -> None:
    connection.execute(incidents.update().where(incidents.c.pipeline == old).values(pipeline=new))
    for table, key in ((marks, marks.c.pipeline), (mutes, mutes.c.pattern)):
        if connection.scalar(select(key).where(key == old)):
            connection.execute(table.delete().where(key == new))
            connection.execute(table.update().where(key == old).values({key.name: new}))


def drop_closed(connection: Connection, before: datetime) -> None:
    connection.execute(incidents.delete().where(incidents.c.closed_at < before, ~incidents.c.pending))


def load_mutes(connection: Connection) -> list[Mute]:
    return [Mute(*row) for row in connection.execute(select(mutes).order_by(mutes.c.pattern))]


def save_mute(connection: Connection, mute: Mute) -> None:
    upsert(connection, mutes, asdict(mute))


def drop_mutes(connection: Connection, ended_by: datetime) -> None:
    connection.execute(mutes.delete().where(mutes.c.until <= ended_by))


def _load(connection: Connection, query: Select[Any]) -> list[Incident]:
    return [
        Incident(
            **{
                **row,
                "evidence": _EVIDENCE.validate_json(row["evidence"]),
                "told": frozenset(json.loads(row["told"])),
            }
        )
        for row in connection.execute(query).mappings()
    ]


def _row(incident: Incident) -> dict[str, Any]:
    plain = {name: getattr(incident, name) for name in incidents.c.keys() if name != "id"}  # noqa: SIM118
    return plain | {
        "evidence": _EVIDENCE.dump_json(incident.evidence).decode(),
        "told": json.dumps(sorted(incident.told)),
    }
