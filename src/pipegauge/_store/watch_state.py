"""What watches remember between checks: contents, schedules, wake-up calls and webhook ids."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from hashlib import sha256
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Table, Text, delete, insert, select

from pipegauge._store.bulk import among
from pipegauge._store.capture import plain
from pipegauge._store.schema import Instant, metadata, upsert

_LONGEST_KEY = 400  # characters. PostgreSQL indexes 2,700 bytes at most
_PAGE = 5000
_Key = Text().with_variant(Text(collation="C"), "postgresql")  # so that a prefix is a range


def _by_key(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("watch", Text, primary_key=True),
        Column("key", _Key, primary_key=True),
        Column("full_key", Text),  # JSON, where `key` had to be changed
        Column("value", Text, nullable=False),
    )


contents = _by_key("watch_contents")
schedules = _by_key("watch_schedules")  # apart, so that a check that finds nothing rewrites no content
wakes = Table(
    "watch_wakes",
    metadata,
    Column("watch", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("resource", Text, nullable=False),
    Column("change_id", BigInteger, nullable=False),
)
deliveries = Table(
    "webhook_deliveries",
    metadata,
    Column("watch", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("received_at", Instant, nullable=False),
)


def _indexed(key: str) -> str:
    if len(key) <= _LONGEST_KEY and plain(key) == key:
        return key
    return plain(key[:_LONGEST_KEY]) + sha256(json.dumps(key).encode()).hexdigest()


def save_states(connection: Connection, table: Table, watch: str, states: Mapping[str, Any]) -> None:
    """None deletes a key."""
    rows, gone = [], []
    for key, state in states.items():
        indexed = _indexed(key)
        if state is None:
            gone.append(indexed)
        else:
            full_key = None if indexed == key else json.dumps(key)
            rows.append({"watch": watch, "key": indexed, "full_key": full_key, "value": json.dumps(state)})
    upsert(connection, table, rows, update=["value"])
    if gone:
        connection.execute(delete(table).where(table.c.watch == watch, among(connection, table.c.key, gone)))


def load_states(connection: Connection, table: Table, watch: str, keys: Iterable[str]) -> dict[str, Any]:
    wanted = {_indexed(key): key for key in keys}
    query = select(table.c.key, table.c.value).where(table.c.watch == watch)
    rows = connection.execute(query.where(among(connection, table.c.key, wanted)))
    return {wanted[key]: json.loads(value) for key, value in rows}


def state_keys(connection: Connection, table: Table, watch: str, prefix: str = "") -> Iterator[str]:
    start = plain(prefix[:_LONGEST_KEY])
    query = select(table.c.key, table.c.full_key).where(table.c.watch == watch, table.c.key >= start)
    query = query.order_by(table.c.key).limit(_PAGE)
    rows = connection.execute(query).all()
    while rows:
        for key, full_key in rows:
            if not key.startswith(start):
                return
            if (whole := json.loads(full_key) if full_key else key).startswith(prefix):
                yield whole
        rows = connection.execute(query.where(table.c.key > rows[-1].key)).all()


def add_wakes(connection: Connection, watch: str, resources: Iterable[str], change_id: int) -> None:
    rows = [
        {"watch": watch, "key": _indexed(resource), "resource": plain(resource), "change_id": change_id}
        for resource in set(resources)
    ]
    upsert(connection, wakes, rows)


def load_wakes(connection: Connection, watch: str, after: int) -> list[tuple[int, str]]:
    """The resources that changes after an id have linked to."""
    query = select(wakes.c.change_id, wakes.c.resource).where(
        wakes.c.watch == watch, wakes.c.change_id > after
    )
    return [(change_id, resource) for change_id, resource in connection.execute(query)]


def drop_wakes(connection: Connection, watch: str, up_to: int) -> None:
    connection.execute(delete(wakes).where(wakes.c.watch == watch, wakes.c.change_id <= up_to))


def is_new_delivery(connection: Connection, watch: str, delivery: str, now: datetime) -> bool:
    """Note a delivery's id. False if it has come before."""
    key = {"watch": watch, "key": _indexed(delivery)}
    if connection.scalar(select(deliveries.c.key).filter_by(**key)) is not None:
        return False
    connection.execute(insert(deliveries).values(**key, received_at=now))
    return True


def prune_deliveries(connection: Connection, watch: str, before: datetime) -> None:
    connection.execute(
        delete(deliveries).where(deliveries.c.watch == watch, deliveries.c.received_at < before)
    )
