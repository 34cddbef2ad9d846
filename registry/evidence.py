"""Gathering the held-out evidence for one version against another."""

from promptstem.registry.comparison import Evidence, Result
from promptstem.registry.evaluations import Score, first_scores, load_examples
from promptstem.registry.events.evidence import TrialStarted
from promptstem.registry.refs import Ref
from promptstem.registry.storage.database import Reader
from promptstem.registry.storage.log import find_all, find_last
from promptstem.registry.versions import ancestry


def gather_evidence(db: Reader, name: str, version: int, baseline: int | None) -> Evidence:
    """The version's latest trial, with the baseline's results under the same setup."""
    found = find_last(db, TrialStarted, prompt=name, version=version)
    if found is None:
        return Evidence()
    trial = found.event
    steered = steering_inputs(db, name, version)
    ours = first_scores(db, name, version, trial.setup)
    theirs: dict[Ref, Score] = {}
    if baseline:
        steered |= steering_inputs(db, name, baseline)
        theirs = first_scores(db, name, baseline, trial.setup)
    fair = [ref.example for ref in trial.examples if ref.inputs not in steered]
    examples = load_examples(db, fair)
    return Evidence(
        tuple(_result(ours.get(ref), theirs.get(ref), examples[ref].tags) for ref in fair),
        attempt=_attempt(db, trial, baseline),
        steered=len(trial.examples) - len(fair),
    )


def steering_inputs(db: Reader, name: str, version: int) -> set[Ref]:
    """The inputs that a search saw on its way to this version or to any of its ancestors."""
    runs = set(filter(None, ancestry(db, name, version).values()))
    query = (
        "SELECT DISTINCT inputs FROM promptstem_evaluations WHERE split <> 'test' AND run IN (...)"
    )
    return {inputs for (inputs,) in db.among(query, values=runs)}


def tried_versions(db: Reader, name: str) -> list[int]:
    query = "SELECT DISTINCT version FROM promptstem_timeline WHERE prompt = ? AND type = ?"
    return sorted(db.column(query, name, TrialStarted.type))


def _attempt(db: Reader, trial: TrialStarted, baseline: int | None) -> int:
    """The trial's place among the challengers' trials that share any of its inputs.

    A new rubric or more examples is another attempt. A version that went on to be served is no
    longer a challenger.
    """
    inputs = {ref.inputs for ref in trial.examples}
    query = "SELECT DISTINCT stable FROM promptstem_moves WHERE prompt = ?"
    settled = {baseline, *db.column(query, trial.prompt)} - {trial.version}
    attempts = dict.fromkeys(
        other.event
        for other in find_all(db, TrialStarted, prompt=trial.prompt)
        if other.event == trial
        or (
            other.event.version not in settled
            and any(ref.inputs in inputs for ref in other.event.examples)
        )
    )
    return list(attempts).index(trial) + 1


def _result(ours: Score | None, theirs: Score | None, tags: tuple[str, ...]) -> Result:
    baseline = theirs.score if theirs else None
    if ours is None:
        return Result(None, baseline, tags)
    return Result(ours.score, baseline, tags, ours.model, ours.cost)
