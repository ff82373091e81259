"""Alembic's entry point. `recengine migrate` supplies a connection that is inside a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
