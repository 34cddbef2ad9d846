"""Prompts as people keep them in files."""

from pathlib import Path

from promptstem.registry.errors import InvalidInput
from promptstem.registry.files import parse_json, read_text
from promptstem.registry.templates import Template


def read_prompt(path: Path) -> Template:
    return parse_prompt(read_text(path), str(path))


def parse_prompt(text: str, file_name: str) -> Template:
    """A `.json` list of messages is a chat prompt. Any other file is text."""
    if not file_name.lower().endswith(".json"):
        return text
    value = parse_json(text, file_name)
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        raise InvalidInput(f"{file_name} wraps its messages in an object. Keep only the list.")
    is_chat = isinstance(value, list) and all(isinstance(item, dict) for item in value)
    return value if is_chat else text
