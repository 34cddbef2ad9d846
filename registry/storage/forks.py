"""Closes database connections before a fork.

A child cannot share its parent's PostgreSQL socket. With SQLite it is worse: even a new
connection in the child believes that it holds the parent's file locks.
"""

import os
import threading
from typing import Protocol
from weakref import WeakSet

_PATIENCE_SECONDS = 5


class Closeable(Protocol):
    def close(self) -> None: ...


class _Gate:
    """Held with `with` while a connection is in use. A fork waits until nobody holds it."""

    def __init__(self) -> None:
        self._owners: WeakSet[Closeable] = WeakSet()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._shut, after_in_parent=self._open, after_in_child=self._reset
            )

    def close_before_fork(self, owner: Closeable) -> None:
        with self._idle:
            self._owners.add(owner)

    def __enter__(self) -> None:
        with self._idle:
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._idle:
            self._users -= 1
            if not self._users:
                self._idle.notify_all()

    def _shut(self) -> None:
        self._idle.acquire()
        self._idle.wait_for(lambda: not self._users, _PATIENCE_SECONDS)
        for owner in self._owners:
            owner.close()

    def _open(self) -> None:
        self._idle.release()

    def _reset(self) -> None:
        self._idle = threading.Condition()
        self._users = 0


gate = _Gate()
