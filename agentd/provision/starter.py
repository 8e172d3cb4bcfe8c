"""A first network file."""

from pathlib import Path

from agentd import durable, examples


def write_starter(path: Path, example: str | None) -> None:
    if example is None:
        text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    else:
        text = examples.text(example.removeprefix(examples.PREFIX))
    with durable.writing(path):
        durable.create(path, text, 0o666)
