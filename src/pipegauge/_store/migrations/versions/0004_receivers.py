"""What the receivers keep between requests."""

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    pass
