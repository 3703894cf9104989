"""What the receivers keep between requests."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "lineage_runs",
        Column("run_id", Text, primary_key=True),
        Column("state", Text, nullable=False),
        Column("seen_at", BigInteger, nullable=False),
    )
    op.create_index("lineage_runs_by_time", "lineage_runs", ["seen_at"])
    op.create_table(
        "lineage_uses",
        Column("dataset", Text, primary_key=True),
        Column("writes", Boolean, primary_key=True),
        Column("pipeline_id", BigInteger, primary_key=True),
        Column("seen_at", BigInteger, nullable=False),
    )
    op.create_index("lineage_uses_by_time", "lineage_uses", ["seen_at"])
    op.create_index("lineage_uses_by_pipeline", "lineage_uses", ["pipeline_id"])
