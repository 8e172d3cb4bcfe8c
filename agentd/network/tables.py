"""CSV files as people save them: any common separator, a title, empty rows, decimal commas."""

import csv
import io
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

from agentd import limits
from agentd.errors import FileError, suggest
from agentd.network.text import read_text

Column = str | int  # a heading, or a position counted from 1
Line = tuple[int, list[str]]

_SEPARATORS = "\t;|,"  # the comma last, since it may be a decimal mark among the others
_HEAD_LINES = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_DATUM = re.compile(r"\d|^(err.*|fail.*|[+-]?(nan|inf.*)|#?n/?a|null|none|missing)$", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class Sheet:
    """Chosen columns of a CSV file, without its title, its headings and its empty rows."""

    def __init__(self, path: Path, columns: Sequence[Column]) -> None:
        self._path = path
        self._columns = columns
        self._separator, lines = _split(read_text(path, limits.CSV_BYTES), path)
        if not lines:
            raise FileError(path, "", "is empty")
        start = self._header_line(lines)
        header = lines[start][1] if start >= 0 else []
        self._places = [self._place(column, header) for column in columns]
        self._lines = [line for line in lines[start + 1 :] if line[1] != header]
        if not self._lines:
            raise FileError(path, "", "has no rows of data")
        for number, cells in self._lines:
            if header and any(cells[len(header) :]):
                raise FileError(
                    path,
                    f"line {number}",
                    "has more cells than there are headings; put quotes round a cell that "
                    f"holds {self._separator!r}",
                )
        if not header and max(self._places) >= (width := max(len(c) for _, c in self._lines)):
            raise FileError(path, "", f"has only {width} columns")

    def trim_notes(self) -> None:
        """Drop lines of words alone from before and after the data: a row of units, a footer."""
        rows = [i for i, (_, cells) in enumerate(self._lines) if any(map(_DATUM.search, cells))]
        if rows:
            self._lines = self._lines[rows[0] : rows[-1] + 1]

    @property
    def line_numbers(self) -> list[int]:
        return [number for number, _ in self._lines]

    def text(self, column: int) -> list[str]:
        """The cells of the `column`-th chosen column."""
        place = self._places[column]
        return [cells[place] if place < len(cells) else "" for _, cells in self._lines]

    def numbers(self, column: int) -> list[float]:
        """The same as numbers. An empty cell, or a word such as ERROR, is NaN."""
        cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in self.text(column)]
        values = []
        for (number, _), cell in zip(self._lines, cells, strict=True):
            if _NUMBER.fullmatch(cell):
                values.append(float(cell.replace(",", ".")))
            elif any(map(str.isdigit, cell)) and not cell.startswith("#"):  # as in #DIV/0!
                raise self._bad_cell(number, column, cell, "is not a plain number")
            else:
                values.append(math.nan)
        self._refuse_thousands(column, cells)
        return values

    def _refuse_thousands(self, column: int, cells: list[str]) -> None:
        """1,234 is a decimal only where another cell shows that the comma is the decimal mark."""
        marked = {
            mark: [c for c in cells if mark in c and _NUMBER.fullmatch(c)] for mark in (",", ".")
        }
        for mark, other in (",."), (".,"):
            doubtful = mark == "," or marked[other]
            if doubtful and marked[mark] and all(map(_MAYBE_THOUSANDS.fullmatch, marked[mark])):
                cell = marked[mark][0]
                number = self._lines[cells.index(cell)][0]
                raise self._bad_cell(number, column, cell, "may be thousands or a decimal")

    def _bad_cell(self, number: int, column: int, cell: str, problem: str) -> FileError:
        return FileError(
            self._path,
            f"line {number}, column {self._columns[column]!r}",
            f"{cell[:40]!r} {problem}; write it as in 1234.5, with no unit or separator",
        )

    def _header_line(self, lines: list[Line]) -> int:
        """The place of the last line before the data: -1 where the data come first."""
        head = [cells for _, cells in lines[:_HEAD_LINES]]
        if wanted := {_fold(column) for column in self._columns if isinstance(column, str)}:
            scores = [(len(wanted & set(map(_fold, cells))), len(cells)) for cells in head]
            return scores.index(max(scores))
        numeric = [any(map(_NUMBER.fullmatch, cells)) for cells in head]
        return numeric.index(True) - 1 if any(numeric) else 0

    def _place(self, column: Column, header: list[str]) -> int:
        if isinstance(column, int):
            return column - 1
        places = [i for i, heading in enumerate(header) if heading == column] or [
            i for i, heading in enumerate(header) if _fold(heading) == _fold(column)
        ]
        if len(places) > 1:
            raise FileError(self._path, "", f"has two columns headed {column!r}; rename one")
        if not places:
            headless = all(_NUMBER.fullmatch(cell) for cell in header if cell)
            remedy = "it has no headings, so add them" if headless else suggest(column, header)
            raise FileError(self._path, "", f"has no column {column!r}; {remedy}")
        return places[0]


def _fold(heading: str) -> str:
    return re.sub(r"[\s_]+", " ", heading).strip().casefold()


@lru_cache(maxsize=1)  # many agents read their columns from one file
def _split(text: str, path: Path) -> tuple[str, list[Line]]:
    head = list(islice(filter(str.strip, io.StringIO(text)), _HEAD_LINES))
    separator = next(
        (mark for mark in _SEPARATORS if 2 * sum(mark in line for line in head) > len(head)), ","
    )
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise FileError(path, f"line {reader.line_num}", f"not valid CSV: {error}") from None
    return separator, [line for line in lines if any(line[1]) and not line[1][0].startswith("# ")]
