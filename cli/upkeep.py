"""`verify`, `rebuild` and `migrate`."""

import click

from promptstem.cli.common import json_option, open_registry, show


@click.command()
@json_option
def verify() -> None:
    """Check every hash of the log, the content that it names and the tables made from it."""
    verified = open_registry().verify()
    show(verified, f"All {verified.events:,} events are whole. The head is {verified.head}.")


@click.command()
@json_option
def rebuild() -> None:
    """Recreate the indexed tables from the log."""
    events = open_registry().rebuild()
    show({"events": events}, f"Rebuilt the tables from {events:,} events.")


@click.command()
@json_option
def migrate() -> None:
    """Upgrade the database's schema. SQLite is also upgraded whenever it is opened."""
    migrated = open_registry().migrate()
    show({"migrated": migrated}, "Upgraded." if migrated else "The schema is up to date.")
