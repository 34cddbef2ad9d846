"""A simulated world as the files that a user would write."""

import json
from pathlib import Path

from promptstem.simulator.completions import OUTPUT_TOKENS
from promptstem.simulator.world import QUERY_LINE, SEED_PROMPT, World

SEED_TEXT = f"{SEED_PROMPT}\n{QUERY_LINE}"

_TASK = """prompt = "planner"

[data]
train = "train.jsonl"
validation = "validation.jsonl"
expected = "gold_plan"
rationale = "reasoning"
{models}
[budget]
cost = {budget:.15g}
"""
_MODEL = """
[models.{role}]
name = "{name}"
base_url = "{url}"
max_completion_tokens = {tokens}
price = {{ input = 0, output = 1000 }}
"""


def write_task(folder: Path, world: World, url: str, budget: float) -> Path:
    """Write `seed.md`, the examples and a `task.toml` whose models are at `url`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "seed.md").write_text(SEED_TEXT)
    for split, rows in (("train", world.train), ("validation", world.validation)):
        (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    models = "".join(
        _MODEL.format(role=role, name=name, url=url, tokens=OUTPUT_TOKENS[name])
        for role, name in zip(("task", "judge", "proposer"), OUTPUT_TOKENS, strict=True)
    )
    (folder / "task.toml").write_text(_TASK.format(models=models, budget=budget))
    return folder / "task.toml"
