"""Loads a network file together with the parts of it that plug-ins define."""

from collections.abc import Mapping
from pathlib import Path

from agentd import examples, limits, sensors
from agentd.network import Network
from agentd.network.file import parse_network
from agentd.network.text import read_text


def load(path: str | Path, overrides: Mapping[str, object] | None = None) -> Network:
    """Read a network file, or a bundled one called `example:NAME`. Raises `FileError`.

    `overrides` maps dotted keys to values, as `--set` does: `{"model.literal": True}`.
    """
    if str(path).startswith(examples.PREFIX):
        text = examples.text(str(path).removeprefix(examples.PREFIX))
    else:
        text = read_text(Path(path), limits.NETWORK_FILE_BYTES)
    network = parse_network(text, Path(path), overrides or {})
    sensors.validate(network)
    return network
