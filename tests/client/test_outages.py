import time
from pathlib import Path

import pytest

from promptstem import NotFound, Unavailable
from support import serve


def test_an_outage_serves_the_last_known_version_as_stale_and_logs_once(
    registry, outage, new_client, eventually, caplog
):
    serve(registry, "One.", "Two.")
    client = new_client(outage.location)
    for outages in (1, 2):
        served = client.get("planner").version
        outage.begin()
        eventually(lambda: client.get("planner").stale)
        serve(registry, f"During outage {outages}.")
        time.sleep(0.1)
        assert client.get("planner", fallback="Spare.").version == served
        assert caplog.text.count("Serving stale prompts") == outages
        outage.end()
        eventually(lambda: not client.get("planner").stale)
        assert client.get("planner").text == f"During outage {outages}."


@pytest.mark.parametrize("location", ["postgres"], indirect=True)
def test_a_registry_that_hangs_is_an_outage(registry, outage, new_client, eventually):
    serve(registry, "One.", "Two.")
    client = new_client(outage.location)
    client.get("planner")
    outage.hang()
    registry.rollback("planner")
    eventually(lambda: client.get("planner").stale)
    assert client.get("other", fallback="Spare.").text == "Spare."
    outage.end()
    eventually(lambda: client.get("planner").version == 1)


def test_a_cache_folder_starts_a_client_during_an_outage(registry, outage, new_client, eventually):
    serve(registry, "One.")
    registry.add("planner", "Two.", config={"model": "small"})
    registry.promote("planner", 2, canary=50)

    def answers(client):
        prompts = [client.get("planner", 2), *(client.get("planner", key=n) for n in range(20))]
        return [(prompt.text, prompt.config, prompt.reason) for prompt in prompts]

    with new_client(outage.location, cache_dir="cache") as earlier:
        before = answers(earlier)
    outage.begin()
    client = new_client(outage.location, cache_dir="cache")
    assert answers(client) == before
    assert client.get("planner", key=1, fallback="Spare.").stale
    with pytest.raises(Unavailable):
        client.get("planner", env="staging")
    registry.promote("planner", 2)
    outage.end()
    eventually(lambda: client.get("planner").version == 2)


def test_an_outage_does_not_bring_back_a_withdrawn_prompt(registry, outage, new_client):
    serve(registry, "One.")
    running = new_client(outage.location, cache_dir="cache")
    running.get("planner")
    registry.withdraw("planner")
    time.sleep(0.1)
    with pytest.raises(NotFound):
        running.get("planner")
    outage.begin()
    for client in (running, new_client(outage.location, cache_dir="cache")):
        with pytest.raises(NotFound, match="withdrawn"):
            client.get("planner", fallback="Spare.")


def test_a_fallback_starts_a_client_during_an_outage(registry, outage, new_client, eventually):
    serve(registry, "One.")
    outage.begin()
    client = new_client(outage.location)
    prompt = client.get("planner", key=1, fallback="Plan {{query}}.")
    assert (prompt.version, prompt.reason, prompt.stale) == (None, "fallback", True)
    assert prompt.render(query="x") == "Plan x."
    client.report(prompt, score=1)
    assert (client.flush(), client.dropped) == (True, 0)
    outage.end()
    eventually(lambda: client.get("planner", fallback="Spare.").version == 1)


@pytest.mark.parametrize("template", ["{{a}} {{b}}", [{"role": "user", "content": "{{a}} {{b}}"}]])
def test_the_json_of_get_is_a_fallback_with_its_config(local, cli, new_client, template):
    version = local.add("planner", template, config={"model": "small"}, variables=["a"])
    prompt = new_client("missing.db").get("planner", fallback=cli.json("get", "planner@1"))
    assert prompt.request(a=1) == version.request(a=1)


def test_a_fallback_does_not_hide_a_misspelt_name(local, new_client):
    serve(local, "One.")
    with pytest.raises(NotFound, match="Did you mean 'planner'"):
        new_client().get("planer", fallback="Spare.")


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("damage", [b"", b'{"move": 1}', b"\xff\xfe", b'"\xff"', b"[]"])
def test_a_damaged_cache_file_is_passed_over(registry, outage, new_client, damage):
    serve(registry, "One.")
    new_client(outage.location, cache_dir="cache").get("planner")
    next(Path("cache").iterdir()).write_bytes(damage)
    outage.begin()
    client = new_client(outage.location, cache_dir="cache")
    assert client.get("planner", fallback="Spare.").text == "Spare."


def test_registries_that_share_a_cache_folder_are_kept_apart(local, new_client):
    serve(local, "One.")
    new_client(cache_dir="cache").get("planner")
    with pytest.raises(Unavailable):
        new_client("other.db", cache_dir="cache").get("planner")


def test_a_cache_folder_that_cannot_be_written_stops_nothing(local, new_client, caplog):
    serve(local, "One.")
    Path("file").touch()
    client = new_client(cache_dir="file")
    assert client.get("planner").text == client.get("planner", 1).text == "One."
    assert caplog.text.count("Cannot keep prompts") == 1
