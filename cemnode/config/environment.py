"""Settings from variables such as CEMNODE_NODE__PORT, which win over the file's."""

import re
from collections.abc import Mapping
from typing import Any

from cemnode.config.fields import SECRET_KEYS
from cemnode.errors import ConfigError

PREFIX = "CEMNODE_"
_NAMED_BY = {"destinations": "name", "sources": "ae_title"}
_LISTS = ("outputs", "addresses", "allowed_hosts")


def apply_environment(values: dict[str, Any], environment: Mapping[str, str]) -> list[str]:
    """Changes `values`, and returns the names of the variables that did."""
    names = sorted(name for name in environment if name.startswith(PREFIX) and "__" in name)
    for name in names:
        try:
            _set(values, name.removeprefix(PREFIX).split("__"), environment[name])
        except (AttributeError, TypeError, ValueError):
            raise ConfigError(f"{name} names no setting") from None
    return names


def _set(table: dict[str, Any], path: list[str], text: str) -> None:
    if naming_key := _NAMED_BY.get(path[0].lower()):
        kind, name, *path = path
        entries = table.setdefault(kind.lower(), [])
        matches = [each for each in entries if _spelled(each.get(naming_key)) == _spelled(name)]
        if matches:
            table = matches[0]
        else:
            table = {naming_key: name.lower() if naming_key == "name" else name}
            entries.append(table)
    *parents, key = map(str.lower, path)
    for parent in parents:
        table = table.setdefault(parent, {})
    if (secret := key.removesuffix("_file")) in SECRET_KEYS:
        table.pop(secret, None)
        table.pop(f"{secret}_file", None)
    table[key] = [part.strip() for part in text.split(",")] if key in _LISTS else text


def _spelled(name: object) -> str:
    return re.sub(r"\W", "_", str(name)).upper()
