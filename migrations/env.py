"""alembic's entry point. It is given a connection, never a URL, which might hold a password."""

from alembic import context

from promptstem.registry.storage.database import SCHEMA_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=SCHEMA_TABLE)
context.run_migrations()
