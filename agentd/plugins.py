"""Finds estimators, sensors, attacks and aggregation rules by name, importing only what is used."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from agentd.errors import suggest


def find(name: str, built_in: Mapping[str, str], what: str) -> Any:
    """The object that `built_in` lists under `name`, or the user's own `module:attribute`."""
    if name in built_in:
        return resolve_name(built_in[name])
    if ":" not in name:
        raise ValueError(f"there is no {what} {name!r}; {suggest(name, built_in)}")
    try:
        return resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise ValueError(
            f"cannot load the {what} {name!r} ({type(error).__name__}: {error}); "
            "install its module or put its folder on PYTHONPATH"
        ) from error
