"""When a watch was failing, as opposed to stopped."""

from datetime import datetime

from sqlalchemy import Connection, select

from pipegauge._store.capture import watch_minutes


def error_minutes(connection: Connection, watch: str, since: datetime) -> list[datetime]:
    minutes = watch_minutes.c
    query = select(minutes.minute).where(minutes.watch == watch, minutes.errors > 0, minutes.minute >= since)
    return list(connection.scalars(query.order_by(minutes.minute)))
