"""Whether every agent reaches every other in so many hops, whichever f agents are removed.

That is NP-hard to decide, so two quick proofs settle most pairs, for all origins at once, and an
exact search with a budget takes the rest. Matrices here are (listeners, origins).
"""

from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from agentd.analysis.bitgraph import BitGraph, each, is_complete, to_mask
from agentd.arrays import Indices, Mask
from agentd.network.graph import Graph

SEARCH_STEPS = 500_000  # agents visited by the exact search, before it gives up
_COUNTED_HOPS = 8  # each is a dense matrix product
_SHUFFLES = 3


class Gap(NamedTuple):
    """A pair of agents that is not proved to stay in reach."""

    origin: int
    listener: int
    removed: tuple[int, ...] | None  # who parts them; None where the search gave up


def find_gap(graph: Graph, faults: int, hops: int) -> Gap | None:
    if is_complete(graph):
        return None
    search = _Search(graph, faults, hops)
    direct = np.eye(len(graph), dtype=bool)
    for row, heard in zip(direct, graph.hears, strict=True):
        row[heard] = True
    if gap := search.starved():
        return gap
    doubtful = ~direct
    for proved in _proofs(graph, direct, faults, hops):
        doubtful &= ~proved
        if not doubtful.any():
            return None
        listener = int(doubtful.sum(axis=1).argmax())  # a real gap spares the other proofs
        origins = np.flatnonzero(doubtful[listener])
        if (
            gap := search.gap(int(origins[len(origins) // 2]), listener)
        ) and gap.removed is not None:
            return gap
    gaps = (search.gap(int(origin), int(listener)) for listener, origin in np.argwhere(doubtful))
    return next(filter(None, gaps), None)


def _proofs(graph: Graph, direct: Mask, faults: int, hops: int) -> Iterator[Mask]:
    order = np.arange(len(graph))
    yield _by_teams(graph, order % (faults + 1), faults, hops)
    yield _by_counting(direct, faults, min(hops, _COUNTED_HOPS))
    for seed in range(_SHUFFLES):
        teams = np.random.default_rng(seed).permutation(order) % (faults + 1)
        yield _by_teams(graph, teams, faults, hops)


def _by_teams(graph: Graph, teams: Indices, faults: int, hops: int) -> Mask:
    """Of f+1 teams one loses nobody, so a pair is safe if each team alone can relay for it."""
    size = len(graph)
    direct = BitGraph(graph).hears
    proved = [(1 << size) - 1] * size
    for team in range(faults + 1):
        on_team = teams == team
        relays = [heard[on_team[heard]].tolist() for heard in graph.hears]
        mates, known = np.flatnonzero(on_team).tolist(), direct.copy()
        for _ in range(hops - 2):
            grown = {i: reduce(or_, map(known.__getitem__, relays[i]), known[i]) for i in mates}
            if all(known[mate] == origins for mate, origins in grown.items()):
                break
            for mate, origins in grown.items():
                known[mate] = origins
        for agent, heard in enumerate(relays):
            proved[agent] &= reduce(or_, map(known.__getitem__, heard), 0) if hops > 1 else 0
        if not any(proved):
            break
    return np.array([to_mask(origins, size) for origins in proved])


def _by_counting(direct: Mask, faults: int, hops: int) -> Mask:
    """Whoever hears f+1 agents that are sure of a message gets it one hop later."""
    hears, sure = direct.astype(np.float32), direct
    for _ in range(hops - 1):
        grown = sure | (hears @ sure.astype(np.float32) > faults)
        if grown.all() or (grown == sure).all():
            return grown
        sure = grown
    return sure


class _Search:
    """Whoever parts a pair must remove an agent of its shortest path, so try each in turn."""

    def __init__(self, graph: Graph, faults: int, hops: int) -> None:
        self._graph, self._faults, self._hops = BitGraph(graph), faults, hops
        self._steps = SEARCH_STEPS

    def starved(self) -> Gap | None:
        """A gap made by removing all that one agent hears, or all that hear it."""
        graph = self._graph
        for near, inward in ((graph.hears, True), (graph.listeners, False)):
            for agent, others in enumerate(near):
                far = graph.everyone ^ others ^ 1 << agent
                if far and others.bit_count() <= self._faults:
                    pair = (next(each(far)), agent) if inward else (agent, next(each(far)))
                    return Gap(*pair, tuple(each(others)))
        return None

    def gap(self, origin: int, listener: int) -> Gap | None:
        trials = [(0, 0)]  # who is removed, and who is spared because an earlier trial removed it
        while trials:
            if self._steps < 0:
                return Gap(origin, listener, None)
            removed, spared = trials.pop()
            if not (path := self._relays(origin, listener, removed)):
                return Gap(origin, listener, tuple(each(removed)))
            if not self._outnumbers(origin, listener, removed, path):
                for agent in each(path & ~spared):
                    trials.append((removed | 1 << agent, spared))
                    spared |= 1 << agent
        return None

    def _outnumbers(self, origin: int, listener: int, removed: int, path: int) -> bool:
        """Whether `path` is one of more disjoint paths than there are removals left."""
        for _ in range(self._faults - removed.bit_count()):
            removed |= path
            if not (path := self._relays(origin, listener, removed)):
                return False
        return True

    def _relays(self, origin: int, listener: int, removed: int) -> int:
        """The agents inside a shortest path of a pair with no direct link, or 0 if it has none."""
        graph = self._graph
        layers, seen = [1 << origin], removed | 1 << origin
        while not layers[-1] & graph.hears[listener]:
            if not layers[-1] or len(layers) == self._hops:
                return 0
            self._steps -= layers[-1].bit_count() + 3
            layers.append(graph.audience(layers[-1]) & ~seen)
            seen |= layers[-1]
        path, agent = 0, listener
        for layer in reversed(layers[1:]):
            agent = next(each(layer & graph.hears[agent]))
            path |= 1 << agent
        return path
