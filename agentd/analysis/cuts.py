"""The fewest agents without whom each state is undetermined.

A state is undetermined without the agents S if some change x of the states moves it, and moves no
reading of any other agent. Every such x has a first row that it moves. So take each row in turn as
the *target*, with all earlier rows held still, and look for the smallest S that let it move.

The row most nearly parallel to the target is either held still too, and projected out of every
other, or its agent joins S. A branch ends when the rows held still explain the target, and finds a
cut when no row is left that could. Among sparse rows a few nearby ones explain any target, so this
visits a tiny share of the subsets.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agentd.arrays import Floats, Indices, Mask
from agentd.estimators.regression.fit import balanced, lengths, shape_of

CUT_SEARCH_WORK = 2_000_000_000  # coefficients visited for one network and one value of `faults`
_STEP_WORK = 20_000  # what a step costs besides its coefficients
_ZERO = 1e-7  # what is left of a unit row that the others explain

Cut = tuple[int, ...]


class Undecided(Exception):
    """The search has used up its budget."""


class _Branch(NamedTuple):
    rows: Floats  # those still to be decided, less what the rows held still explain
    owners: Indices
    target: Floats
    cut: Cut
    spared: frozenset[int]  # agents that are not to join the cut
    held: int | None = None  # a row that is yet to be projected out


class CutSearch:
    def __init__(self) -> None:
        self._work = 0

    def cuts(self, rows: Floats, owners: Indices, most: int) -> Iterator[tuple[Cut, Mask]]:
        """Sets of at most `most` agents, each with states that it leaves undetermined.

        Each state that has such a set comes with a smallest one. Raises `Undecided`.
        """
        if not len(rows):
            yield (), np.ones(rows.shape[1], bool)
            return
        self._spend(rows.size * min(rows.shape) // 4)
        shape = shape_of(rows)
        if shape.undetermined.any():
            yield (), shape.undetermined
        # Rows whose leverages sum to less than 1 cannot take any rank with them.
        leverages = np.bincount(owners, lengths(shape.basis) ** 2)
        if np.sort(leverages)[::-1][:most].sum() < 1 - _ZERO:
            return
        rows = balanced(rows)
        while len(rows):
            first = int(owners[0])
            others = owners != first
            root = _Branch(rows[others], owners[others], rows[0], (first,), frozenset())
            yield from self._freeing(root, most)
            rows, owners, _ = self._hold(rows, owners, 0)

    def _freeing(self, root: _Branch, most: int) -> Iterator[tuple[Cut, Mask]]:
        branches = [root]
        while branches:
            rows, owners, target, cut, spared, held = branches.pop()
            if held is not None:
                rows, owners, still = self._hold(rows, owners, held)
                target = target - (target @ still) * still
            if (length := float(lengths(target))) < _ZERO:
                continue
            self._spend(rows.size)
            cosines = np.abs(rows @ target) / (lengths(rows) * length)
            if cosines.max(initial=0) < _ZERO:
                yield tuple(sorted(cut)), np.abs(target) > _ZERO * length / 100
                continue
            # A row parallel to the target explains it alone, so its agent has to go.
            forced = set(owners[cosines > 1 - _ZERO**2].tolist())
            if not forced:
                agent = int(owners[nearest := int(cosines.argmax())])
                branches.append(_Branch(rows, owners, target, cut, spared | {agent}, nearest))
                forced = {agent}
            if len(cut) + len(forced) <= most and forced.isdisjoint(spared):
                rest = ~np.isin(owners, list(forced), kind="sort")
                branches.append(_Branch(rows[rest], owners[rest], target, (*cut, *forced), spared))

    def _hold(self, rows: Floats, owners: Indices, row: int) -> tuple[Floats, Indices, Floats]:
        """The rows that `row` does not wholly explain, less what it does; and its direction."""
        self._spend(2 * rows.size)
        still = rows[row] / lengths(rows[row])
        rows = rows - np.outer(rows @ still, still)
        left = lengths(rows) > _ZERO
        return rows[left], owners[left], still

    def _spend(self, coefficients: int) -> None:
        self._work += _STEP_WORK + coefficients
        if self._work > CUT_SEARCH_WORK:
            raise Undecided
