"""The bundled network files: every .toml in this folder, and the paper's experiment."""

from pathlib import Path

from agentd.errors import UsageError, suggest
from agentd.examples.energy import energy

PREFIX = "example:"
_LIARS = {"energy": 2, **{f"energy-{liars}": liars for liars in range(1, 6)}}


def _files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def text(name: str) -> str:
    if name in _LIARS:
        return energy(_LIARS[name])
    files = _files()
    if name not in files:
        raise UsageError(f"there is no example {name!r}; {suggest(name, [*_LIARS, *files])}")
    return files[name].read_text(encoding="utf-8")
