"""Real servers on loopback, in threads of the test's process."""

import threading
from contextlib import ExitStack

import httpx
import pytest

from promptstem import Registry
from promptstem.registry.administration import administer
from promptstem.server.running import Server


class Running:
    """A server, with `registry` as a direct way into its database."""

    def __init__(self, location, port=0):
        self.registry = Registry(location)
        with self.registry.write(create=True):
            pass
        self._server = Server(Registry(location), "127.0.0.1", port)
        self.app, self.url = self._server.app, self._server.url
        self.port = httpx.URL(self.url).port
        self._clients = ExitStack()
        self._thread = threading.Thread(target=self._server.run_until_stopped)
        self._thread.start()

    def token(self, role="admin", name=None):
        return administer(self.registry).create_token(name or role, role).token

    def http(self, role=None, name=None):
        """An HTTP client with a new token of this role, or with none."""
        headers = {"Authorization": f"Bearer {self.token(role, name)}"} if role else {}
        # Loading certificates is slow, and nothing here is HTTPS.
        client = httpx.Client(base_url=self.url, headers=headers, trust_env=False, verify=False)
        return self._clients.enter_context(client)

    def remote(self, role="admin", name=None):
        return self._clients.enter_context(Registry(self.url, token=self.token(role, name)))

    def stop(self):
        self._clients.close()
        self._server.should_exit = True
        self._thread.join()
        self.app.state.watcher.registry.close()
        self.registry.close()


@pytest.fixture
def start_server():
    """Starts a server on a registry's location. A test that uses PostgreSQL asks for that first."""
    with ExitStack() as running:

        def start(location, port=0):
            server = Running(location, port)
            running.callback(server.stop)
            return server

        yield start


@pytest.fixture
def server(sqlite_location, start_server):
    return start_server(sqlite_location)
