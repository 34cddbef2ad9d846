"""Users' content, stored once as JSON and apart from the log, so that it can be erased."""

import json
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from promptstem.registry.errors import Unavailable
from promptstem.registry.refs import Ref
from promptstem.registry.storage.database import Reader

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode_blob(value: Any) -> str:
    return _ENCODER.encode(value)


def decode_blob(content: str | None) -> Any:
    try:
        return json.loads(content or "")
    except ValueError:
        raise Unavailable("Content is missing or damaged. Run `promptstem verify`.") from None


def digest(content: str) -> str:
    """Finds a blob by its content. Redaction erases it, since a short secret could be guessed."""
    return sha256(content.encode()).hexdigest()[:40]


def commitment(salt: str, content: str) -> str:
    return digest(salt + content)


def ref_for(salt: str, content: str) -> Ref:
    return Ref(f"b:{commitment(salt, content)}")


def load(db: Reader, ref: Ref | None) -> Any:
    return load_all(db, [ref])[ref]


def load_all(db: Reader, refs: Iterable[Ref | None]) -> dict[Ref | None, Any]:
    """Values by reference. None maps to None, which suits optional fields."""
    wanted = {ref for ref in refs if ref}
    query = "SELECT id, content FROM promptstem_blobs WHERE id IN (...)"
    found: dict[Ref, str] = dict(db.among(query, values=wanted))
    return {None: None} | {ref: decode_blob(found.get(ref)) for ref in wanted}


def find(db: Reader, value: Any) -> Ref | None:
    """The blob that holds this value, if there is one."""
    ref: Ref | None = db.value(FIND_BY_DIGEST, digest(encode_blob(value)))
    return ref


FIND_BY_DIGEST = "SELECT id FROM promptstem_blobs WHERE digest = ?"
