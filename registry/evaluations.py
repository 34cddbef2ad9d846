"""Storing examples, and reading how versions did on them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from promptstem.registry.events.evidence import ExampleRef, TrialStarted
from promptstem.registry.examples import Example, Split
from promptstem.registry.refs import Ref
from promptstem.registry.storage.blobs import load_all
from promptstem.registry.storage.database import Reader
from promptstem.registry.storage.log import find_last

if TYPE_CHECKING:
    from promptstem.registry.storage.transaction import Transaction


class Score(NamedTuple):
    """The indexed part of an Evaluated event. Its output and feedback are at `position`."""

    position: int
    example: Ref
    inputs: Ref
    split: Split
    setup: Ref
    score: float
    model: str | None
    cost: float | None
    run: int | None


def put_example(tx: "Transaction", example: Example) -> ExampleRef:
    inputs = dict(sorted(example.inputs.items()))
    whole = {
        "inputs": inputs,
        "expected": example.expected,
        "rationale": example.rationale,
        "tags": sorted(example.tags),
    }
    return ExampleRef(tx.put(whole), tx.put(inputs))


def load_examples(db: Reader, refs: Iterable[Ref]) -> dict[Ref, Example]:
    return {
        ref: Example(stored["inputs"], stored["expected"], stored["rationale"], (*stored["tags"],))
        for ref, stored in load_all(db, refs).items()
        if ref
    }


def start_trial(
    tx: "Transaction", name: str, version: int, setup: Ref, examples: Sequence[ExampleRef]
) -> None:
    """Announce that a version will be scored on these held-out examples, before it is."""
    in_order = tuple(sorted(examples, key=lambda ref: ref.example))
    trial = TrialStarted(name, version, setup, in_order)
    last = find_last(tx, TrialStarted, prompt=name, version=version)
    if last is None or last.event != trial:
        tx.append(trial)


def read_scores(db: Reader, name: str, version: int) -> list[Score]:
    """A version's results that are not missing, oldest first."""
    query = (
        f"SELECT {', '.join(Score._fields)} FROM promptstem_evaluations"
        " WHERE prompt = ? AND version = ? AND score IS NOT NULL ORDER BY position"
    )
    return list(map(Score._make, db.rows(query, name, version)))


def first_scores(db: Reader, name: str, version: int, setup: Ref) -> dict[Ref, Score]:
    """By example. The first result stands, so that asking again cannot re-roll it."""
    return {s.example: s for s in reversed(read_scores(db, name, version)) if s.setup == setup}


def was_evaluated(db: Reader, name: str) -> bool:
    query = "SELECT 1 FROM promptstem_evaluations WHERE prompt = ? AND score IS NOT NULL LIMIT 1"
    return bool(db.value(query, name))
