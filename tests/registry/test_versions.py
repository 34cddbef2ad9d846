import multiprocessing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from promptstem import InvalidInput, NotFound, Registry, Unavailable, redact
from support import serve


def test_the_same_content_twice_is_the_same_version(registry):
    first = registry.add("planner", "Plan.", config={"a": 1, "b": 2})
    again = registry.add("planner", "Plan.", config={"b": 2, "a": 1})
    assert (first.version, first.created, again.version, again.created) == (1, True, 1, False)
    assert registry.verify().events == 1


def test_another_config_is_a_new_version_and_the_old_keeps_its_own(registry):
    registry.add("planner", "Plan.", config={"model": "large"})
    assert registry.add("planner", "Plan.", config={"model": "small"}).version == 2
    assert registry.get("planner", 1).config == {"model": "large"}


def test_the_order_of_a_schemas_properties_is_kept(registry):
    registry.add("planner", "Plan.", config={"schema": {"why": 1, "answer": 2}})
    assert list(registry.get("planner", 1).config["schema"]) == ["why", "answer"]


def test_prompts_are_numbered_apart(registry):
    assert [registry.add(name, "Same.").version for name in ("a", "A", "a/b")] == [1, 1, 1]
    assert [prompt.name for prompt in registry.prompts()] == ["A", "a", "a/b"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"])))
def test_any_text_comes_back_as_it_went_in(registry, text):
    text = f" %s ?\r\n{text}\\ "
    assert registry.get("it's 100%?", registry.add("it's 100%?", text).version).text == text


def test_a_prompt_of_a_megabyte_works(registry):
    text = "".join(f"Rule {n} holds for {{{{q}}}}.\n" for n in range(40_000))
    serve(registry, text, f"{text}One more.")
    assert registry.get("planner").text == f"{text}One more."
    assert [line.version for line in registry.blame("planner")[-2:]] == [1, 2]


def test_an_edit_inherits_config_defaults_and_literal_braces(registry):
    registry.add(
        "planner", "{{a}} {{b}} {{x}}", config={"m": 1}, variables=["a", "b"], defaults={"b": "2"}
    )
    edit = registry.add("planner", "{{a}} {{b}} {{x}} {{c}}")
    assert (edit.parents, edit.config, edit.defaults) == ((1,), {"m": 1}, {"b": "2"})
    assert edit.variables == ("a", "b", "c")


def test_the_parent_is_the_closest_of_the_served_and_the_last_written(registry):
    serve(registry, "Search the wiki for the answer.")
    registry.add("planner", "Write a poem about rain.")
    assert registry.add("planner", "Search the wiki for an answer.").parents == (1,)
    assert registry.add("planner", "Search the wiki for an answer now.").parents == (3,)
    assert registry.add("planner", "Search.", parent=2).parents == (2,)


def test_an_edit_does_not_inherit_settings_that_text_was_erased_from(local):
    local.add("planner", "Plan.", config={"user": "s3cret"})
    redact(local, "s3cret", reason="A leak.")
    with pytest.raises(InvalidInput, match="anew"):
        local.add("planner", "Plan well.")
    assert local.add("planner", "Plan well.", config={}).parents == (1,)


def test_nothing_serves_the_newest(registry):
    registry.add("planner", "Plan.")
    with pytest.raises(NotFound, match="production serves no version"):
        registry.get("planner")


def test_an_unknown_name_or_number_says_what_exists(registry):
    registry.add("planner", "Plan.")
    with pytest.raises(NotFound, match="Did you mean 'planner'"):
        registry.get("Planer")
    with pytest.raises(NotFound, match="last version is 1"):
        registry.get("planner", 2)


@pytest.mark.parametrize("name", ["", " a", "a@1", "a\nb", "\x1b[2J", "../a", "a//b", "a" * 201, 7])
def test_a_bad_name_creates_no_registry(sqlite_location, name):
    with pytest.raises(InvalidInput):
        Registry(sqlite_location).add(name, "Plan.")
    assert not Path(sqlite_location).exists()


def test_only_a_valid_first_write_creates_a_registry(registry):
    for attempt in (
        registry.prompts,
        lambda: registry.promote("planner", 1),
        lambda: registry.add("planner", "Plan.", parent=3),
        registry.verify,
    ):
        with pytest.raises(Unavailable, match="There is no registry"):
            attempt()


def add_texts(location, writer):
    with Registry(location) as registry:
        return [registry.add("planner", f"Text {n} of {writer}.").version for n in range(25)]


def test_eight_processes_create_and_fill_one_registry(registry, location):
    with multiprocessing.get_context("fork").Pool(8) as pool:
        added = pool.starmap(add_texts, [(location, writer) for writer in range(8)])
    assert sorted(number for numbers in added for number in numbers) == list(range(1, 201))
    assert registry.verify().events == 200


def test_a_message_is_a_text(local):
    with pytest.raises(InvalidInput, match="must be a text"):
        local.add("planner", "One.", message=5)
