"""How far to believe the error bounds that senders claim for their own readings."""

import numpy as np

from agentd.arrays import Floats, Indices, Mask
from agentd.estimators.averaging import SIGMAS, expected_error, skew_allowance
from agentd.estimators.intervals import ROUNDING
from agentd.network import Network

REGRESSION_SAMPLES = 10**8  # that a sender is believed to have averaged
REGRESSION_VAGUENESS = 10  # a row's error, over that of its first sample, at which it is left out
_SLACK = 1 + 1e-6  # for rounding in the solution, where every honest error is at its bound


class Vetting:
    """What the file says of every row of the network, in the order of the agents."""

    def __init__(self, network: Network, drift: Floats) -> None:
        members = network.members
        self._faults = network.faults
        self.owners = np.repeat(np.arange(len(members)), [len(member.rows) for member in members])
        self._rates = np.concatenate([np.abs(member.rows) @ drift for member in members])
        self._first = np.concatenate([expected_error(network, m, drift, 1) for m in members])
        self._lasting = np.concatenate([skew_allowance(network, m, drift) for m in members])
        self._noise = SIGMAS * np.concatenate([member.noise for member in members])
        self._sizes = np.concatenate([np.abs(member.rows).sum(axis=1) for member in members])

    def usable(self, rows: Indices, values: Floats, claimed: Floats) -> Mask:
        """Which rows say anything. A vague one would let its sender stretch the bounds at will."""
        widest = REGRESSION_VAGUENESS * self._first[rows] + 2 * ROUNDING * np.abs(values)
        usable: Mask = claimed <= widest
        return usable

    def nominal(self, rows: Indices) -> Floats:
        """Errors to weigh rows by, from the file alone."""
        first = self._first[rows]
        return np.where(first > 0, first, 1e-3 * first[first > 0].min(initial=1))

    def errors(self, rows: Indices, values: Floats, claimed: Floats, ages_s: Floats) -> Floats:
        """Error bounds that are no less than an honest sender's, and give a liar no extra weight.

        Nobody is believed to have averaged away more of its noise than f+1 agents say they have.
        Rounding grows with the state, whose size is again what f+1 agents vouch for. It also grows
        with the value itself, which leaves a vast lie a vast residual and almost no weight.
        """
        owners, lasting, noise = self.owners[rows], self._lasting[rows], self._noise[rows]
        averaged = noise / np.maximum(claimed - lasting, noise / REGRESSION_SAMPLES**0.5 + 1e-300)
        least = lasting + noise / max(self._vouched(owners, averaged), 1)
        sizes, magnitudes = self._sizes[rows], np.abs(values)
        state = self._vouched(owners, magnitudes / np.maximum(sizes, 1e-100))
        # An exact sensor that reads 0 would have no error at all, and infinite weight.
        states = np.maximum(state, self._first[rows] == 0)
        rounding = ROUNDING * np.maximum(magnitudes, sizes * states)
        errors: Floats = np.maximum(claimed, least) + self._rates[rows] * ages_s + rounding
        return np.maximum(errors * _SLACK, 1e-300)

    def _vouched(self, owners: Indices, amounts: Floats) -> float:
        """The most that f+1 agents each reach in some row, or else the most that all of them do."""
        starts = np.flatnonzero(owners != np.concatenate(([-1], owners[:-1])))
        by_agent = np.sort(np.maximum.reduceat(amounts, starts))
        return float(by_agent[max(len(by_agent) - 1 - self._faults, 0)])
