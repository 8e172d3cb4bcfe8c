"""The simulated truth, and the readings that agents take of it."""

from collections.abc import Iterator, Sequence

import numpy as np

from agentd import limits, sensors
from agentd.arrays import Floats
from agentd.errors import suggest
from agentd.estimators.contract import Sample, Sampler
from agentd.network import Network
from agentd.network.models import DriftModel, Gaussian, HypothesisModel, ObserverModel
from agentd.testbed.chance import stream

_OVERFLOW = 1e50 * limits.MAGNITUDE  # where an unstable system's state stops growing


def as_estimate(network: Network, given: Sequence[float] | str) -> Floats:
    """A state, or the name of a hypothesis, in the shape of an estimate. Raises ValueError."""
    labels = network.labels
    if isinstance(network.model, HypothesisModel):
        if given not in labels:
            raise ValueError(f"{given!r} is no hypothesis; {suggest(str(given), labels)}")
        return np.array([float(label == given) for label in labels])
    if isinstance(given, str) or len(given) != len(labels):
        raise ValueError(f"must be a list of one number per state ({len(labels)})")
    return np.array(given, float)


def _errors(rng: np.random.Generator, bias: Floats, noise: Floats) -> Iterator[Floats]:
    """Each round's errors in an agent's readings. Drawing many at once is cheaper."""
    while True:
        yield from bias + noise * rng.standard_normal((16, len(bias)))


class World:
    def __init__(self, network: Network) -> None:
        self._network = network
        testbed = network.testbed
        self._jumps: dict[int, Floats] = {}
        if testbed.truth is not None:
            self._jumps[1] = self._state(testbed.truth, "testbed.truth")
        elif testbed.changes:
            raise network.error("testbed.truth", "missing; `changes` needs a truth to start from")
        for index, change in enumerate(testbed.changes):
            self._jumps[change.round] = self._state(change.truth, f"testbed.changes[{index}].truth")
        self.moves = isinstance(network.model, ObserverModel)  # with UTC, as its agents assume
        self.varies = bool(
            self.moves
            or testbed.changes
            or testbed.wander
            or any(map(sensors.is_recorded, network.members))
        )
        self._rewind()

    def _state(self, given: Sequence[float] | str, key: str) -> Floats:
        try:
            return as_estimate(self._network, given)
        except ValueError as error:
            raise self._network.error(key, str(error)) from None

    def _rewind(self) -> None:
        model = self._network.model
        self._number, self._truth = 1, self._jumps.get(1)
        self._rng = stream(self._network, "world")
        if isinstance(model, ObserverModel):
            self._transition = np.array(model.transition)
            # The symmetric root is unique, so processes agree on it whatever their LAPACK.
            variances, axes = np.linalg.eigh(model.process_noise)
            self._shaping = axes * np.sqrt(variances.clip(0)) @ axes.T
        elif isinstance(model, DriftModel):
            pace = self._network.testbed.wander * self._network.period_s
            self._velocity = (
                pace * np.array(model.drift) * self._rng.choice([-1, 1], len(model.drift))
            )

    def truth(self, number: int) -> Floats | None:
        """The truth in round `number`, shaped like an estimate, where the file gives one."""
        if self._truth is None or not self.varies:
            return self._truth
        if number < self._number:
            self._rewind()
        while self._number < number:
            self._number += 1
            self._truth = self._jumps.get(self._number, self._next(self._truth))
        return self._truth

    def _next(self, state: Floats) -> Floats:
        if self.moves:
            state = self._transition @ state + self._shaping @ self._rng.standard_normal(len(state))
            state = state.clip(-_OVERFLOW, _OVERFLOW)
        elif self._network.testbed.wander and isinstance(self._network.model, DriftModel):
            self._velocity[self._rng.random(len(state)) < 0.02] *= -1
            state = state + self._velocity
        return state

    def sampler(self, agent: int) -> Sampler:
        network, member = self._network, self._network.members[agent]
        if sensors.is_recorded(member):
            return sensors.open_recording(network, member)
        if not member.readings:
            return lambda number: Sample()
        if self._truth is None:
            example = repr(network.labels[0]) if member.likelihood else [0.0] * len(network.labels)
            remedy = f"under [testbed], add what to simulate: truth = {str(example)[:60]}"
            raise network.error("testbed.truth", f"missing; {remedy}")
        rng = stream(network, "noise", agent)
        bias = network.testbed.bias * member.accuracy * rng.choice([-1, 1], len(member.rows))
        errors = _errors(rng, bias, member.noise)

        def measure(number: int) -> Sample:
            truth = self.truth(number)
            assert truth is not None
            if not member.likelihood:
                return Sample((member.rows.dot(truth) + next(errors)).tolist())
            law = member.likelihood[truth.argmax()]
            if isinstance(law, Gaussian):
                return Sample([rng.normal(law.mean, law.std)])
            return Sample([float(rng.choice(len(law), p=law))])

        return measure
