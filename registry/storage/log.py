"""Finding events through an index: by position, by stream or in a prompt's timeline."""

from collections.abc import Iterable
from typing import Any

from promptstem.registry.events.base import E, Event, Recorded, decode
from promptstem.registry.storage.database import Reader, Row
from promptstem.registry.times import from_micros

_COLUMNS = "e.position, e.actor, e.recorded_at, e.type, e.schema_version, e.payload"


def read_positions(db: Reader, positions: Iterable[int]) -> dict[int, Recorded[Any]]:
    query = f"SELECT {_COLUMNS} FROM promptstem_events e WHERE position IN (...)"
    return {row[0]: _recorded(row) for row in db.among(query, values=set(positions))}


def read_stream(db: Reader, stream: str, after: int = 0) -> list[Recorded[Event]]:
    query = (
        f"SELECT {_COLUMNS} FROM promptstem_events e"
        " WHERE stream = ? AND position > ? ORDER BY position"
    )
    return [_recorded(row) for row in db.rows(query, stream, after)]


def read_timeline(db: Reader, condition: str, *parameters: Any) -> list[Recorded[Any]]:
    """Events whose timeline row `t` meets a condition, which may end in ORDER BY and LIMIT."""
    query = (
        f"SELECT {_COLUMNS} FROM promptstem_timeline t"
        f" JOIN promptstem_events e ON e.position = t.position WHERE {condition}"
    )
    return [_recorded(row) for row in db.rows(query, *parameters)]


def find_all(db: Reader, kind: type[E], **columns: Any) -> list[Recorded[E]]:
    """Events of one type with these timeline columns (prompt, version, env, run), oldest first."""
    return read_timeline(db, f"{_match(columns)} ORDER BY t.position", kind.type, *columns.values())


def find_last(db: Reader, kind: type[E], **columns: Any) -> Recorded[E] | None:
    condition = f"{_match(columns)} ORDER BY t.position DESC LIMIT 1"
    found = read_timeline(db, condition, kind.type, *columns.values())
    return found[0] if found else None


def _match(columns: Iterable[str]) -> str:
    return " AND ".join(f"t.{column} = ?" for column in ("type", *columns))


def _recorded(row: Row) -> Recorded[Event]:
    position, actor, recorded_at, *stored = row
    return Recorded(position, actor, from_micros(recorded_at), decode(*stored))
