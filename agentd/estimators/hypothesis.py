"""The min rule of Mitra, Richards and Sundaram (ACC 2019), in logs and with a floor.

With N(x) = max(x - logsumexp(x), -L), and from uniform, each round:

    p    = N(p + log likelihood of the reading)      the agent's own evidence
    q[h] = the (f+1)-th smallest of the neighbours' μ[h]
    μ    = N(min(p, q))                              μ = p with f or fewer neighbours heard

The payload is μ, from this round's p and the last round's q. A hypothesis falls only by the
agent's own readings or an honest neighbour's word. The floor L bounds how much there is to unlearn
when the truth changes.

μ never feeds p, so a belief cannot outlive its evidence. An agent that cannot tell two hypotheses
apart has p at most ln ½ for both, so each hop through one weakens an echo by at least that. The
same loss, up to ln(hypotheses) a hop, is why L grows with the depth of the graph.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from agentd.arrays import Floats, Mask
from agentd.estimators.contract import (
    UNBOUNDED,
    Aggregate,
    Belief,
    Claim,
    Estimator,
    Message,
    Plan,
    Sample,
    Status,
    stack,
)
from agentd.estimators.likelihoods import distinctions, likelihood
from agentd.network import Network

LEAST_FLOOR = 30.0
DECISIVE = math.log(100)  # the lead over every other hypothesis that decides
_SPARE = 11.0  # of the floor, at the agent that is farthest from the sensors
_OUTVOTED = math.log(2)
_FAILED_ROUNDS = 20  # for so many, or `max_age`, a failed sensor's evidence still counts


class HypothesisPlan(Plan):
    def __init__(self, network: Network, aggregate: Aggregate | None = None) -> None:
        super().__init__(network, aggregate)
        self.count = len(network.labels)
        self.distinctions = distinctions(network)

    @cached_property
    def floor(self) -> float:
        """L. Boards need not agree on it, since each clips what it hears to its own."""
        graph, loss = self.network.voices, math.log(self.count)
        if (len(graph) - 1) * loss + _SPARE <= LEAST_FLOOR:
            return LEAST_FLOOR
        depths = [
            int(graph.percolate(sources, 2 * self.network.faults + 1, force=True).max())
            for sources, _ in self.distinctions
            if sources.any()
        ]
        return max(LEAST_FLOOR, max(depths, default=0) * loss + _SPARE)

    def normalised(self, logs: Floats) -> Floats:
        floored: Floats = np.maximum(logs - np.logaddexp.reduce(logs), -self.floor)
        return floored

    def log_belief(self, weights: Floats) -> Floats:
        """Any numbers as a belief that keeps their order. Negative ones are shifted up to 0."""
        weights = np.nan_to_num(weights).clip(-UNBOUNDED, UNBOUNDED)
        shifted = weights - min(weights.min(), 0)
        return self.normalised(np.log(np.maximum(shifted, 1e-300)))

    def estimator(self, agent: int) -> Estimator:
        return Pooled(self, agent) if self.aggregate else MinRule(self, agent)

    def size(self, sender: int) -> int:
        return self.count

    @property
    def initial(self) -> Floats:
        return np.full(self.count, 1 / self.count)

    @cached_property
    def sources(self) -> Mask:
        """A sensor that tells any two hypotheses apart tells each from some other."""
        informed = np.any([sources for sources, _ in self.distinctions], axis=0)
        return np.repeat(informed[:, None], self.count, axis=1)

    def claim(self, sender: int, payload: Floats) -> Claim:
        return Claim(np.exp(np.minimum(payload, 0)), np.full(self.count, UNBOUNDED))

    def forge(self, sender: int, claim: Claim) -> Floats:
        return self.log_belief(claim.value)


class MinRule:
    def __init__(self, plan: HypothesisPlan, agent: int) -> None:
        network = plan.network
        self._plan, self._faults = plan, network.faults
        self._likelihood = likelihood(network.members[agent].likelihood)
        self._own = self._uniform = np.log(plan.initial)  # p
        self._objections: Floats | None = None  # q
        self._patience_s = max(network.max_age_s, _FAILED_ROUNDS * network.period_s)
        self._failed_at: float | None = None  # the start of a run of faults
        self._now = 0.0
        self._no_bounds = np.full(plan.count, math.nan)

    def step(self, sample: Sample, now: float) -> Floats:
        self._now = now
        if self._failed_at is not None and abs(now - self._failed_at) >= self._patience_s:
            self._own = self._uniform
        if self._likelihood:
            reading = sample.values[0]
            evidence = self._likelihood.evidence(reading) if abs(reading) <= UNBOUNDED else None
            if evidence is not None:
                self._own, self._failed_at = self._plan.normalised(self._own + evidence), None
            elif self._failed_at is None and (sample.error or not math.isnan(reading)):
                self._failed_at = now
        return self._belief()

    def _hear(self, beliefs: Floats) -> None:
        self._objections = None
        if len(beliefs) > self._faults:
            kept = np.sort(beliefs, axis=0)[self._faults]
            self._objections = np.maximum(np.minimum(kept, 0), -self._plan.floor)

    def _belief(self) -> Floats:
        if self._objections is None:
            return self._own
        return self._plan.normalised(np.minimum(self._own, self._objections))

    def fuse(self, messages: Sequence[Message], now: float) -> Belief:
        heard = stack([message.payload for message in messages], self._plan.count)
        self._hear(heard)
        belief = self._belief()
        decision = self._decide(belief)
        # Honest agents disagree while the truth changes, so only what is no belief at all accuses.
        totals = np.add.reduce(np.exp(np.minimum(heard, 1)), axis=1).tolist()
        suspects = [m.sender for m, t in zip(messages, totals, strict=True) if abs(t - 1) > 1e-3]
        status: Status = "unknown" if decision is None else "ok"
        return Belief(status, np.exp(belief), self._no_bounds, self._no_bounds, suspects, decision)

    def _decide(self, belief: Floats) -> int | None:
        """The clear leader, unless the neighbours prefer another: its own sensor may be wrong."""
        second, leader = belief.argsort()[-2:].tolist()
        if belief[leader] - belief[second] < DECISIVE:
            return None
        others = self._objections
        outvoted = others is not None and np.maximum.reduce(others) - others[leader] > _OUTVOTED
        return None if outvoted else int(leader)

    def save(self) -> dict[str, Any]:
        since = self._now if self._failed_at is None else self._failed_at
        return {"own": self._own.tolist(), "since": since}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Time spent down counts as a failed sensor's does."""
        if self._likelihood:
            self._own = self._plan.normalised(np.reshape(saved["own"], self._plan.count))
            self._failed_at = float(saved["since"])


class Pooled(MinRule):
    """For comparisons: the plan's `aggregate` of the own and the neighbours' probabilities."""

    _heard: Floats | None = None

    def _hear(self, beliefs: Floats) -> None:
        self._heard = np.exp(np.minimum(beliefs, 0))

    def _belief(self) -> Floats:
        if self._heard is None:
            return self._own
        assert self._plan.aggregate
        pooled = self._plan.aggregate(np.vstack((np.exp(self._own), self._heard)), self._faults)
        return self._plan.log_belief(pooled)
