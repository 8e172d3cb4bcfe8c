"""Reads the user's text files."""

from pathlib import Path

from agentd.errors import FileError


def read_text(path: Path, most_bytes: int) -> str:
    """The file's text, with no byte-order mark and with Unix line ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(most_bytes + 1)
    except OSError as error:
        raise FileError(path, "", f"cannot read it: {error.strerror}") from None
    except ValueError:
        raise FileError(path, "", "not UTF-8 text; save it as UTF-8") from None
    if len(text) > most_bytes:
        raise FileError(path, "", f"larger than the limit of {most_bytes // 2**20} MiB")
    if "\0" in text:
        raise FileError(path, "", "not UTF-8 text (it may be UTF-16); save it as UTF-8")
    return text
