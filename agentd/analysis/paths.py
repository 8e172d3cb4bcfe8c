"""Whether every agent reaches every other in so many hops, whichever f agents are removed.

That is NP-hard to decide, so two quick proofs settle most pairs, for all origins at once, and an
exact search with a budget takes the rest. Matrices here are (listeners, origins).
"""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import pairwise
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from agentd import limits
from agentd.analysis.bitgraph import BitGraph, each, is_complete, to_mask
from agentd.arrays import Indices, Mask
from agentd.network.graph import Graph

_COUNTED_HOPS = 8  # each is a dense matrix product
_DENSE = 0.1  # the share of pairs linked at which counting is the quicker proof
_SHUFFLES = 3
_SHUFFLED_FAULTS = 16  # past this, random teams are slow and seldom prove more


class Gap(NamedTuple):
    """A pair of agents that is not proved to stay in reach."""

    origin: int
    listener: int
    removed: tuple[int, ...] | None  # who parts them; None where the search gave up


def find_gap(graph: Graph, faults: int, hops: int) -> Gap | None:
    if is_complete(graph):
        return None
    bits = BitGraph(graph)
    search = _Search(bits, faults, hops)
    if gap := search.starved():
        return gap
    doubtful = np.ones((len(graph), len(graph)), bool)
    for proved in _proofs(bits, faults, hops):
        doubtful &= ~proved
        if not doubtful.any():
            return None
        listener = int(doubtful.sum(axis=1).argmax())  # a real gap spares the other proofs
        origins = np.flatnonzero(doubtful[listener])
        gap = search.gap(int(origins[len(origins) // 2]), listener)
        if gap and gap.removed is not None:
            return gap
    gaps = (search.gap(int(origin), int(listener)) for listener, origin in np.argwhere(doubtful))
    return next(filter(None, gaps), None)


def _proofs(graph: BitGraph, faults: int, hops: int) -> Iterator[Mask]:
    """The pairs that each proves. Teams cost time per link, and counting per pair of agents."""
    direct = _matrix(graph.hears) | np.eye(graph.size, dtype=bool)
    teams = np.arange(graph.size) % (faults + 1)
    by_teams = partial(_by_teams, graph, direct, faults, hops)
    first = [partial(by_teams, teams), partial(_by_counting, direct, faults, hops)]
    for proof in reversed(first) if direct.mean() > _DENSE else first:
        yield proof()
    for seed in range(_SHUFFLES if faults < _SHUFFLED_FAULTS else 0):
        yield by_teams(np.random.default_rng(seed).permutation(teams))


def _matrix(rows: list[int]) -> Mask:
    return np.array([to_mask(row, len(rows)) for row in rows])


def _by_teams(graph: BitGraph, direct: Mask, faults: int, hops: int, teams: Indices) -> Mask:
    """Of f+1 teams one loses nobody, so a pair is safe if each team alone can relay for it."""
    proved = [graph.everyone if hops > 1 else 0] * graph.size
    for team in range(faults + 1):
        mates = np.flatnonzero(teams == team)
        listeners, heard = direct[:, mates].nonzero()
        ends, speakers = np.bincount(listeners, minlength=graph.size).cumsum(), heard.tolist()
        relays = [speakers[start:end] for start, end in pairwise([0, *ends.tolist()])]
        among = [relays[mate] for mate in mates]
        known = [graph.hears[mate] for mate in mates]  # the origins that reach each, so far
        for _ in range(hops - 2):
            if (grown := _passed_on(known, among)) == known:
                break
            known = grown
        proved = list(map(and_, proved, _passed_on(known, relays)))
    return direct | _matrix(proved)


def _passed_on(known: list[int], relays: list[list[int]]) -> list[int]:
    return [reduce(or_, map(known.__getitem__, heard), 0) for heard in relays]


def _by_counting(direct: Mask, faults: int, hops: int) -> Mask:
    """Whoever hears f+1 agents that are sure of a message gets it one hop later."""
    hears, sure = direct.astype(np.float32), direct
    for _ in range(min(hops, _COUNTED_HOPS) - 1):
        grown: Mask = sure | (hears @ sure.astype(np.float32) > faults)
        if grown.all() or (grown == sure).all():
            return grown
        sure = grown
    return sure


class _Search:
    """Whoever parts a pair must remove an agent of its shortest path, so try each in turn."""

    def __init__(self, graph: BitGraph, faults: int, hops: int) -> None:
        self._graph, self._faults, self._hops = graph, faults, hops
        self._steps = limits.RELAY_SEARCH_STEPS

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
