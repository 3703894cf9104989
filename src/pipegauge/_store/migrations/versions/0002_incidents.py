"""Incidents and the outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "incidents",
        sa.Column("id", serial, primary_key=True),
        sa.Column("pipeline", sa.Text, nullable=False),
        sa.Column("opened_at", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.BigInteger, nullable=False),
        sa.Column("anomalies", sa.BigInteger, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("evidence", sa.Text, nullable=False),
        sa.Column("resolution", sa.Text),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("closed_at", sa.BigInteger),
        sa.Column("ending", sa.Text),
        sa.Column("root_id", sa.BigInteger),
        sa.Column("group_id", sa.BigInteger),
        sa.Column("told", sa.Text, nullable=False),
        sa.Column("pending", sa.Boolean, nullable=False),
        sa.Column("acknowledged_at", sa.BigInteger),
        sqlite_autoincrement=True,
    )
    for column in ("pipeline", "pending", "group_id", "closed_at"):
        op.create_index(f"incidents_by_{column}", "incidents", [column])
    op.create_table(
        "incident_marks",
        sa.Column("pipeline", sa.Text, primary_key=True),
        sa.Column("seen_until", sa.BigInteger),
        sa.Column("settled_until", sa.BigInteger),
    )
    op.create_table(
        "mutes",
        sa.Column("pattern", sa.Text, primary_key=True),
        sa.Column("literal", sa.Boolean, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "outbox",
        sa.Column("id", serial, primary_key=True),
        sa.Column("destination", sa.Text, nullable=False),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("queued_at", sa.BigInteger, nullable=False),
        sa.Column("attempts", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("error", sa.Text),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outbox_marks",
        sa.Column("destination", sa.Text, primary_key=True),
        sa.Column("mark", sa.Text, nullable=False),
    )
