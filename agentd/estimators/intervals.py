"""Votes over intervals, after Marzullo.

Every honest interval holds the truth, and at most f intervals are not honest. So among the f+1
largest lower ends one is honest, and the (f+1)-th largest is at most the truth; likewise above.
That holds on any graph and under any loss. Arrays here are (agents, states) or (states,).
"""

from collections.abc import Sequence

import numpy as np

from agentd.arrays import Floats
from agentd.estimators.contract import UNBOUNDED, Belief

# Intervals are widened by this share of their value, so that rounding cannot make one miss.
ROUNDING = 1e-11


def vote(lowers: Floats, uppers: Floats, faults: int) -> tuple[Floats, Floats]:
    """The interval that holds the truth. Its ends cross only if more than `faults` are wrong."""
    if len(lowers) <= faults:
        return np.full(lowers.shape[1], -UNBOUNDED), np.full(lowers.shape[1], UNBOUNDED)
    return np.sort(lowers, axis=0)[-1 - faults], np.sort(uppers, axis=0)[faults]


def judge(
    estimate: Floats,
    lowers: Floats,
    uppers: Floats,
    agents: Sequence[int],
    faults: int,
    widest: Floats,
) -> Belief:
    """Vote over the intervals of `agents`, and name those that the result rules out.

    A half-width above `widest` is no bound, since a liar owns one of its ends. A conflict shows
    that an assumption has failed, so it leaves no state bounded and accuses nobody.
    """
    lower, upper = vote(lowers, uppers, faults)
    ruled_out = np.logical_or.reduce((lowers > upper) | (uppers < lower), axis=1).nonzero()[0]
    if len(ruled_out) > faults:  # as it is wherever the ends cross
        return unbounded(estimate)._replace(status="conflict")
    suspects = [agents[row] for row in ruled_out.tolist()]
    excess = (upper - lower) / 2 - widest
    if np.maximum.reduce(excess) > 0:
        scale = np.maximum(lower, -upper).max(initial=0)  # no more than the truth's
        if (vague := excess > 1000 * ROUNDING * scale).any():
            lower, upper = np.where(vague, np.nan, lower), np.where(vague, np.nan, upper)
            return Belief("unknown", estimate, lower, upper, suspects)
    return Belief("ok", estimate, lower, upper, suspects)


def unbounded(estimate: Floats) -> Belief:
    nothing = np.full(len(estimate), np.nan)
    return Belief("unknown", estimate, nothing, nothing)
