import re
from pathlib import Path

import pytest

from promptstem.optimizer.task import Budget, Data, Model, Price, Search, Task, load_task
from promptstem.registry.errors import InvalidInput

MODEL = '[models.task]\nname = "small"\n'
SECRET = "Zq81LmN04xYtVb72KcPw55Rd"


def load(text):
    Path("job").mkdir(exist_ok=True)
    Path("job/task.toml").write_text(f'prompt = "planner"\n{text}')
    return load_task(Path("job/task.toml"))


def test_request_options_are_written_flat_and_only_those_given_are_kept():
    task = load(MODEL + "temperature = 0\nprice = {input = 0, output = 2}\nextra_body.top_k = 3")
    assert task.models.task == Model(
        name="small",
        price=Price(input=0, output=2),
        options={"temperature": 0, "extra_body": {"top_k": 3}},
    )


def test_keys_and_choices_match_in_any_letter_case():
    typed = load('[Search]\nSTRATEGY = "GEPA"\nSelection = "Best"\nMax-Length = 9')
    assert typed.search == Search(strategy="gepa", selection="best", max_length=9)


def test_the_rubric_and_the_proposal_prompt_are_read_from_beside_the_task():
    Path("job/texts").mkdir(parents=True)
    Path("job/rubric.md").write_text("5: right")
    Path("job/texts/propose.md").write_text("Improve it.")
    task = load("judge.rubric = 'rubric.md'\nsearch.proposal_prompt = 'texts\\propose.md'")
    assert (task.judge.rubric, task.search.proposal_prompt) == ("5: right", "Improve it.")
    assert task.folder == Path("job")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[serach]", "no setting 'serach'. Did you mean 'search'?"),
        (MODEL + "temprature = 1", "'models.task.temprature'. Did you mean 'temperature'?"),
        (MODEL + 'max_tokens = "5"', "models.task: max_tokens must be a whole number."),
        (MODEL + 'base_url = "localhost:8000"', "models.task: base_url must be a URL"),
        (MODEL + 'base_url = "http://localhost:PORT/v1"', "base_url must be a URL"),
        (MODEL + 'base_url = "http://localhost:80000/v1"', "base_url must be a URL"),
        (MODEL + "price = {input = 1}", "models.task.price.output is missing."),
        (MODEL + "extra_body.day = 2026-01-01", "Put a date in quotes."),
        ('models.judge.name = ""', "models.judge: name is not filled in."),
        ('models = "small"', "models must be a table."),
        ("budget.cost = -1", "budget.cost must be a number > 0"),
        ("budget.calls = true", "budget.calls must be a whole number."),
        ("budget.calls = 1\nbudget.Calls = 2", "budget.calls is set twice."),
        ('search.strategy = "racin"', "Did you mean 'racing'?"),
        ('judge.metric = "exact"', 'metric must be "exact_match" or your own'),
        ('judge = {metric = "exact_match", rubric = "r.md"}', "not both"),
        ('data = {examples = "a.csv", train = "b.csv"}', "not both"),
        ('data = {inputs = ["Label"], expected = "label"}', "would be shown its answer"),
    ],
)
def test_a_faulty_setting_is_named_with_its_file(text, message):
    with pytest.raises(InvalidInput, match=rf"task\.toml, line \d: .*{re.escape(message)}"):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        "[search]\nseed = 1\n\n[Budget]\nCalls = 0 # here\ncost = 1",
        '[search]\nconstraints = """\nseed = 1\n[budget]\n"""\n# seed = 2\nseed = "x" # here',
        MODEL + 'seed = 1\n[ models . "judge" ]\nname = "big"\nseed = 1.5 # here',
        MODEL + 'base_url = "localhost" # here',
        MODEL + "price = { input = 1, output = -1 } # here",
        MODEL + 'api_key = "x" # here',
        MODEL + "[models.judge] # here\nseed = 1",
        "[data]\ninputs = [ # here\n  1,\n]",
        'search.seed = 1\nsearch.selection = "worst" # here',
    ],
)
def test_an_error_names_the_line_of_its_setting(text):
    line = 2 + text[: text.index("# here")].count("\n")
    with pytest.raises(InvalidInput, match=f"task.toml, line {line}: "):
        load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_score = 0.5\n[soak]\nhours = -1", "policy.toml, line 3: soak.hours must be"),
        ("min_gain = 0.1\nmax_loss = 0.1", "policy.toml: .* not both"),
    ],
)
def test_an_error_in_a_policy_names_its_place_too(local, text, message):
    Path("policy.toml").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        local.set_policy("planner", "policy.toml")


def test_a_backslash_that_toml_took_for_an_escape_is_explained():
    with pytest.raises(InvalidInput, match="write / between folders"):
        load('judge.rubric = "texts\\rubric.md"')


@pytest.mark.parametrize(
    "line",
    [
        f'api_key = "{SECRET}"',
        f'api_key_env = "sk-{SECRET}"',
        f'api_key_env = "gsk_{SECRET}"',
        f'base_url = "https://user:{SECRET}@example.com/v1"',
        f'base_url = "https://example.com/v1?key={SECRET}"',
        f'extra_body.authorization = "Bearer sk-{SECRET}"',
    ],
)
def test_a_pasted_key_is_refused_without_being_echoed(line):
    with pytest.raises(InvalidInput, match="environment variable") as refusal:
        load(MODEL + line)
    assert SECRET not in str(refusal.value)


def test_a_schema_may_have_fields_that_are_named_like_keys():
    task = load(MODEL + 'response_format.properties = {token = {type = "string"}, api_key = {}}')
    assert set(task.models.task.options["response_format"]["properties"]) == {"token", "api_key"}


@pytest.mark.parametrize(
    "build",
    [
        lambda: Budget(calls=0),
        lambda: Budget(cost=float("nan")),
        lambda: Search(strategy="greedy"),
        lambda: Data(inputs="query"),
        lambda: Model(name="small", options={"temprature": 1}),
        lambda: Model(name="small", api_key_env=f"sk-{SECRET}"),
        lambda: Task(prompt="planner", budget={"cals": 5}),
        lambda: Task(prompt="planner@3"),
    ],
)
def test_settings_built_in_python_are_held_to_the_same_rules(build):
    with pytest.raises(InvalidInput):
        build()
