"""Whether this user could write to the store, found out without writing."""

from sqlalchemy import Connection, text

from pipegauge._store.schema import is_sqlite

_MAY_CREATE = text("SELECT current_schema(), has_schema_privilege(current_schema(), 'CREATE')")
_REFUSALS = text(
    """
    SELECT count(*)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
         unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
    WHERE n.nspname = current_schema() AND CASE c.relkind
        WHEN 'r' THEN NOT has_table_privilege(c.oid, privilege)
        WHEN 'S' THEN NOT has_sequence_privilege(c.oid, 'USAGE')
    END
    """
)
_IS_EMPTY = text("SELECT count(*) = 0 FROM pg_tables WHERE schemaname = current_schema()")


def missing_rights(connection: Connection) -> str | None:
    """The GRANT that PostgreSQL needs, if any."""
    if is_sqlite(connection):
        return None
    schema, may_create = connection.execute(_MAY_CREATE).one()
    user = connection.engine.url.username or "the user"
    if not may_create and connection.scalar(_IS_EMPTY):
        return f"GRANT USAGE, CREATE ON SCHEMA {schema or 'public'} TO {user}"
    if connection.scalar(_REFUSALS):
        rights = ("SELECT, INSERT, UPDATE, DELETE ON ALL TABLES", "USAGE ON ALL SEQUENCES")
        return "; ".join(f"GRANT {right} IN SCHEMA {schema} TO {user}" for right in rights)
    return None
