"""A graph whose sets of agents are integers, with bit i for agent i.

`check` percolates once per state for each value of `faults` and each remedy that it tries. On a
long ring `Graph.percolate` pays numpy's overhead at hundreds of levels, which this avoids.
"""

from collections.abc import Iterator

import numpy as np

from agentd.arrays import Indices, Mask
from agentd.network.graph import Graph


def to_bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def to_mask(agents: int, size: int) -> Mask:
    packed = np.frombuffer(agents.to_bytes((size + 7) // 8, "little"), np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(bool)


def each(agents: int) -> Iterator[int]:
    """The agents of a set, in file order."""
    while agents:
        rest = agents & agents - 1
        yield (agents ^ rest).bit_length() - 1
        agents = rest


class BitGraph:
    def __init__(self, graph: Graph) -> None:
        self.size = len(graph)
        self.everyone = (1 << self.size) - 1
        self.hears = list(map(self._bits, graph.hears))
        self.listeners = self.hears if is_complete(graph) else [*map(self._bits, graph.listeners)]

    def _bits(self, agents: Indices) -> int:
        mask = np.zeros(self.size, bool)
        mask[agents] = True
        return to_bits(mask)

    def audience(self, speakers: int) -> int:
        """Who hears any of the speakers."""
        listeners = 0
        for speaker in each(speakers):
            if (listeners := listeners | self.listeners[speaker]) == self.everyone:
                break
        return listeners

    def percolate(self, sources: int, needed: int) -> Iterator[int]:
        """Who is placed so far, level by level, starting with the sources."""
        placed, audience, hears = sources, self.audience(sources), self.hears
        yield placed
        while True:
            waiting, newly, audience = audience & ~placed, 0, 0
            while waiting:
                agent = waiting.bit_length() - 1
                waiting ^= (bit := 1 << agent)
                if (hears[agent] & placed).bit_count() >= needed:
                    newly |= bit
                    audience |= self.listeners[agent]
            if not newly:
                return
            yield (placed := placed | newly)

    def unplaced(self, sources: int, needed: int, sufficient: int = 0) -> int:
        """Whom percolation leaves out. `sufficient` is a set that is known to place everyone."""
        sufficient = sufficient or self.everyone
        for placed in self.percolate(sources, needed):
            if placed & sufficient == sufficient:
                return 0
        return self.everyone ^ placed

    def nearest(self, unplaced: int) -> int:
        """The unplaced agent that hears the most placed ones."""
        return max(each(unplaced), key=lambda agent: (self.hears[agent] & ~unplaced).bit_count())


def is_complete(graph: Graph) -> bool:
    return bool(graph.degrees.min() == len(graph) - 1)
