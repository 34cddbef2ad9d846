"""Gathering the held-out evidence for one version against another."""

from collections.abc import Iterable
from itertools import takewhile

from promptstem.registry.comparison import Evidence, Result
from promptstem.registry.evaluations import Score, first_scores, load_examples
from promptstem.registry.events.evidence import ExampleRef, TrialStarted
from promptstem.registry.likeness import alike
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
    steered = steering_inputs(db, name, {version, baseline or version}, trial.examples)
    ours = first_scores(db, name, version, trial.setup)
    theirs = first_scores(db, name, baseline, trial.setup) if baseline else {}
    fair = [ref.example for ref in trial.examples if ref.inputs not in steered]
    examples = load_examples(db, fair)
    return Evidence(
        tuple(_result(ours.get(ref), theirs.get(ref), examples[ref].tags) for ref in fair),
        attempt=_attempt(db, trial, baseline),
        steered=len(trial.examples) - len(fair),
    )


def steering_inputs(
    db: Reader, name: str, versions: Iterable[int], examples: Iterable[ExampleRef]
) -> set[Ref]:
    """Those of the examples' inputs that a search saw on its way to any of these versions."""
    runs = {run for version in versions for run in ancestry(db, name, version).values() if run}
    query = (
        "SELECT DISTINCT inputs FROM promptstem_evaluations WHERE split <> 'test' AND run IN (...)"
    )
    seen = {inputs for (inputs,) in db.among(query, values=runs)}
    return alike(db, {example.inputs for example in examples}, seen)


def tried_versions(db: Reader, name: str) -> list[int]:
    query = "SELECT DISTINCT version FROM promptstem_timeline WHERE prompt = ? AND type = ?"
    return sorted(db.column(query, name, TrialStarted.type))


def _attempt(db: Reader, trial: TrialStarted, baseline: int | None) -> int:
    """The trial's place among the challengers' trials that share any of its inputs.

    A new rubric or more examples is another attempt. A version that went on to be served is no
    longer a challenger.
    """
    query = "SELECT DISTINCT stable FROM promptstem_moves WHERE prompt = ?"
    settled = {baseline, *db.column(query, trial.prompt)} - {trial.version}
    trials = (found.event for found in find_all(db, TrialStarted, prompt=trial.prompt))
    earlier = {t for t in takewhile(lambda t: t != trial, trials) if t.version not in settled}
    shared = alike(db, set().union(*map(_inputs, earlier)), _inputs(trial))
    return 1 + sum(not shared.isdisjoint(_inputs(other)) for other in earlier)


def _inputs(trial: TrialStarted) -> set[Ref]:
    return {example.inputs for example in trial.examples}


def _result(ours: Score | None, theirs: Score | None, tags: tuple[str, ...]) -> Result:
    baseline = theirs.score if theirs else None
    if ours is None:
        return Result(None, baseline, tags)
    return Result(ours.score, baseline, tags, ours.model, ours.cost)
