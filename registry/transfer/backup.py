"""Writing the whole log to one file, and making a registry from such a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING

from promptstem.registry.errors import Conflict, InvalidInput, Unavailable
from promptstem.registry.events.base import Event, decode
from promptstem.registry.storage.audit import Damaged, verify
from promptstem.registry.storage.chain import (
    Head,
    StoredEvent,
    broken_link,
    read_batches,
    read_head,
)
from promptstem.registry.storage.database import Reader
from promptstem.registry.storage.drivers import NoRegistry
from promptstem.registry.storage.location import Location, without_password
from promptstem.registry.storage.tables import BlobRow
from promptstem.registry.storage.transaction import Transaction
from promptstem.registry.transfer.backup_format import (
    BlobLine,
    EventLine,
    read_format,
    read_lines,
    write_lines,
)
from promptstem.registry.transfer.blob_scan import scan_blobs

if TYPE_CHECKING:
    from promptstem.registry.api import Registry

_CHARACTERS_IN_ONE_INSERT = 1_000_000


@dataclass(frozen=True)
class Backup:
    file: str
    events: int
    head: str


def backup(registry: "Registry", file: Location) -> Backup:
    """Write one snapshot. It is verified, so that damage never replaces a good backup."""
    path = Path(file)
    with _explaining_failures(path, "written"), registry.read() as db:
        if path.exists() and read_format(path) is None and not _is_empty_file(path):
            raise Conflict(f"{path} exists and is not a backup. Name a new file.")
        with _replacing(path.resolve()) as output:
            verified = verify(db)
            write_lines(output, _lines(db))
    return Backup(str(path), verified.events, verified.head)


def restore(registry: "Registry", file: Location) -> Backup:
    """Fill a registry that does not exist yet, with the whole backup or with nothing."""
    path = Path(file)
    with suppress(NoRegistry), registry.read() as db:
        _require_empty(db, registry.location)
    with _explaining_failures(path, "read"):
        path.stat()
        _check_file(path)
        with registry.write(create=True) as tx:
            _require_empty(tx, registry.location)
            _load(tx, path)
            try:
                verified = verify(tx)
            except Damaged as error:
                raise InvalidInput(f"Nothing was restored from {path}. {error}") from None
    return Backup(str(path), verified.events, verified.head)


def _lines(db: Reader) -> Iterator[BlobLine | EventLine]:
    for row in scan_blobs(db):
        yield BlobLine(*row)
    for batch in read_batches(db):
        for event in batch:
            yield EventLine(*event)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that takes its name once it is whole."""
    with NamedTemporaryFile(dir=path.parent, prefix=".backup-", delete=False) as file:
        try:
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)


@contextmanager
def _explaining_failures(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{path} cannot be {action}: {error.strerror}.") from None


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and path.stat().st_size == 0


def _require_empty(db: Reader, location: str) -> None:
    if read_head(db).position:
        raise Conflict(
            f"There is already a registry at {without_password(location)}, and `restore` "
            "never overwrites one. Name a new place with --registry."
        )


def _check_file(path: Path) -> None:
    before: Head | StoredEvent = Head()
    for line in read_lines(path):
        if isinstance(line, EventLine):
            event = line.stored()
            if fault := broken_link(before, event):
                raise InvalidInput(f"{path} is damaged. {fault} Use another backup.")
            _decode(event, path)
            before = event


def _load(tx: Transaction, path: Path) -> None:
    blobs, size = [], 0
    for line in read_lines(path):
        if isinstance(line, EventLine):
            event = line.stored()
            tx.append_stored(event, _decode(event, path))
            continue
        blobs.append({name: getattr(line, name) for name in line.__struct_fields__})
        size += len(line.content)
        if size > _CHARACTERS_IN_ONE_INSERT:
            tx.insert({BlobRow: blobs})
            blobs, size = [], 0
    tx.insert({BlobRow: blobs})


def _decode(event: StoredEvent, path: Path) -> Event:
    try:
        return decode(event.type, event.schema_version, event.payload)
    except Unavailable as error:
        raise InvalidInput(f"{path} cannot be restored. {error}") from None
