"""The event log, its blobs and its projections."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Text

revision = "0001"
down_revision = None

_APPEND_ONLY = {
    "sqlite": [
        """CREATE TRIGGER promptstem_events_no_update BEFORE UPDATE ON promptstem_events
        BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
        """CREATE TRIGGER promptstem_events_no_delete BEFORE DELETE ON promptstem_events
        BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
        # INSERT OR REPLACE removes a row without firing the trigger above.
        """CREATE TRIGGER promptstem_events_no_replace BEFORE INSERT ON promptstem_events
        WHEN EXISTS (SELECT 1 FROM promptstem_events WHERE position = NEW.position)
          OR EXISTS (SELECT 1 FROM promptstem_events WHERE previous_hash = NEW.previous_hash)
        BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
    ],
    "postgresql": [
        """CREATE OR REPLACE FUNCTION promptstem_refuse() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN RAISE EXCEPTION 'the event log is append-only'; END $$""",
        """CREATE TRIGGER promptstem_events_append_only
        BEFORE UPDATE OR DELETE OR TRUNCATE ON promptstem_events
        FOR EACH STATEMENT EXECUTE FUNCTION promptstem_refuse()""",
    ],
}


def upgrade() -> None:
    _create_log()
    _create_projections()
    _create_outcomes()
    for statement in _APPEND_ONLY[op.get_bind().dialect.name]:
        op.execute(statement)


def _create_log() -> None:
    op.create_table(
        "promptstem_events",
        _position(),
        _required("stream", Text),
        _required("type", Text),
        _required("schema_version", Integer),
        _required("actor", Text),
        _required("recorded_at", BigInteger),
        _required("payload", Text),
        _required("previous_hash", Text),
        _required("hash", Text),
    )
    _index("events", "stream", "stream", "position")
    _index("events", "previous", "previous_hash", unique=True)

    op.create_table(
        "promptstem_blobs",
        Column("id", Text, primary_key=True),
        Column("digest", Text),
        _required("salt", Text),
        _required("content", Text),
    )
    _index("blobs", "digest", "digest", unique=True)


def _create_projections() -> None:
    _projection(
        "versions",
        _required("version", Integer),
        _required("content", Text),
        Column("parent", Integer),
        Column("second_parent", Integer),
        _required("parents_inferred", Boolean),
        _required("origin", Text),
        _required("candidate", Boolean),
        Column("run", Integer),
        Column("source", Text),
        _required("author", Text),
        Column("message", Text),
        _required("created_at", BigInteger),
    )
    _index("versions", "number", "prompt", "version", unique=True)
    _index("versions", "content", "content", "prompt")
    _index("versions", "written", "prompt", "candidate", "version")

    _projection(
        "moves",
        _required("env", Text),
        _required("action", Text),
        Column("version", Integer),
        Column("stable", Integer),
        Column("canary", Double),
        _required("actor", Text),
        _required("at", BigInteger),
    )
    _index("moves", "time", "prompt", "env", "at", "position")
    _index("moves", "version", "prompt", "version", "env", "action", "position")

    _projection(
        "evaluations",
        _required("version", Integer),
        _required("example", Text),
        _required("inputs", Text),
        _required("split", Text),
        _required("setup", Text),
        Column("score", Double),
        Column("model", Text),
        Column("cost", Double),
        Column("run", Integer),
    )
    _index("evaluations", "version", "prompt", "version")
    _index("evaluations", "run", "run", "split", "inputs")

    _projection(
        "timeline",
        _required("type", Text),
        Column("version", Integer),
        Column("env", Text),
        Column("run", Integer),
        _required("minor", Boolean),
        _required("actor", Text),
        _required("at", BigInteger),
    )
    _index("timeline", "page", "prompt", "minor", "position")
    _index("timeline", "type", "prompt", "type", "position")
    _index("timeline", "version", "prompt", "type", "version", "position")
    _index("timeline", "run", "run", "type", "position")


def _create_outcomes() -> None:
    _items(
        "outcomes",
        _required("prompt", Text),
        _required("version", Integer),
        Column("env", Text),
        Column("score", Double),
        Column("details", Text),
        Column("move", BigInteger),
        Column("key", Text),
        _required("at", BigInteger),
    )
    _index("outcomes", "prompt", "prompt", "position", "item")
    _index("outcomes", "key", "key")

    _items(
        "tallies",
        _required("move", BigInteger),
        _required("version", Integer),
        _required("count", BigInteger),
        _required("total", Double),
        _required("squares", Double),
    )
    _index("tallies", "last", "move", "version", "position")


def _items(table: str, *columns: Column[Any]) -> None:
    item = Column("item", Integer, primary_key=True, autoincrement=False)
    op.create_table(f"promptstem_{table}", _position(), item, *columns)


def _projection(table: str, *columns: Column[Any]) -> None:
    op.create_table(f"promptstem_{table}", _position(), _required("prompt", Text), *columns)


def _position() -> Column[int]:
    kind = BigInteger().with_variant(Integer, "sqlite")
    return Column("position", kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _index(table: str, name: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"promptstem_{table}_{name}", f"promptstem_{table}", columns, unique=unique)
