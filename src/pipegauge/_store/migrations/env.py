"""Alembic runs this file. It migrates inside the transaction that `upgrade` hands it."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
