"""`demo`: the real commands, run on simulated models."""

import shlex
import sys
import time
from contextlib import chdir, redirect_stdout
from itertools import count
from pathlib import Path

import click

from promptstem.cli.common import json_option, session, show, style
from promptstem.cli.promotion import REFUSED
from promptstem.registry.errors import InvalidInput

_REGISTRY = Path(".promptstem/registry.db")
_BUDGET = 500
_CLIENT_DELAY = 0.1  # a running client hears of a change within this many seconds
_HASTY_EDIT = "Plan the search as you see fit.\nQuestion: {{query}}"


@click.command()
@click.argument("folder", type=click.Path(path_type=Path), required=False)
@json_option
def demo(folder: Path | None) -> None:
    """Add, optimize, promote, explain and roll back a prompt, with no key and no network.

    The models are simulated. The registry is left in FOLDER, by default a new `promptstem-demo`.
    """
    folder = _empty_folder(folder)
    with chdir(folder), redirect_stdout(sys.stderr if session().json else sys.stdout):
        winner = _tell_story()
    explore = [
        f"cd {shlex.quote(str(folder))}",
        "promptstem why planner",
        "promptstem blame planner",
        "promptstem tree planner",
        "promptstem log planner",
        "promptstem runs 1 --brief",
        "promptstem serve        # the web pages: open the link that it prints",
    ]
    show(
        {"simulated": True, "registry": str(folder.resolve() / _REGISTRY), "winner": winner},
        style(
            "\nThose models were simulated. The registry is real, and yours to explore:", bold=True
        ),
        *(f"  {command}" for command in explore),
    )


def _tell_story() -> int:
    """Returns the version that is served at the end."""
    from promptstem.registry.api import Registry
    from promptstem.registry.client.client import Client
    from promptstem.simulator.server import Simulator
    from promptstem.simulator.task_files import SEED_TEXT, write_task
    from promptstem.simulator.world import WORLDS, World

    world = World(WORLDS["blog"], seed=1)
    _narrate("The planner, judge and proposer here are SIMULATED. They say nothing of real models.")
    with Simulator(world) as models:
        write_task(Path(), world, models.url, _BUDGET)
        _narrate("1. A first prompt goes into production.")
        _run("add", "planner", "seed.md", "-m", "A first draft")
        _run("promote", "planner@1")
        _narrate("2. The optimizer improves it. The winner is served only on held-out evidence.")
        _run("optimize", "task.toml", "--promote")
    with Registry(_REGISTRY.resolve()) as registry, Client(registry.location) as application:
        winner = registry.get("planner")
        before, after = world.quality(SEED_TEXT), world.quality(winner.text or "")
        _narrate(f"The true quality, which only a simulation knows: {before:.2f} -> {after:.2f}.")
        _narrate("3. Every line has a reason.")
        _run("why", "planner", "--line", "2")
        _narrate("4. A hasty edit has no evidence. It takes a waiver, and a rollback undoes it.")
        edit = str(registry.add("planner", _HASTY_EDIT, message="Simpler"))
        _run("promote", edit)
        _run("promote", edit, "--waive", "evidence", "--reason", "It looks fine")
        click.echo(f"A running application gets planner@{application.get('planner').version}.")
        _run("rollback", "planner", "-m", "It was not fine")
        time.sleep(_CLIENT_DELAY)
        click.echo(f"The same application now gets planner@{application.get('planner').version}.")
    return winner.version


def _run(*arguments: str) -> None:
    click.echo(style(f"$ promptstem {shlex.join(arguments)}", fg="cyan"))
    main = click.get_current_context().find_root().command
    status = main.main(["--registry", str(_REGISTRY.resolve()), *arguments], standalone_mode=False)
    if status not in (None, 0, REFUSED):
        raise click.exceptions.Exit(status)


def _narrate(text: str) -> None:
    click.echo(style(f"\n{text}", bold=True))


def _empty_folder(folder: Path | None) -> Path:
    if folder is None:
        names = (Path(f"promptstem-demo{f'-{n}' * (n > 1)}") for n in count(1))
        folder = next(name for name in names if not name.exists())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InvalidInput(f"{folder} is not empty. Name a new folder for the demo.")
        (folder / _REGISTRY.parent).mkdir()
    except OSError as error:
        raise InvalidInput(f"Cannot use {folder}: {error.strerror}. Name another folder.") from None
    return folder
