"""Alembic runs this file, on the connection that `Store` hands it."""

from alembic import context

from salv.backend.store.tables import Table

context.configure(
    connection=context.config.attributes["connection"], target_metadata=Table.metadata, render_as_batch=True
)
with context.begin_transaction():
    context.run_migrations()
