"""Turns a table of settings into a frozen Struct, with errors that name the setting."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from promptstem.registry.errors import InvalidInput
from promptstem.registry.names import did_you_mean

T = TypeVar("T")

_TYPE_NAMES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


class InvalidSetting(InvalidInput, ValueError):
    """Raised in `__post_init__`, this comes out of `parse_settings` with the table's name."""


def parse_settings(data: dict[str, Any], kind: type[T], source: str) -> T:
    """Validate `data`, which came from the file `source`.

    Keys and fixed choices match in any letter case, and with `-` for `_`. An unknown key is an
    error. A dict field marked with `flat` collects its keys from the table around it.
    """
    try:
        return msgspec.convert(_respell(data, inspect.type_info(kind), ""), kind, dec_hook=_to_path)
    except (msgspec.ValidationError, InvalidSetting) as error:
        raise InvalidSetting(f"{source}: {_explain(error)}") from None


def check_fields(settings: msgspec.Struct) -> None:
    """Hold a Struct that was built in Python to its annotations. Call it in `__post_init__`."""
    for field in msgspec.structs.fields(settings):
        kind = inspect.type_info(field.type)
        value = _respell(getattr(settings, field.name), kind, f"{field.name}.")
        try:
            converted = msgspec.convert(value, field.type, dec_hook=_to_path)
        except msgspec.ValidationError as error:
            raise InvalidSetting(_explain(error, field.name)) from None
        msgspec.structs.force_setattr(settings, field.name, converted)


def flat(keys: type[msgspec.Struct]) -> msgspec.Meta:
    """Marks a dict field whose entries, the fields of `keys`, are written in its parent table."""
    return msgspec.Meta(extra={"flat": keys})


def fold_name(name: str) -> str:
    """A key or a column's name, without what people vary when they type one."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def suggest(name: str, known: Collection[str]) -> str:
    """The sentence that follows "there is no such name"."""
    return did_you_mean(name, known).strip() or f"Choose from {', '.join(map(repr, known))}."


def _respell(value: Any, kind: inspect.Type, where: str) -> Any:
    """`value` with its keys and fixed choices spelt as `kind` spells them."""
    match kind, value:
        case inspect.Metadata(), _:
            return _respell(value, kind.type, where)
        case inspect.UnionType(), _:
            for member in kind.types:
                value = _respell(value, member, where)
            return value
        case inspect.StructType(), dict():
            return _respell_table(value, kind, where)
        case inspect.DictType(), dict():
            return {k: _respell(v, kind.value_type, f"{where}{k}.") for k, v in value.items()}
        case inspect.CollectionType(), list():
            return [_respell(item, kind.item_type, where) for item in value]
        case inspect.LiteralType(), str():
            choices = {fold_name(str(choice)): choice for choice in kind.values}
            if fold_name(value) not in choices:
                hint = suggest(value, [str(choice) for choice in kind.values])
                raise InvalidSetting(f"{where.rstrip('.')} has no such choice. {hint}")
            return choices[fold_name(value)]
    return value


def _respell_table(table: dict[str, Any], kind: inspect.StructType, where: str) -> dict[str, Any]:
    known = _known_keys(kind)
    result: dict[str, Any] = {}
    for key, value in table.items():
        if fold_name(key) not in known:
            hint = suggest(key, [field.encode_name for field, _ in known.values()])
            raise InvalidSetting(f"there is no setting {where + key!r}. {hint}")
        field, group = known[fold_name(key)]
        target = result.setdefault(group, {}) if group else result
        if field.encode_name in target:
            raise InvalidSetting(f"{where}{field.encode_name} is set twice. Remove one.")
        target[field.encode_name] = _respell(value, field.type, f"{where}{field.encode_name}.")
    return result


def _known_keys(kind: inspect.StructType) -> dict[str, tuple[inspect.Field, str | None]]:
    """Each key that a table may hold, and the `flat` field that collects it, if one does."""
    known: dict[str, tuple[inspect.Field, str | None]] = {}
    for field in kind.fields:
        match field.type:
            case inspect.Metadata(extra={"flat": keys}):
                members = inspect.type_info(keys)
                assert isinstance(members, inspect.StructType)
                known |= {member.name: (member, field.name) for member in members.fields}
            case _:
                known[fold_name(field.encode_name)] = (field, None)
    return known


def _explain(error: Exception, root: str = "") -> str:
    """Reword msgspec's message, such as "Expected `int`, got `str` - at `$.search.seed`"."""
    cause, _, path = str(error).partition(" - at `$")
    where = (root + path.rstrip("`")).lstrip(".")
    if missing := re.match(r"Object missing required field `(.+)`", cause):
        return f"{where}.{missing[1]} is missing. Add it.".lstrip(".")
    if expected := re.match(r"Expected `(\w+)[^`]*`([^,]*)", cause):
        return f"{where} must be {_TYPE_NAMES.get(expected[1], expected[1])}{expected[2]}."
    return f"{where}: {cause.rstrip('.')}." if where else cause


def _to_path(kind: type, value: Any) -> Path:
    if kind is Path and isinstance(value, str | Path):
        return Path(value)
    raise TypeError("Expected `str`")
