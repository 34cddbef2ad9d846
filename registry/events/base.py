"""What every event has, and how its payload is written and read."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, ClassVar, Generic, TypeVar

import msgspec

from promptstem.registry.errors import Unavailable

Upcaster = Callable[[dict[str, Any]], dict[str, Any]]


class Event(msgspec.Struct, frozen=True, omit_defaults=True):
    """Holds numbers, names and references to blobs, but none of the users' content."""

    type: ClassVar[str]
    # To change a payload's shape, append a function from the last shape to the new one.
    upcasters: ClassVar[tuple[Upcaster, ...]] = ()
    # Events that come by the thousand have no place in a prompt's timeline.
    bulk: ClassVar[bool] = False

    @property
    def stream(self) -> str:
        raise NotImplementedError

    @classmethod
    def schema_version(cls) -> int:
        return len(cls.upcasters) + 1


class PromptEvent(Event, frozen=True):
    prompt: str

    @property
    def stream(self) -> str:
        return f"prompt:{self.prompt}"


E = TypeVar("E", bound=Event, covariant=True)
_Kind = TypeVar("_Kind", bound=type[Event])


class Recorded(msgspec.Struct, Generic[E], frozen=True):
    """An event as the log gives it back."""

    position: int
    actor: str
    at: datetime
    event: E


EVENT_TYPES: dict[str, type[Event]] = {}


def stored_as(name: str) -> Callable[[_Kind], _Kind]:
    """Give an event the name that the log knows it by. The name never changes."""

    def register(kind: _Kind) -> _Kind:
        kind.type = name
        EVENT_TYPES[name] = kind
        return kind

    return register


def encode(event: Event) -> str:
    return msgspec.json.encode(event).decode()


def decode(name: str, schema_version: int, payload: str) -> Event:
    kind = EVENT_TYPES.get(name)
    if kind is None or schema_version > kind.schema_version():
        raise Unavailable(f"A newer promptstem wrote this registry's {name} events. Upgrade it.")
    try:
        if schema_version == kind.schema_version():
            return msgspec.json.decode(payload, type=kind)
        fields = msgspec.json.decode(payload)
        for upcast in kind.upcasters[schema_version - 1 :]:
            fields = upcast(fields)
        return msgspec.convert(fields, kind)
    except msgspec.DecodeError as error:
        raise Unavailable(f"A {name} event is damaged: {error}. Run `promptstem verify`.") from None
