"""Carries estimates forward in time.

A *triple* is three rows over the coordinates: a value, and the centre and half-width of an interval
that holds the truth. A half-width of UNBOUNDED says that the value is not confirmed either.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agentd.arrays import Floats
from agentd.estimators.averaging import SIGMAS
from agentd.estimators.contract import UNBOUNDED

WIDEST_DOUBT = 64  # steps of doubt about a message's age, beyond which its bounds are void
_CACHED_NUMBERS = 2**19


class Leap(NamedTuple):
    """So many steps at once. The matrices are transposed, to act on rows."""

    power: Floats
    gain: Floats  # |power|
    covariance: Floats  # of the process noise gathered on the way
    spread: Floats


class Motion:
    def __init__(self, transition: Floats, process_noise: Floats) -> None:
        self._one = _leap(transition.T, process_noise)
        self.leap = lru_cache(min(max(_CACHED_NUMBERS // transition.size, 8), 512))(self._compose)

    def _compose(self, steps: int) -> Leap:
        if steps == 0:
            return _leap(np.eye(len(self._one.power)), np.zeros_like(self._one.power))
        if steps == 1:
            return self._one
        first, then = (
            (self.leap(steps - 1), self._one) if steps % 2 else [self.leap(steps // 2)] * 2
        )
        covariance = then.power.T @ first.covariance @ then.power + then.covariance
        return _leap(first.power @ then.power, covariance)

    def carry(self, triples: Floats, steps: int) -> Floats:
        """Triples (..., 3, coordinates), so many steps later."""
        power, gain, _, spread = self.leap(steps)
        later: Floats = (triples.reshape(-1, len(power)) @ power).reshape(triples.shape)
        half_widths = triples[..., 2, :]
        # Squared, no bound stays none however fast the state decays.
        half_widths = np.where(half_widths < UNBOUNDED, half_widths, UNBOUNDED**2)
        later[..., 2, :] = half_widths @ gain + spread
        return later

    def carry_doubtful(self, triples: Floats, steps: int, fewest: int, most: int) -> Floats:
        """As `carry`, with intervals that hold after any of `fewest` to `most` steps."""
        later = self.carry(triples, steps)
        if most - fewest > WIDEST_DOUBT:
            later[:, 2] = UNBOUNDED
        elif most > fewest:
            cases = np.array([self.carry(triples, each) for each in range(fewest, most + 1)])
            centres, half_widths = cases[:, :, 1], cases[:, :, 2]
            lower, upper = (centres - half_widths).min(axis=0), (centres + half_widths).max(axis=0)
            later[:, 1], later[:, 2] = (lower + upper) / 2, (upper - lower) / 2
        return later


def _leap(power: Floats, covariance: Floats) -> Leap:
    return Leap(power, np.abs(power), covariance, SIGMAS * np.sqrt(covariance.diagonal().clip(0)))
