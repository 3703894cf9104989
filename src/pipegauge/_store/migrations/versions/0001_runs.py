"""Runs, verdicts, sources and leases, and the views that users query."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_pipelines()
    _create_runs()
    _create_verdicts()
    _create_bookkeeping()
    _create_views()


def _create_pipelines() -> None:
    op.create_table(
        "pipelines",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("source", sa.Text),
        sa.Column("facts", sa.Text),
        sa.Column("run_count", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("pruned_before", sa.BigInteger),
        sa.Column("changed_from", sa.BigInteger),
        sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("judged_at", sa.BigInteger),
        sa.Column("judged_with", sa.Text),
        sa.Column("wake_at", sa.BigInteger),
        sa.Column("last_run_at", sa.BigInteger),
        sa.Column("next_due_at", sa.BigInteger),
        sa.Column("state", sa.Text),
        sa.Column("rhythm", sa.Text),
        sa.Column("recent", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "upstream",
        sa.Column("pipeline_id", sa.BigInteger, primary_key=True),
        sa.Column("upstream_id", sa.BigInteger, primary_key=True),
    )


def _create_runs() -> None:
    op.create_table(
        "runs",
        sa.Column("pipeline_id", sa.BigInteger, primary_key=True),
        sa.Column("started_at", sa.BigInteger, primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("duration_seconds", sa.Double),
        sa.Column("rows", sa.BigInteger),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("mark", sa.Text),
        sa.Column("message", sa.Text),
        sqlite_with_rowid=False,
    )
    op.execute("CREATE UNIQUE INDEX runs_by_id ON runs (pipeline_id, run_id) WHERE run_id <> ''")


def _create_verdicts() -> None:
    numbers = ("observed", "expected", "lower", "upper", "score", "threshold")
    op.create_table(
        "verdicts",
        sa.Column("pipeline_id", sa.BigInteger, primary_key=True),
        sa.Column("at", sa.BigInteger, primary_key=True),
        sa.Column("check", sa.Text, primary_key=True),
        sa.Column("run_id", sa.Text, primary_key=True),
        sa.Column("method", sa.Text, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        *(sa.Column(name, sa.Double) for name in numbers),
        sa.Column("history", sa.BigInteger),
        sa.Column("reason", sa.Text),
        sa.Column("details", sa.Text),
    )
    op.create_index("verdicts_by_time", "verdicts", ["at"])
    op.execute("CREATE INDEX anomalies ON verdicts (pipeline_id, at) WHERE verdict = 'anomalous'")


def _create_bookkeeping() -> None:
    op.create_table(
        "sources",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("cursor", sa.Text),
        sa.Column("read_with", sa.Text),
        sa.Column("read_at", sa.BigInteger),
        sa.Column("error", sa.Text),
    )
    op.create_table(
        "milestones",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("token", sa.Text, nullable=False),
        sa.Column("holder", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )


def _create_views() -> None:
    if op.get_bind().dialect.name == "sqlite":
        instant = "datetime({} / 1000000, 'unixepoch')"
        date, time = "date(v.at / 1000000, 'unixepoch')", "time(v.at / 1000000, 'unixepoch')"
    else:
        instant = "(timestamptz 'epoch' + {} * interval '1 microsecond')"
        utc = "(to_timestamp(v.at / 1000000) AT TIME ZONE 'UTC')"
        date, time = f"CAST({utc} AS date)", f"CAST({utc} AS time)"
    op.execute(f"""
        CREATE VIEW run_history AS
        SELECT p.name AS pipeline, nullif(r.run_id, '') AS run_id,
               {instant.format("r.started_at")} AS started_at,
               r.duration_seconds, r."rows", r.status, r.mark, r.message
        FROM runs r JOIN pipelines p ON p.id = r.pipeline_id""")
    op.execute(f"""
        CREATE VIEW verdict_history AS
        SELECT p.name AS pipeline, nullif(v.run_id, '') AS run_id, {instant.format("v.at")} AS at,
               v."check", v.method, v.verdict, v.observed, v.expected, v.lower, v.upper,
               v.score, v.threshold, v.history, v.reason, v.details
        FROM verdicts v JOIN pipelines p ON p.id = v.pipeline_id""")
    op.execute(f"""
        CREATE VIEW failure_log AS
        SELECT {date} AS date, {time} AS time,
               CASE v."check" WHEN 'duration' THEN 'ETLDuration' WHEN 'rows' THEN 'ETLRows'
                              WHEN 'schedule' THEN 'ETLSchedule' ELSE 'ETLStatus' END AS collection,
               p.name AS pipeline, nullif(v.run_id, '') AS run_id, v.reason
        FROM verdicts v JOIN pipelines p ON p.id = v.pipeline_id
        WHERE v.verdict = 'anomalous'""")
