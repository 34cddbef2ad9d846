"""A whole agent is optimized through the user's own functions."""

import asyncio

import pytest

import promptstem
from promptstem import Example, PromptstemError
from promptstem.optimizer.task import Budget, Model, Models, Task

EXAMPLES = [Example({"query": f"riddle number {n}"}, "right") for n in range(40)]


def agent(prompt, inputs):
    return "right" if "Think first." in prompt.render(**inputs) else "wrong"


def metric(output, example):
    return output == example.expected, "Compare with the key."


async def async_agent(prompt, inputs):
    await asyncio.sleep(0)
    return agent(prompt, inputs)


async def async_metric(output, example):
    return metric(output, example)


@pytest.fixture
def task(models):
    proposer = Model(name="proposer", base_url=models.url)
    return Task(prompt="qa", models=Models(proposer=proposer), budget=Budget(iterations=1))


@pytest.mark.parametrize(("run", "score"), [(agent, metric), (async_agent, async_metric)])
def test_run_and_metric_may_be_plain_or_async(task, models, run, score):
    result = promptstem.optimize(task, examples=EXAMPLES, run=run, metric=score, promote=True)
    assert (result.gain.estimate, result.promoted) == (1, True)
    assert list(models.requests) == ["proposer"]
    assert "Compare with the key." in models.requests["proposer"][0]["messages"][1]["content"]


def test_both_forms_work_inside_a_running_event_loop(task):
    async def notebook_cell():
        options = {"examples": EXAMPLES, "run": async_agent, "metric": metric}
        result = promptstem.optimize(task, **options)
        return result, await promptstem.evaluate_async(task, [result.winner], **options)

    result, board = asyncio.run(notebook_cell())
    assert [each.score for each in board.versions] == [0, 1]
    assert board.versions[1].comparison == result.comparison
    assert board.spent.calls == 0


def test_an_agent_that_a_prompt_makes_crash_scores_zero(task, models):
    def fragile(prompt, inputs):
        return "wrong" if prompt.version == 1 else {}["plan"]

    assert promptstem.optimize(task, examples=EXAMPLES, run=fragile, metric=metric).winner == 1
    crashed = [each for each in models.run().evaluations if each.version == 2]
    assert {(each.score, "KeyError" in each.feedback) for each in crashed} == {(0, True)}


@pytest.mark.parametrize("broken", ["run", "metric"])
def test_a_function_that_never_works_stops_the_run_with_its_error(task, broken):
    functions = {"run": agent, "metric": metric, broken: lambda *_: 1 / 0}
    with pytest.raises(PromptstemError, match="ZeroDivisionError"):
        promptstem.optimize(task, examples=EXAMPLES, **functions)


def test_a_metric_that_never_scores_is_an_error_not_a_perfect_prompt(task):
    with pytest.raises(PromptstemError, match="No example got a score"):
        promptstem.optimize(task, examples=EXAMPLES, run=agent, metric=lambda *_: None)


def test_examples_have_to_hold_the_prompts_variables(task):
    with pytest.raises(PromptstemError, match="needs query, but an example's inputs are question"):
        promptstem.optimize(task, examples=[Example({"question": "?"})], run=agent, metric=metric)
