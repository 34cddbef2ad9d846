"""The everyday commands, as a user types them."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import propose, score, serve


def write(name, text):
    Path(name).write_bytes(text.encode())
    return name


def test_the_first_write_says_that_it_created_a_registry(cli):
    assert "no registry" in cli("list", status=1).stderr
    assert not Path(".promptstem").exists()
    result = cli("add", "planner", write("a.md", "Plan."))
    assert (result.stdout, result.stderr[:18]) == ("Added planner@1.\n", "Created a registry")
    assert cli("add", "planner", write("a.md", "Plan it.")).output.endswith("from planner@1.\n")


@pytest.mark.parametrize("text", ["No newline", " é 日本 {x} ${y} \\n \x1b[31m\n\n"])
def test_get_prints_the_exact_text(cli, text):
    cli("add", "planner", write("a.md", text))
    assert cli("get", "planner@1").stdout_bytes == text.encode()


def test_get_edit_and_add_lose_nothing(cli):
    chat = [{"role": "system", "content": "{{a}} {{x}}"}, {"type": "placeholder", "name": "past"}]
    options = ["--config", '{"model": "m"}', "--variables", "a,past", "--default", "past=[]"]
    cli("add", "planner", write("a.json", json.dumps(chat)), *options)
    edited = cli("get", "planner@1").stdout.replace("{{x}}", "{{x}}!")
    added = cli.json("add", "planner", write("b.JSON", edited))
    assert (added["parents"], added["config"]) == ([1], {"model": "m"})
    assert added["variables"] == ["a", "past"]
    rendered = json.loads(cli("get", "planner@2", "--var", "a=b=c").stdout)
    assert rendered == [{"role": "system", "content": "b=c {{x}}!"}]


def test_a_refusal_exits_with_3_in_a_dry_run_too(cli, local):
    serve(local, "One.")
    propose(local, "Two.")
    for options in ([], ["--dry-run"]):
        result = cli("promote", "planner@2", *options, status=3)
        assert "FAIL   evidence" in result.stderr
        assert "promptstem eval" in result.stderr
    assert cli.json("promote", "planner@2", status=3)["promoted"] is False
    assert cli.json("promote", "planner@2", "--waive", "evidence", "--reason", "Now.")["promoted"]


def test_a_policy_is_set_shown_and_satisfied(cli, local, monkeypatch):
    local.add("planner", "One.")
    cli("policy", "set", "planner", write("policy.toml", "approvals = 1"))
    assert cli.json("policy", "show", "planner") == {"approvals": 1}
    cli("promote", "planner@1", status=3)
    monkeypatch.setenv("PROMPTSTEM_ACTOR", "reviewer")
    assert cli("approve", "planner@1").stdout == "planner@1 is approved by reviewer.\n"
    cli("promote", "planner@1")


def test_every_view_tells_the_story(cli, local):
    serve(local, "Search the wiki.\nCite it.")
    score(local, 1, [0.2] * 8)
    score(
        local,
        local.add("planner", "Search the whole wiki.\nCite it.", message="Wider.").version,
        [1] * 8,
    )
    cli("promote", "planner")
    assert "Search the {+whole +}wiki." in cli("diff", "planner@1", "planner@2").stdout
    assert "scored 5.0 against 1.0" in cli("why", "planner").stdout
    assert "reworded by author" in cli("why", "planner", "--line", 1).stdout
    assert cli("blame", "planner").stdout.startswith("@1>@2  author: Wider.  1  Search")
    assert "held out 5.0  <- production" in cli("tree", "planner").stdout
    assert "Wider." in cli("show", "planner@2").stdout
    assert cli("list").stdout.split()[-3:] == ["planner", "2", "@2"]
    assert "planner@1 serves production again" in cli("rollback", "planner", "-m", "Slow.").stdout
    assert "rolled back from production to @1: Slow." in cli("log", "planner").stdout
    assert "withdrawn" in cli("withdraw", "planner").stdout
    assert cli.json("rebuild")["events"] == cli.json("verify")["events"]
    assert cli.json("migrate") == {"migrated": False}


def test_a_time_with_no_zone_is_local_and_is_shown(cli, local, monkeypatch):
    serve(local, "One.")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        result = cli("get", "planner", "--as-of", "2999-01-31 09:00")
        blamed = cli("blame", "planner", "--as-of", "2999-01-31 09:00")
    time.tzset()
    assert blamed.stderr == "As of 2999-01-31 09:00:00+05:30.\n"
    assert result.stderr == "At 2999-01-31 09:00:00+05:30, production served planner@1.\n"


@pytest.mark.parametrize("view", ["show", "why", "blame", "log"])
def test_a_terminal_is_never_sent_users_escape_codes(cli, local, view):
    local.add("planner", "Plan \x1b]0;title\x07", message="Note \x1b]0;title\x07")
    local.promote("planner", 1)
    output = cli(view, "planner").stdout
    assert r"\x1b]0;title\x07" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", "planner", "missing.md"], "does not exist"),
        (["add", "planner", "."], "is a folder"),
        (["add", "planner", "a.md", "--config", "{a}"], "not valid JSON"),
        (["add", "planner", "a.md", "--parent", "9"], "no planner@9"),
        (["add", "planner", "a.md", "-m", "\udcff"], "cannot be stored"),
        (["why", "planner", "--line", "0"], "no line 0"),
        (["log", "planner", "--env", "stagin"], "Did you mean 'staging'"),
        (["get", "planner", "--as-of", "5ms"], "is not a time"),
        (["git", "export", "a.md"], "cannot be used"),
        (["get", "planner@latest"], "like planner@7"),
        (["get", "planner@0"], "count from 1"),
        (["get", "planner", "--var", "other=1"], "value for query"),
        (["get", "planner", "--env", "Production"], "lower-case"),
        (["get", "planner@1", "--as-of", "1h"], "not both"),
        (["promote", "planner@9999999999"], "not a version number"),
        (["rollback", "planner"], "no earlier version"),
        (["rollback", "planner", "--env", "stagin"], "Did you mean 'staging'"),
        (["diff", "planner", "planner@1"], "Say which version"),
        (["log", "planner", "--limit", "0"], "limit must be"),
        (["--registry", "a.md", "add", "planner", "a.md"], "not a database"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(cli, local, arguments, cause):
    serve(local, "{{query}}")
    write("a.md", "A text that is long enough to be no database at all. " * 9)
    result = cli(*arguments, status=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert cause in result.stderr
    assert local.verify().events == 2
    assert not Path(".git").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"type": "placeholder"}]', "needs a 'name'"),
        ('[{"role": "user", "content": "Hi"}, "Hello"]', "Message 2"),
        ('{"role": "user", "content": "Hi"}', "Put it in a list"),
        ("[]", "is empty"),
    ],
)
def test_a_faulty_chat_file_is_named_and_not_taken_for_text(cli, text, cause):
    error = cli("add", "planner", write("a.json", text), status=1).stderr
    assert error.startswith("a.json")
    assert cause in error


@pytest.mark.parametrize("arguments", [["get", "planner"], ["--help"]])
def test_the_quick_commands_import_nothing_heavy(local, arguments):
    serve(local, "One.")
    command = [sys.executable, "-X", "importtime", "-m", "promptstem", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split()[-1] for line in imports.splitlines()}
    assert "click" in modules
    assert not modules & {"sqlalchemy", "alembic", "openai", "git", "numpy", "rich", "msgspec"}


def test_output_that_is_not_utf8_spells_out_what_it_cannot_hold(local):
    serve(local, "é 日")
    command = [sys.executable, "-m", "promptstem", "show", "planner"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, check=True, env=env)
    assert done.stdout.endswith(b"\xe9 \\u65e5\n")


def test_views_of_a_change_keep_to_what_changed(cli, local):
    filler = "Some more words. " * 500
    serve(local, f"{filler}Old.\nEnd.", f"{filler}New.\nEnd.", f"End.\n{filler}New.")
    story = cli("why", "planner").stdout
    assert "[-Old-]{+New+}" in story
    assert len(story) < len(filler) / 4
    assert story.endswith("Only the order or the layout changed.\n")
