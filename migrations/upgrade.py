"""Runs the migrations on a connection that already holds the database's lock."""

import threading

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

# alembic keeps its context in a global.
_one_at_a_time = threading.Lock()


def upgrade(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "promptstem.migrations:.")
    with _one_at_a_time:
        command.upgrade(config, "head")
