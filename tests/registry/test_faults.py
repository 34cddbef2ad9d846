"""Killed writers, a full disk, a read-only folder and a damaged file."""

import itertools
import multiprocessing
import os
import random
import resource
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from promptstem import Conflict, PromptstemError, Refused, Registry, Unavailable
from support import serve

fork = multiprocessing.get_context("fork")
NOBODY = 65534


def in_a_child(function, *arguments):
    with fork.Pool(1) as pool:
        return pool.apply(function, arguments)


def write_until_killed(location, writer, receipts):
    """Each change carries a unique note, which goes on file once the change is acknowledged."""
    rng, registry = random.Random(writer), Registry(location)
    with receipts.open("a", buffering=1) as file:
        for turn in itertools.count():
            note = f"writer {writer} turn {turn}"
            added = registry.add("planner", note, message=f"add {note}")
            file.write(f"add {note}\n")
            with suppress(Conflict, Refused):
                if rng.random() < 0.7:
                    registry.promote("planner", added.version, reason=f"move {note}")
                else:
                    registry.rollback("planner", message=f"move {note}")
                file.write(f"move {note}\n")


def test_killing_writers_loses_nothing_that_was_acknowledged(registry, tmp_path, pytestconfig):
    serve(registry, "Seed.")
    rng, receipts, names = random.Random(0), tmp_path / "receipts", itertools.count()

    def start():
        arguments = (registry.location, next(names), receipts)
        process = fork.Process(target=write_until_killed, args=arguments, daemon=True)
        process.start()
        return process

    def kill(process):
        process.kill()
        process.join()
        assert process.exitcode == -9, "a writer failed by itself"

    writers = [start() for _ in range(8)]
    while not receipts.exists() or not receipts.stat().st_size:
        time.sleep(0.01)
    for _ in range(pytestconfig.getoption("kills")):
        time.sleep(rng.uniform(0, 0.06))
        kill(writers.pop(rng.randrange(8)))
        writers.append(start())
    for process in writers:
        kill(process)

    entries = registry.log("planner", limit=10**9)[::-1]
    assert set(receipts.read_text().splitlines()) <= {entry.message for entry in entries}
    versions = [entry.version for entry in entries if entry.type == "VersionCreated"]
    assert versions == list(range(1, len(versions) + 1))
    assert registry.verify().events >= len(entries)


def add_on_a_full_disk(location):
    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, hard))
    registry = Registry(location)
    with pytest.raises(Unavailable, match="Cannot use the registry"):
        registry.add("planner", "Too much. " * 100_000)
    assert registry.get("planner").text == "One."
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard, hard))
    return registry.add("planner", "Two.").version


def test_a_full_disk_fails_the_write_and_nothing_else(local):
    serve(local, "One.")
    assert in_a_child(add_on_a_full_disk, local.location) == 2
    assert local.verify().events == 3


def use_without_write_access(location):
    if os.geteuid() == 0:
        os.setuid(NOBODY)
    registry = Registry(location)
    for path in (location, Path(location).with_name("new.db")):
        with pytest.raises(Unavailable, match="Cannot use the registry"):
            Registry(path).add("planner", "Two.")
    return registry.get("planner").text, registry.verify().events


def test_a_read_only_folder_can_be_read_and_refuses_writes():
    with tempfile.TemporaryDirectory() as folder:
        with Registry(Path(folder, "registry.db")) as registry:
            serve(registry, "One.")
            registry.verify()
        Path(registry.location).chmod(0o444)
        Path(folder).chmod(0o555)
        assert in_a_child(use_without_write_access, registry.location) == ("One.", 2)


@pytest.mark.parametrize("seed", range(10))
def test_a_damaged_file_gives_a_message_or_the_right_answer(local, seed):
    serve(local, *(f"Text {n}. " * 50 for n in range(20)))
    local.close()
    rng, file = random.Random(seed), Path(local.location)
    data = bytearray(file.read_bytes())
    for _ in range(4):
        start = rng.randrange(len(data) - 200)
        data[start : start + 200] = rng.randbytes(200)
    file.write_bytes(data)
    with Registry() as damaged:
        try:
            damaged.verify()
        except PromptstemError:
            return
        assert damaged.get("planner").text == "Text 19. " * 50
        assert len(damaged.log("planner")) == 40


def test_a_registry_file_that_is_replaced_is_noticed(local):
    serve(local, "Old.")
    for file in Path(local.location).parent.glob("registry.db*"):
        file.unlink()
    with Registry() as replacement:
        serve(replacement, "New.")
    assert local.get("planner").text == "New."
    assert local.add("planner", "Newer.").parents == (1,)
