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
_ABSENT = np.array(-UNBOUNDED)  # numpy takes longer to convert a float than to compare with it


def vote(
    lowers: Floats, uppers: Floats, faults: int, *, corroborated: bool = True
) -> tuple[Floats, Floats]:
    """The interval that holds the truth. Its ends cross only if more than `faults` are wrong.

    Among 2f+1 intervals, honest ones decide both ends. Among fewer, a liar far from the rest would
    own one end, so the result stands only if f+1 have a point in common, as f+1 honest ones do.
    """
    count = len(lowers)
    if count <= faults:
        return np.full(lowers.shape[1], -UNBOUNDED), np.full(lowers.shape[1], UNBOUNDED)
    starts, ends = lowers.copy(), uppers.copy()
    starts.sort(axis=0)
    ends.sort(axis=0)
    lower, upper = starts[-1 - faults], ends[faults]
    if not corroborated:
        return lower, upper
    few = starts[-1 - 2 * faults] <= _ABSENT if count > 2 * faults else True
    if np.count_nonzero(few) and np.count_nonzero(few & (lower > _ABSENT)):
        proper = (lowers > -UNBOUNDED) & (lowers <= uppers)
        starts = np.sort(np.where(proper, lowers, np.inf), axis=0)
        ends = np.sort(np.where(proper, uppers, 2 * UNBOUNDED), axis=0)
        alone = few & (starts[faults:] > ends[: count - faults]).all(axis=0)
        return np.where(alone, -UNBOUNDED, lower), np.where(alone, UNBOUNDED, upper)
    return lower, upper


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
    half_width = (upper - lower) / 2
    if np.count_nonzero(half_width > widest):
        scale = np.maximum(lower, -upper).max(initial=0)  # no more than the truth's
        if (vague := half_width - widest > 1000 * ROUNDING * scale).any():
            lower, upper = np.where(vague, np.nan, lower), np.where(vague, np.nan, upper)
            return Belief("unknown", estimate, lower, upper, suspects)
    return Belief("ok", estimate, lower, upper, suspects)


def unbounded(estimate: Floats) -> Belief:
    nothing = np.full(len(estimate), np.nan)
    return Belief("unknown", estimate, nothing, nothing)
