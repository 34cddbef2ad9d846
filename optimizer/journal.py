"""Writes to the registry from an event loop: in order, in groups, and on another thread."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from promptstem.registry.api import Registry

if TYPE_CHECKING:
    from promptstem.registry.storage.transaction import Transaction

T = TypeVar("T")
Change = Callable[["Transaction"], T]


class Journal:
    """Changes that arrive during one commit share the next. After a failure, all of them fail.

    Changes that are added with no `await` between them are committed together or not at all.
    """

    def __init__(self, registry: Registry, guard: Change[None] = lambda _: None) -> None:
        """`guard` runs first in every transaction, and raises to prevent it."""
        self._registry = registry
        self._guard = guard
        self._waiting: list[tuple[Change[Any], asyncio.Future[Any]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    def add(self, change: Change[T]) -> "asyncio.Future[T]":
        """Queue a change, without waiting for it."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((change, done))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_waiting())
        return done

    async def commit(self, change: Change[T]) -> T:
        """Wait until a change, and every one before it, is durable."""
        result = await self.add(change)
        if self._failure:
            raise self._failure
        return result

    async def _write_waiting(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            results: list[Any] = [None] * len(group)
            try:
                if self._failure is None:
                    results = await asyncio.to_thread(self._write, [change for change, _ in group])
            except Exception as error:
                self._failure = error
            for (_, done), result in zip(group, results, strict=True):
                if not done.cancelled():
                    done.set_result(result)

    def _write(self, changes: list[Change[Any]]) -> list[Any]:
        with self._registry.write() as tx:
            self._guard(tx)
            return [change(tx) for change in changes]
