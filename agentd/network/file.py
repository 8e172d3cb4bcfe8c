"""Parses a network file and applies overrides to it."""

import tomllib
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from agentd.errors import FileError, UsageError
from agentd.network import Network
from agentd.network.build import build_network


def parse_network(text: str, path: Path, overrides: Mapping[str, object]) -> Network:
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise FileError(path, "", "lists or tables are nested too deeply") from None
    except ValueError as error:
        raise FileError(path, "", f"not valid TOML: {error}") from None
    for key, value in overrides.items():
        _override(document, key, value)
    return build_network(document, path)


def parse_value(text: str) -> object:
    """A value typed on the command line: TOML where it is that, else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _override(table: Any, key: str, value: object) -> None:
    try:
        [(step, rest)] = tomllib.loads(f"{key} = 0").items()
        while rest != 0:
            table = table.setdefault(step, {})
            [(step, rest)] = rest.items()
        table[step] = deepcopy(value)
    except (ValueError, TypeError, AttributeError):
        raise UsageError(
            f"cannot set {key!r}: give a key with its tables before it, as in model.drift"
        ) from None
