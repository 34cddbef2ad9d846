"""Part of the server benchmark: crashing the server and PostgreSQL under load."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event
from uuid import uuid4

from measure import print_table, verdict
from server_processes import our_server

from promptstem import Client, PromptstemError, Registry, Unavailable

CLIENTS = 10
WRITERS = 2

Write = tuple[str, int, str]  # an event's type, a version and its text


def survive_restarts(
    location: str, token: str, crash_postgres: Callable[[], None], restarts: int
) -> None:
    rows = []
    with our_server(location) as server, Registry(location) as registry:
        for name, crash in {"the server": server.crash, "PostgreSQL": crash_postgres}.items():
            gets, writes, behind = under_load(server.url, token, [crash] * restarts)
            failed, lost = gets.count(False), len(set(writes) - recorded_writes(registry))
            registry.verify()
            counts = [f"{failed} of {len(gets):,}", f"{lost} of {len(writes):,}", behind]
            met = bool(writes) and failed == lost == behind == 0
            rows.append([f"{name}, {restarts} times", *counts, verdict("none", met)])
    header = ["killed under load", "failed gets", "lost writes", "clients left behind", "target"]
    print_table(header, rows)


def under_load(
    url: str, token: str, crashes: list[Callable[[], None]]
) -> tuple[list[bool], list[Write], int]:
    stop, remote = Event(), Registry(url, token=token)
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(url, token=token)) for _ in range(CLIENTS)]
        threads = stack.enter_context(ThreadPoolExecutor(CLIENTS + WRITERS))
        stack.callback(stop.set)
        getting = [threads.submit(keep_getting, client, stop) for client in clients]
        writing = [threads.submit(keep_writing, remote, stop) for _ in range(WRITERS)]
        time.sleep(2)
        for crash in crashes:
            crash()
            time.sleep(2)
        stop.set()
        gets = [answered for each in getting for answered in each.result()]
        writes = [write for each in writing for write in each.result()]
        time.sleep(1)
        served = remote.get("planner").version
        return gets, writes, sum(client.get("planner").version != served for client in clients)


def keep_getting(client: Client, stop: Event) -> list[bool]:
    answered = []
    while not stop.wait(0.002):
        answered.append(False)
        with suppress(PromptstemError):
            answered[-1] = bool(client.get("planner").text)
    return answered


def keep_writing(registry: Registry, stop: Event) -> list[Write]:
    """The writes that the server acknowledged."""
    writes = []
    while not stop.wait(0.02):
        with suppress(Unavailable):
            text = f"Plan {{{{query}}}}. {uuid4()}"
            version = registry.add("planner", text).version
            writes.append(("VersionCreated", version, text))
            registry.promote("planner", version)
            writes.append(("Promoted", version, text))
    return writes


def recorded_writes(registry: Registry) -> set[Write]:
    entries = registry.log("planner", limit=1_000_000)
    return {(e.type, e.version, registry.show("planner", e.version).text) for e in entries}
