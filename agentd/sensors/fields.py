"""Numbers in what a device says: bare, in columns, or in JSON."""

import json
import re
from collections.abc import Sequence

from agentd.network.validation import OneOrMany
from agentd.sensors.contract import Fault, Position, Reading

# Narrower than float(), which also takes nan, inf and 1_0.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SEPARATOR = re.compile(r" *[,;\t] *| +")
_SWITCH = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}
ABSENT = object()

Columns = OneOrMany[Position]


def number(given: object) -> float | Fault:
    """Text or a JSON value as a number. A switch is 1 or 0."""
    text = given.strip() if isinstance(given, str) else json.dumps(given)
    if _NUMBER.fullmatch(text):
        return float(text)
    if (switch := _SWITCH.get(text.lower())) is not None:
        return switch
    return Fault(f"{text[:40]!r} is not a number" if text else "the reading is empty")


def columns(line: str, chosen: Sequence[int], width: int) -> list[Reading]:
    """The chosen cells of a line. With none chosen it must have `width`: 21,5 is never 21."""
    cells = _SEPARATOR.split(line.strip(" \r\n"))
    if len(cells) < max(chosen) if chosen else len(cells) != width:
        wanted = f"at least {max(chosen)}" if chosen else f"{width}; `columns` can choose"
        raise Fault(f"{line.strip()[:60]!r} has {len(cells)} column(s), not {wanted}")
    return [number(cell) for cell in ([cells[c - 1] for c in chosen] if chosen else cells)]


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise Fault(f"{text[:60]!r} is not JSON") from None


def lookup(document: object, path: str) -> object:
    """What stands at a dotted path, or ABSENT. A key may itself hold dots."""
    while True:
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        if not isinstance(document, dict):
            return ABSENT
        if path in document:
            return document[path]
        key = max((key for key in document if path.startswith(f"{key}.")), key=len, default=None)
        if key is None:
            return ABSENT
        document, path = document[key], path[len(key) + 1 :]


def json_number(document: object, path: str) -> float | Fault:
    if (found := lookup(document, path)) is ABSENT:
        return Fault(f"there is no {path!r} in {json.dumps(document)}")
    return number(found)
