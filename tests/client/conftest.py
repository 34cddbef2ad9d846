"""Clients, other processes, and outages that the tests can start and end."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from textwrap import dedent
from urllib.parse import urlsplit

import pytest

from promptstem import Client


@pytest.fixture
def new_client():
    with ExitStack() as clients:
        yield lambda *arguments, **options: clients.enter_context(Client(*arguments, **options))


@pytest.fixture
def client(registry, new_client):
    return new_client(registry.location)


@pytest.fixture
def eventually():
    def wait(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    return wait


@pytest.fixture
def application():
    """Runs a program that has a `client`, and returns what it printed."""

    def run(location, code):
        program = f"from promptstem import Client\nclient = Client({location!r})\n{dedent(code)}"
        done = subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


class Proxy:
    """A way to the tests' PostgreSQL that can be cut, or made to hang."""

    def __init__(self, location):
        url = urlsplit(location)
        self._target = (url.hostname, url.port or 5432)
        self._listener = socket.create_server(("127.0.0.1", 0))
        user, at, _ = url.netloc.rpartition("@")
        address = f"{user}{at}127.0.0.1:{self._listener.getsockname()[1]}"
        self.location = url._replace(netloc=address).geturl()
        self._sockets, self._flowing = [], threading.Event()
        self.end()
        threading.Thread(target=self._accept, daemon=True).start()

    def begin(self):
        self._refusing = True
        while self._sockets:
            self._hang_up(self._sockets.pop())

    def hang(self):
        self._flowing.clear()

    def end(self):
        self._refusing = False
        self._flowing.set()

    def close(self):
        self._hang_up(self._listener)
        self._flowing.set()
        self.begin()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._refusing:
                    near.close()
                    continue
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(65536):
                self._flowing.wait()
                sink.sendall(data)
        self._hang_up(sink)

    def _hang_up(self, end):
        with end, suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)


class Link:
    """A way to a SQLite file that can be taken away, as a mounted volume can."""

    def __init__(self, location):
        self._file, self._link = Path(location), Path("mounted.db").absolute()
        self.location = str(self._link)
        self.end()

    def begin(self):
        self._link.unlink()

    def end(self):
        self._link.symlink_to(self._file)


@pytest.fixture
def outage(registry):
    """Clients of its `location` lose the registry between `begin` and `end`."""
    if not registry.location.startswith("postgresql"):
        yield Link(registry.location)
        return
    proxy = Proxy(registry.location)
    yield proxy
    proxy.close()
