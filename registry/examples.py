"""Examples, and how a version did on one."""

from dataclasses import dataclass
from typing import Any, Literal

Split = Literal["train", "validation", "test"]

# An example with this tag is always held out, so that a policy can require it.
MUST_PASS = "must-pass"


@dataclass(frozen=True)
class Example:
    """Identified by its whole content, and assigned to a split by its inputs alone."""

    inputs: dict[str, Any]
    expected: Any = None
    rationale: str | None = None
    tags: tuple[str, ...] = ()
