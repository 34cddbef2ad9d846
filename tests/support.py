"""Histories for tests, written through the same functions that the optimizer uses."""

from promptstem.registry.authoring import create_version
from promptstem.registry.content import make_content
from promptstem.registry.evaluations import put_example, start_trial
from promptstem.registry.events.evidence import Evaluated
from promptstem.registry.examples import Example


def serve(registry, *texts, name="planner", env="production"):
    """Add and promote each text in turn."""
    for text in texts:
        registry.promote(name, registry.add(name, text).version, env=env)


def propose(registry, text, parent=1, run=1, name="planner"):
    with registry.write() as tx:
        return create_version(tx, name, make_content(text), [parent], run=run)[0]


def score(
    registry, version, scores, *, name="planner", split="test", setup="judge", first=0, **options
):
    """Record a version's scores on the examples numbered from `first`."""
    tags = options.pop("tags", {})
    examples = [
        Example({"query": f"question {n}"}, tags=tags.get(n, ()))
        for n in range(first, first + len(scores))
    ]
    with registry.write() as tx:
        refs, judge = [put_example(tx, example) for example in examples], tx.put(setup)
        if split == "test":
            start_trial(tx, name, version, judge, refs)
        for ref, value in zip(refs, scores, strict=True):
            tx.append(
                Evaluated(name, version, ref.example, ref.inputs, split, judge, value, **options)
            )
