"""Whether what the sources know reaches every agent, wherever the liars sit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agentd.analysis.verdict import Problem
from agentd.arrays import Mask
from agentd.errors import some
from agentd.network import Network
from agentd.network.graph import UNPLACED


class Need(NamedTuple):
    """Something that every agent must come to know."""

    subject: str  # as the user would say it: "north", "empty against busy"
    sources: Mask  # (agents,): who can tell it from its own sensor


def coverage_problems(
    network: Network, needs: Sequence[Need], *, source_neighbours: int, remedies: bool
) -> list[Problem]:
    """What stops (2f+1)-percolation of each need. A source must hear `source_neighbours` agents."""
    problems = []
    for subject, sources in needs:
        levels = network.voices.percolate(sources, 2 * network.faults + 1)
        short = (levels == UNPLACED) | (sources & (network.voices.degrees < source_neighbours))
        if short.any():
            names = tuple(network.names[agent] for agent in np.flatnonzero(short))
            problems.append(Problem(f"{subject} does not reach {some(names)}", subject, names))
    return problems
