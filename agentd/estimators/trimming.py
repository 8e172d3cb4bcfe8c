"""The coordinate-wise trimmed mean."""

from functools import lru_cache

import numpy as np

from agentd.arrays import Floats


@lru_cache(64)
def _ones(count: int) -> Floats:
    return np.ones(count)


def trimmed_mean(values: Floats, faults: int, own: Floats) -> Floats:
    """Per column of `values` (a row per agent), the mean without the f highest and f lowest.

    Fewer than 2f+1 rows are padded with `own`. The count that is trimmed never shrinks with the
    number heard: trimming a fraction would let a liar through as soon as an honest agent died.
    """
    if (short := 2 * faults + 1 - len(values)) > 0:
        values = np.vstack((values, np.broadcast_to(own, (short, len(own)))))
    ordered = values.copy()
    ordered.sort(axis=0)
    kept = ordered[faults : len(values) - faults]
    mean: Floats = _ones(len(kept)).dot(kept) / len(kept)  # twice as quick as `sum`
    return mean
