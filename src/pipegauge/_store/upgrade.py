"""Knowing a store as ours, and bringing it up to this release: backed up first, and all or nothing."""

import sqlite3
import threading
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from pipegauge._model.errors import StoreError
from pipegauge._store.schema import is_sqlite

VERSION_TABLE = "pipegauge_version"
MIGRATIONS = Path(__file__).with_name("migrations")
_BACKUP_PREFIX = "backup_"
_ALEMBIC = threading.Lock()  # it keeps the migration under way in a global


def revisions() -> list[str]:
    """Oldest first. They are read from the file names, because importing Alembic is slow."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def stored_revision(connection: Connection, name: str) -> str | None:
    """None for an empty database. Refuse one that is another program's, or a later release's."""
    inspector = inspect(connection)
    tables = inspector.get_table_names()
    if VERSION_TABLE not in tables:
        if others := tables or inspector.get_view_names():
            own = "a new file" if is_sqlite(connection) else "an empty database or schema"
            raise StoreError(
                f"{name} is not a Pipegauge store: it holds other tables, such as {others[0]!r}. "
                f"Nothing was changed. Set `store` to {own}."
            )
        return None
    revision = str(connection.scalar(text(f"SELECT max(version_num) FROM {VERSION_TABLE}")))
    if revision not in revisions():
        raise StoreError(
            f"{name} was written by a newer Pipegauge: its format is {revision}, and this release reads "
            f"up to {revisions()[-1]}. Nothing was changed. Upgrade Pipegauge."
        )
    return revision


def upgrade(connection: Connection, name: str) -> None:
    """Call this in a write, so that of two processes that arrive together the second finds it done."""
    from alembic import command
    from alembic.config import Config

    revision, newest = stored_revision(connection, name), revisions()[-1]
    if revision == newest:
        return
    if revision:
        (_copy_file if is_sqlite(connection) else _copy_tables)(connection, revision)
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(config, newest)


def _copy_file(connection: Connection, revision: str) -> None:
    path = str(connection.engine.url.database)
    backup = Path(f"{path}.{_BACKUP_PREFIX}{revision}")
    partial = Path(f"{backup}.partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(mode=Path(path).stat().st_mode)
        # SQLite cannot copy through a connection that is writing, so a second one reads.
        with closing(sqlite3.connect(path)) as original, closing(sqlite3.connect(partial)) as copy:
            copy.execute("PRAGMA journal_mode = OFF")
            original.backup(copy)
        partial.replace(backup)
    except (sqlite3.Error, OSError) as error:
        partial.unlink(missing_ok=True)
        raise StoreError(f"The store was not upgraded, as it cannot be copied to {backup}: {error}") from None


def _copy_tables(connection: Connection, revision: str) -> None:
    quoted = connection.dialect.identifier_preparer.quote
    for table in inspect(connection).get_table_names():
        if not table.startswith(_BACKUP_PREFIX):
            copy = quoted(f"{_BACKUP_PREFIX}{revision}_{table}")
            connection.exec_driver_sql(f"DROP TABLE IF EXISTS {copy}")
            connection.exec_driver_sql(f"CREATE TABLE {copy} AS TABLE {quoted(table)}")
