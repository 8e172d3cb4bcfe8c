"""The error from readings that were not taken exactly on their step.

A reading that is `lag` rounds off is wrong by up to lag × pace, where the pace is the most that it
changes in a round. Such errors follow the motion, so they neither average out nor stay steady. An
ellipsoid holds all that they can add up to in the filter, per unit of pace.
"""

import numpy as np

from agentd.arrays import Floats, Mask
from agentd.estimators.contract import UNBOUNDED
from agentd.estimators.observer.kalman import Gains, Part, lengths, root, times

_PACE_ROUNDS = 4  # to watch the pace before relying on it, besides twice the lag
_PACE_MARGIN = 1.5  # since it is judged from the blurred readings themselves
_PACE_DECAY = 0.998  # at each look; slow, since the filter remembers earlier readings


class Blur:
    def __init__(self, parts: Part, gains: Gains) -> None:
        self._gains, self._lengths = gains, lengths(parts.rows)
        self._ellipsoid = np.zeros(parts.transition.shape)  # its root
        self._pace = np.zeros((len(parts.rows), 1))  # of a row of length 1
        self._sure = np.zeros(self._pace.shape, bool)
        self.present = False

    def restart(self, which: Mask) -> None:
        self._ellipsoid[which] = self._pace[which] = self._sure[which] = 0

    def watch(self, state: Floats, lag: float) -> None:
        """Judge the pace from the filter's `state`."""
        gains = self._gains
        motion = (np.abs(times(gains.probes, state)) + gains.spread)[:, gains.motion]
        rounds, unread = gains.rounds_known[:, gains.motion], ~gains.sensitivity.any(axis=1)
        pace = np.where(rounds > 0, motion / self._lengths, 0).max(axis=1, keepdims=True)
        self._pace = np.fmax(_PACE_DECAY * self._pace, _PACE_MARGIN * pace)
        watched = rounds >= _PACE_ROUNDS + 2 * lag
        self._sure[watched.any(axis=1) & (watched | unread).all(axis=1)] = True

    def advance(self, lag: float) -> None:
        """Follow a round of the filter."""
        gains = self._gains
        old = gains.closed @ self._ellipsoid
        new = gains.gain * self._lengths[:, None] * (lag * self._lengths.shape[1] ** 0.5)
        # Of the ellipsoids that hold the sum of two, this is the one of least trace.
        sizes = [lengths(lengths(each))[:, None, None] + 1e-100 for each in (old, new)]
        total = sizes[0] + sizes[1]
        shares = [
            each * np.sqrt(total / size) for each, size in zip((old, new), sizes, strict=True)
        ]
        self._ellipsoid = root(np.concatenate(shares, axis=2))
        self.present = bool(total.max() > 1e-14)

    def half_widths(self, lag: float = 0.0) -> Floats:
        """(parts, probes). A forecast also allows for a next reading that is `lag` rounds off."""
        per_pace = lengths(self._gains.probes @ self._ellipsoid)
        per_pace[:, self._gains.forecast] += lag * self._lengths
        return per_pace * np.where(self._sure, self._pace, UNBOUNDED**2)
