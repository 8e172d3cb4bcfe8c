"""The conditions on reduced graphs in Su and Shahrampour's section V-B.

A reduced graph lacks up to f liars, and up to f more links into each other agent. Call a set of
agents *closed* if each of them hears at most f honest agents outside it. Some reduced graph then
has a source component inside that set, and every source component is closed. So it is enough to
try the sets, which are far fewer than the graphs.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from agentd import limits
from agentd.analysis.bitgraph import is_complete
from agentd.arrays import Indices, Mask
from agentd.network.graph import Graph


class Reduced(NamedTuple):
    """What holds of every reduced graph. None is not decided."""

    single_source: bool | None  # it has one source component
    informed: bool | None  # each of those has an agent with f+1 learners of every state in earshot


def reduced_graphs(graph: Graph, faults: int, learners: Mask) -> Reduced:
    """`learners` is (agents, states): whose step shrinks the error. There are over 2f agents."""
    size, enough = len(graph), bool(learners.sum(axis=0).min() > 2 * faults)
    if is_complete(graph):
        return Reduced(size > 3 * faults, enough)
    if size > limits.REDUCED_GRAPH_AGENTS:
        return Reduced(None, None if enough else False)
    hears = np.zeros((size, size), np.intp)
    for row, heard in zip(hears, graph.hears, strict=True):
        row[heard] = 1
    single, informed = True, enough
    for count in range(faults + 1):
        subsets = (np.arange(1 << size - count)[:, None] >> np.arange(size - count) & 1) == 1
        for honest in map(list, combinations(range(size), size - count)):
            among = hears[np.ix_(honest, honest)]
            closed = _closed_sets(subsets, among, faults)
            knows = (among @ learners[honest] + learners[honest] > faults).all(axis=1)
            informed = informed and bool(subsets[closed][:, knows].any(axis=1).all())
            single = single and not _two_disjoint(closed)
            if not single and not informed:
                return Reduced(False, False)
    return Reduced(single, informed)


def _closed_sets(subsets: Mask, hears: Indices, faults: int) -> Mask:
    heard_outside = (~subsets).astype(float) @ hears.T
    closed: Mask = np.logical_not(subsets & (heard_outside > faults)).all(axis=1)
    closed[0] = False  # the empty set
    return closed


def _two_disjoint(closed: Mask) -> bool:
    """Sets are numbered by their bits, so reversing the order takes complements."""
    contains = closed.copy()
    for bit in range(len(closed).bit_length() - 1):
        halves = contains.reshape(-1, 2, 1 << bit)
        halves[:, 1] |= halves[:, 0]
    return bool((closed & contains[::-1]).any())


def log10_count(graph: Graph, faults: int) -> float:
    """Of ξ, the number of reduced graphs. It is largest where nobody lies."""
    degrees, agents = np.unique(graph.degrees, return_counts=True)
    total = 0.0
    for degree, count in zip(degrees.tolist(), agents.tolist(), strict=True):
        ways = choices = 1
        for dropped in range(min(faults, degree)):
            choices = choices * (degree - dropped) // (dropped + 1)
            ways += choices
        total += count * math.log10(ways)
    return total
