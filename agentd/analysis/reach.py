"""The condition that the checks share: percolation, and enough neighbours for each source."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentd.analysis.bitgraph import BitGraph, to_bits
from agentd.network.graph import Graph


class Shortfall(NamedTuple):
    """Who cannot be sure of what some sources know, as sets in a `BitGraph`."""

    unplaced: int
    lonely: int  # sources that hear too few

    @property
    def agents(self) -> int:
        return self.unplaced | self.lonely


class Condition(NamedTuple):
    needed: int  # placed agents that any other must hear
    source_neighbours: int

    def shortfalls(self, graph: Graph, sources: Iterable[int]) -> Iterator[Shortfall]:
        """One for each set of sources."""
        bits, lonely = BitGraph(graph), to_bits(graph.degrees < self.source_neighbours)
        unplaced: dict[int, int] = {}
        sufficient = 0
        for own in sources:
            if own not in unplaced:
                unplaced[own] = bits.unplaced(own, self.needed, sufficient)
                sufficient = sufficient if unplaced[own] else own
            yield Shortfall(unplaced[own], own & lonely)

    def holds(self, graph: Graph, sources: Iterable[int]) -> bool:
        return not any(shortfall.agents for shortfall in self.shortfalls(graph, sources))
