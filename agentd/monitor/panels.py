"""Counting votes where `faults` holds for each neighbourhood, and not for the whole network.

A large network may hold many more than f liars, so no count over all reports is sound. But an
agent and its neighbours, a *panel*, hold at most f. Every vote is therefore taken panel by panel.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from agentd.arrays import Floats, Indices
from agentd.estimators.contract import UNBOUNDED
from agentd.estimators.intervals import ROUNDING, vote
from agentd.network import Network

VOTED_NUMBERS = 500_000  # in one vote; past it, evenly spaced panels stand for the rest


class Panels:
    """Arrays given to it are (agents, states), with NaN where an agent says nothing."""

    def __init__(self, network: Network) -> None:
        self._network, self._faults = network, network.faults

    def vouched(self, agents: Sequence[int]) -> bool:
        """Whether one of `agents` must be honest, because more than f share a panel."""
        if len(agents) <= self._faults:
            return False
        listeners = self._network.voices.listeners
        panels = np.concatenate([agents, *(listeners[agent] for agent in agents)])
        return bool(np.bincount(panels).max() > self._faults)

    @cached_property
    def _seats(self) -> Indices:
        """(seats, panels): who sits where. An empty seat is one past the last agent."""
        graph = self._network.voices
        everyone = (np.sort(np.append(heard, agent)) for agent, heard in enumerate(graph.hears))
        panels = list({panel.tobytes(): panel for panel in everyone}.values())
        width = max(map(len, panels))
        if width == len(graph):  # a panel of all the agents speaks for every other
            return np.arange(width)[:, None]
        most = max(VOTED_NUMBERS // (width * len(self._network.labels)), 8)
        panels = panels[:: -(-len(panels) // most)]
        padded = [np.pad(p, (0, width - len(p)), constant_values=len(graph)) for p in panels]
        return np.column_stack(padded)

    def _seated(self, values: Floats) -> Floats:
        """(seats, panels × states)."""
        seated: Floats = np.vstack((values, np.full(values.shape[1], np.nan)))[self._seats]
        return seated.reshape(len(seated), -1)

    def median(self, values: Floats) -> Floats:
        """Per state, a value between two honest ones; NaN if no panel has 2f+1 values."""
        medians = _median(self._seated(values), 2 * self._faults + 1)
        return _median(medians.reshape(-1, values.shape[1]), 1)

    def bound(self, estimates: Floats, lowers: Floats, uppers: Floats) -> tuple[Floats, ...]:
        """Per state: the estimate, lower end and upper end. Crossed ends show a conflict.

        With 2f+1 intervals, each end of a panel's vote lies between two honest ends. With fewer
        it may be a liar's, so the vote counts only if it is at most twice as wide as what all the
        intervals share, which is part of an honest one.
        """
        states = lowers.shape[1]
        lowers, uppers = self._seated(lowers), self._seated(uppers)
        counts = np.isfinite(lowers).sum(axis=0)
        lowers, uppers = np.fmax(lowers, -UNBOUNDED), np.fmin(uppers, UNBOUNDED)
        lower, upper = vote(lowers, uppers, self._faults)
        floor, ceiling = lowers.max(axis=0), uppers.min(axis=0)
        slack = 1000 * ROUNDING * np.minimum(np.abs(lower), np.abs(upper))
        close = (counts > self._faults) & (upper - lower <= 2 * (ceiling - floor) + slack)
        counted = close | (counts > 2 * self._faults)

        def by_state(values: Floats) -> Floats:
            return np.where(counted, values, np.nan).reshape(-1, states)

        lower, upper = np.fmax.reduce(by_state(lower)), np.fmin.reduce(by_state(upper))
        estimate = self.median(estimates)
        estimate = np.where(
            np.isnan(estimate), _median(by_state((floor + ceiling) / 2), 1), estimate
        )
        return np.minimum(np.maximum(estimate, lower), upper), lower, upper


def _median(values: Floats, quorum: int) -> Floats:
    """Of each column's numbers; NaN where it has fewer than `quorum`."""
    counts, columns = np.isfinite(values).sum(axis=0), np.arange(values.shape[1])
    ordered = np.sort(values, axis=0)  # NaN goes last
    middle = (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2
    return np.where(counts >= quorum, middle, np.nan)
