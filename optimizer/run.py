"""One optimization from end to end: search, name a winner, test it, and offer it for promotion."""

import asyncio
from contextlib import suppress
from dataclasses import asdict, dataclass
from random import Random
from typing import TYPE_CHECKING

from promptstem.optimizer.bench import Bench
from promptstem.optimizer.budget import Spend
from promptstem.optimizer.history import read_run
from promptstem.optimizer.job import Job
from promptstem.optimizer.lab import Lab
from promptstem.optimizer.opening import Ready, get_ready, open_lab, served
from promptstem.optimizer.plan import examples_to_test
from promptstem.optimizer.replies import ModelUnavailable
from promptstem.optimizer.results import check_some_scored, standing_results
from promptstem.registry.api import Registry
from promptstem.registry.comparison import Comparison
from promptstem.registry.errors import PromptstemError
from promptstem.registry.evaluations import start_trial
from promptstem.registry.events.runs import RunFinished, WinnerNamed
from promptstem.registry.evidence import gather_evidence, steering_inputs
from promptstem.registry.examples import MUST_PASS, Example
from promptstem.registry.promotion.decision import Decision, Refused
from promptstem.registry.stats import Gain, smallest_gain
from promptstem.registry.storage.log import find_last
from promptstem.registry.versions import load_version

if TYPE_CHECKING:
    from promptstem.registry.storage.transaction import Transaction


@dataclass(frozen=True)
class Setback:
    """A held-out example on which the winner scored less than the baseline."""

    example: Example
    before: float
    after: float
    feedback: str | None


@dataclass(frozen=True, kw_only=True)
class Optimized:
    """`winner` is the seed if nothing beat it. `gain` is held out, and shown if `low` is over 0."""

    run: int
    name: str
    seed: int
    winner: int
    baseline: int
    gain: Gain
    comparison: Comparison | None
    worse: tuple[Setback, ...]
    reason: str  # why the search ended
    spent: Spend
    spent_by_model: dict[str, Spend]
    promoted: bool
    decision: Decision | None


async def run_optimization(
    registry: Registry, job: Job, *, env: str, promote: bool, resume: bool
) -> Optimized:
    ready = await asyncio.to_thread(get_ready, registry, job, env, resume)
    async with Bench(job, ready.requests) as bench:
        lab = await asyncio.to_thread(open_lab, registry, ready, bench)
        run = lab.recorder.run
        job.progress(f"Run {run} {'goes on' if resume else 'starts'} from {ready.seed}.")
        try:
            named = await _find_winner(lab, ready, env)
            await _test(lab, named, env)
        except BaseException as error:
            await _record_interruption(lab, error)
            if isinstance(error, ModelUnavailable):
                advice = f"Run {run} has stopped. Put that right, and go on with --resume."
                raise ModelUnavailable(f"{error}\n{advice}") from None
            raise
    return await asyncio.to_thread(_conclude, registry, lab, env if promote else None)


async def _find_winner(lab: Lab, ready: Ready, env: str) -> WinnerNamed:
    commit, run = lab.recorder.journal.commit, lab.recorder.run
    if named := await commit(lambda tx: find_last(tx, WinnerNamed, run=run)):
        return named.event
    lab.set_aside_for_test()
    if smallest_gain(tested := examples_to_test(lab.meter, len(ready.dataset.test))) is None:
        ready.job.progress(
            f"The winner can be tested on only {tested} held-out examples, too few to show any "
            "gain. More examples, or a larger budget, would let it be promoted."
        )
    winner = await ready.search(lab, ready.plan)
    check_some_scored(lab.results[lab.seed].values())
    lab.meter.set_aside = 0.0
    return await commit(lambda tx: _name_winner(tx, lab, winner, env))


def _name_winner(tx: "Transaction", lab: Lab, winner: int, env: str) -> WinnerNamed:
    name, held_out = lab.recorder.name, lab.ground.splits["test"]
    steered = steering_inputs(tx, name, winner)
    steered |= steering_inputs(tx, name, served(tx, name, env) or lab.seed)
    fair = [sample for sample in held_out if sample.stored.inputs not in steered]
    # Files are often sorted by label, so the first rows would be no fair sample.
    Random(0).shuffle(fair)
    fair.sort(key=lambda sample: MUST_PASS not in sample.example.tags)
    room = lab.meter.rollouts_in(lab.meter.share_left()) / 2
    tested = [] if winner == lab.seed else fair[: int(min(room, len(fair)))]
    if tested:
        start_trial(tx, name, winner, lab.recorder.setup, [sample.stored for sample in tested])
    examples = tuple(sample.ref for sample in tested)
    named = WinnerNamed(name, lab.recorder.run, winner, tx.put(lab.stopped), examples)
    tx.append(named)
    return named


async def _test(lab: Lab, named: WinnerNamed, env: str) -> None:
    """Results that the registry has already are used again, so that none is re-rolled."""
    name, run, winner, commit = named.prompt, named.run, named.version, lab.recorder.journal.commit

    def load_rivals(tx: "Transaction") -> int:
        baseline = served(tx, name, env) or lab.seed
        lab.versions[baseline] = load_version(tx, name, baseline)
        for version in (winner, baseline):
            lab.results[version] |= standing_results(tx, name, version, lab.recorder.setup)
        return baseline

    def finish(tx: "Transaction") -> None:
        evidence = gather_evidence(tx, name, winner, baseline)
        comparison = evidence.compare() if named.examples and winner != baseline else None
        compared = tx.put(asdict(comparison)) if comparison else None
        spent = lab.meter.spent
        tx.append(RunFinished(name, run, winner, baseline, compared, spent.calls, spent.cost))

    baseline = await commit(load_rivals)
    if named.examples and winner != baseline:
        lab.bench.job.progress(
            f"Testing {lab.name(winner)} against {lab.name(baseline)} "
            f"on {len(named.examples)} held-out examples."
        )
        await lab.evaluate([winner, baseline], [lab.samples[ref] for ref in named.examples])
    await commit(finish)


async def _record_interruption(lab: Lab, error: BaseException) -> None:
    """This also waits for the results that are still to be written."""
    reason = str(error) if isinstance(error, PromptstemError) else "It was interrupted."
    with suppress(PromptstemError):
        await lab.recorder.interrupted(reason)


def _conclude(registry: Registry, lab: Lab, env: str | None) -> Optimized:
    run = read_run(registry, lab.recorder.run)
    assert run.winner
    assert run.baseline
    decision = None
    if env and run.winner != run.seed:
        try:
            decision = registry.promote(run.prompt, run.winner, env=env)
        except Refused as refusal:
            decision = refusal.decision
    unknown = Gain() if run.winner in (run.seed, run.baseline) else Gain(0.0, -1.0, 1.0)
    return Optimized(
        run=run.run,
        name=run.prompt,
        seed=run.seed,
        winner=run.winner,
        baseline=run.baseline,
        gain=run.comparison.gain if run.comparison else unknown,
        comparison=run.comparison,
        worse=_setbacks(lab, run.winner, run.baseline),
        reason=run.reason or "",
        spent=run.spent,
        spent_by_model=run.spent_by_model,
        promoted=bool(decision and decision.promoted),
        decision=decision,
    )


def _setbacks(lab: Lab, winner: int, baseline: int) -> tuple[Setback, ...]:
    held_out = lab.ground.splits["test"]
    before, after = lab.scores(baseline, held_out), lab.scores(winner, held_out)
    worse = [
        Setback(lab.samples[ref].example, before[ref], score, lab.results[winner][ref].feedback)
        for ref, score in after.items()
        if score < before.get(ref, 0)
    ]
    return tuple(sorted(worse, key=lambda setback: setback.after - setback.before))
