"""Who hears whom, and the percolation that every robustness check shares."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from agentd.arrays import Indices, Mask

UNPLACED = -1


class Graph:
    """A directed graph on agents 0..n-1. `hears[i]` lists whom i listens to, and never i."""

    def __init__(self, hears: Sequence[Indices]) -> None:
        self.hears = hears

    @classmethod
    def complete(cls, size: int) -> Self:
        return cls([ring(agent, size, size) for agent in range(size)])

    def __len__(self) -> int:
        return len(self.hears)

    @cached_property
    def degrees(self) -> Indices:
        """How many each agent hears."""
        return np.array([len(heard) for heard in self.hears])

    @cached_property
    def listeners(self) -> list[Indices]:
        """Who hears each agent."""
        speakers = np.concatenate(self.hears)
        listeners = np.repeat(np.arange(len(self)), self.degrees)
        ends = np.bincount(speakers, minlength=len(self)).cumsum()
        return np.split(listeners[np.argsort(speakers, kind="stable")], ends[:-1])

    def percolate(self, sources: Mask, needed: int, *, force: bool = False) -> Indices:
        """Each agent's level: 0 for a source, else the first at which it hears `needed` placed.

        The graph is strongly `needed`-robust from `sources` exactly when nobody stays UNPLACED.
        With `force`, a stall places those who hear the most placed agents, so everyone has a level.
        """
        levels = np.full(len(self), UNPLACED)
        placed_heard = np.zeros(len(self), np.intp)
        newly, level = np.flatnonzero(sources), 0
        while True:
            levels[newly] = level
            waiting = levels == UNPLACED
            if not waiting.any():
                return levels
            if newly.size:
                audience = np.concatenate([self.listeners[agent] for agent in newly.tolist()])
                placed_heard += np.bincount(audience, minlength=len(self))
            bar = min(needed, placed_heard[waiting].max()) if force else needed
            newly, level = np.flatnonzero(waiting & (placed_heard >= bar)), level + 1
            if not newly.size:
                return levels


def ring(agent: int, size: int, reach: int) -> Indices:
    """The agents within `reach` places of `agent`, on a ring of `size`."""
    if 2 * reach + 1 >= size:
        return np.delete(np.arange(size), agent)
    return np.sort((agent + np.delete(np.arange(-reach, reach + 1), reach)) % size)
