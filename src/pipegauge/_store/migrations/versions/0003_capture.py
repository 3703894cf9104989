"""Watches and their changes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "watches",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("cursor", sa.Text),
        sa.Column("policy", sa.Text),
        sa.Column("report", sa.Text),
        sa.Column("reported_at", sa.BigInteger),
        sa.Column("last_id", sa.BigInteger, nullable=False),
        sa.Column("delivered_id", sa.BigInteger, nullable=False),
        sa.Column("delivery_error", sa.Text),
    )
    op.create_table(
        "changes",
        sa.Column(
            "id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True, autoincrement=False
        ),
        sa.Column("watch", sa.Text, nullable=False),
        sa.Column("resource", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("seen_at", sa.BigInteger, nullable=False),
        sa.Column("data", sa.Text, nullable=False),
    )
    op.create_index("changes_by_watch", "changes", ["watch", "id"])
    op.create_table(
        "watch_minutes",
        sa.Column("watch", sa.Text, primary_key=True),
        sa.Column("minute", sa.BigInteger, primary_key=True),
        sa.Column("changed_at", sa.BigInteger),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("changes", "copied", "requests", "not_modified", "errors")
        ),
        sa.Column("possible", sa.Double, nullable=False),
    )
    op.create_table(
        "watch_health",
        sa.Column("watch", sa.Text, primary_key=True),
        sa.Column("since", sa.BigInteger, primary_key=True),
        sa.Column("until", sa.BigInteger, nullable=False),
    )
    for name in ("watch_contents", "watch_schedules"):
        op.create_table(
            name,
            sa.Column("watch", sa.Text, primary_key=True),
            sa.Column("key", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), primary_key=True),
            sa.Column("full_key", sa.Text),
            sa.Column("value", sa.Text, nullable=False),
        )
    op.create_table(
        "watch_wakes",
        sa.Column("watch", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("resource", sa.Text, nullable=False),
        sa.Column("change_id", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("watch", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("received_at", sa.BigInteger, nullable=False),
    )
