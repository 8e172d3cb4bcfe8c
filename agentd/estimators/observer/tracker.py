"""One agent's observer: its own filters, then trimming and votes over what it hears."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from agentd.arrays import Floats, Indices, Mask
from agentd.estimators.contract import UNBOUNDED, Belief, Message, Sample, stack
from agentd.estimators.intervals import judge, unbounded, vote
from agentd.estimators.observer.ages import PRESENT, Ages
from agentd.estimators.observer.kalman import batches
from agentd.estimators.observer.sensing import Filters
from agentd.estimators.trimming import trimmed_mean

if TYPE_CHECKING:
    from agentd.estimators.observer import ObserverPlan


class Tracker:
    """Publishes a triple (see `motion`): its filter's where it is a source, else its parents'.

    Lies may overflow, so both halves of a round ignore floating-point errors, and whatever is not
    a number within ±UNBOUNDED counts as no bound.
    """

    def __init__(self, plan: "ObserverPlan", agent: int) -> None:
        layout = plan.layout
        self._plan, self._agent, self._faults = plan, agent, plan.network.faults
        self._own = layout.sources[agent]
        self._follows = not self._own.all()
        self._filters = [
            Filters(parts, self._own, layout.rounding, plan.lifetime)
            for _, parts in batches(layout.parts[agent])
        ]
        self._ages = Ages(plan.network)
        start = layout.basis @ plan.initial
        self._payload = self._inherited = np.array([start, start, np.full(len(start), UNBOUNDED)])
        self._slack = np.zeros(len(start))
        self._step = 0
        self._begun = False
        self._agents: list[int] = []
        self._parents: Mask = np.zeros((0, len(start)), bool)
        self._counted = b""
        self._groups: list[tuple[Indices, Indices]] = []

    @np.errstate(all="ignore")
    def step(self, sample: Sample, now: float) -> Floats:
        plan, step = self._plan, self._plan.network.step(now)
        gap = step - self._step if self._begun else 0
        payload = plan.motion.carry(self._inherited, gap) if gap > 0 else self._inherited.copy()
        if not 0 <= gap <= plan.lifetime:
            payload[2] = UNBOUNDED
        np.copyto(payload[2], UNBOUNDED, where=self._own)
        values, lag = np.array(sample.values, float), self._lag(sample, now, step)
        for filters in self._filters:
            if gap not in (0, 1):
                filters.skip(gap - 1)
            if gap or not self._begun:
                filters.update(values, sample.error is not None, lag, self._slack)
            filters.publish(payload)
        if not np.abs(payload).max() <= UNBOUNDED:
            lost = ~(np.abs(payload[:2]).max(axis=0) < UNBOUNDED)
            payload[:, lost] = [[0.0], [0.0], [UNBOUNDED]]
            np.fmin(payload[2], UNBOUNDED, out=payload[2])
        self._payload = self._inherited = payload
        self._step, self._begun = step, True
        return payload.ravel()

    def _lag(self, sample: Sample, now: float, step: int) -> float:
        """How many rounds from the start of the step the sample may have been taken."""
        period_s = self._plan.network.period_s
        late = max(now / period_s - step, 0)
        lag = max(late, math.ceil(min(sample.age_s / period_s, UNBOUNDED) - late - 1e-3))
        return lag if lag > 1e-3 else 0

    @np.errstate(all="ignore")
    def fuse(self, messages: Sequence[Message], now: float) -> Belief:
        plan, layout = self._plan, self._plan.layout
        values, centres, half_widths = self._gather(messages).swapaxes(0, 1)
        bounded = np.abs(centres) + np.abs(half_widths) < UNBOUNDED
        counted = bounded & self._parents
        estimate = self._average(values, counted)
        if plan.aggregate:
            confirmed = np.where(counted.any(axis=0), 0, UNBOUNDED)
            self._inherited = np.array([estimate, estimate, confirmed])
            return unbounded(layout.inverse @ estimate)
        self._slack = plan.slack(estimate)
        half_widths = half_widths + self._slack
        lowers = np.where(bounded, centres - half_widths, -UNBOUNDED)
        uppers = np.where(bounded, centres + half_widths, UNBOUNDED)
        widest = self._widest(lowers, uppers, bounded, estimate)
        belief = judge(estimate, lowers, uppers, self._agents, self._faults, widest)
        if belief.status != "ok":  # a liar could spin up a stable channel that has too few sources
            np.copyto(estimate, self._payload[0], where=plan.uncovered & np.isnan(belief.lower))
        np.fmin(np.fmax(estimate, belief.lower), belief.upper, out=estimate)
        self._inherited = self._payload.copy()
        self._inherited[0] = estimate
        if self._follows:
            self._inherit(lowers, uppers, counted)
        return plan.in_states(belief)

    def _gather(self, messages: Sequence[Message]) -> Floats:
        """(agents, 3, coordinates): one's own triple and the neighbours', as of this step."""
        agents, triples = [self._agent], [self._payload[None]]
        for age, group in self._ages.sort(messages, self._step).items():
            agents += [message.sender for message in group]
            heard = stack([message.payload for message in group], self._payload.size)
            heard = heard.reshape(len(group), 3, -1)
            triples.append(
                heard if age == PRESENT else self._plan.motion.carry_doubtful(heard, *age)
            )
        if agents != self._agents:
            levels = self._plan.layout.levels
            # A source's parents are its fellow sources, itself among them.
            self._parents = levels[agents] < levels[self._agent] + self._own
            self._agents = agents
        return np.concatenate(triples)

    def _average(self, values: Floats, counted: Mask) -> Floats:
        """Per coordinate, the trimmed mean of the counted values, padded with one's own."""
        aggregate, own = self._plan.aggregate, self._payload[0]
        if (pattern := counted.tobytes()) != self._counted:
            self._counted, self._groups = pattern, _alike(counted, same_rows=bool(aggregate))
        estimate: Floats = own.copy()
        for columns, rows in self._groups:
            if aggregate:
                estimate[columns] = aggregate(values[rows, columns], self._faults)
            else:
                estimate[columns] = trimmed_mean(values[rows, columns], self._faults, own[columns])
        np.fmin(np.fmax(estimate, -UNBOUNDED), UNBOUNDED, out=estimate)
        return estimate

    def _widest(self, lowers: Floats, uppers: Floats, bounded: Mask, estimate: Floats) -> Floats:
        """Per coordinate, the half-width beyond which a liar may own an end of the vote.

        Among 2f+1 intervals the honest ones hem the vote in. With fewer, f+1 must share a point,
        and the vote be no wider than honest ones would make it.
        """
        faults = self._faults
        enough = bounded.sum(axis=0) > 2 * faults
        if enough.all():
            return self._plan.any_width
        starts, ends = np.sort(np.where(bounded, (lowers, uppers), np.nan), axis=1)
        agreed = (starts[faults:] <= ends[: max(len(ends) - faults, 0)]).any(axis=0)
        widest = np.where(agreed, self._plan.widest(estimate), 0) if agreed.any() else 0
        return np.where(enough, self._plan.any_width, widest)

    def _inherit(self, lowers: Floats, uppers: Floats, counted: Mask) -> None:
        """Keep the vote over the parents alone: the reported one would feed on itself."""
        estimate, counted = self._inherited[0], counted | self._own
        lower, upper = vote(
            np.where(counted, lowers, -UNBOUNDED),
            np.where(counted, uppers, UNBOUNDED),
            self._faults,
        )
        half_width = (upper - lower) / 2
        sound = (half_width >= 0) & (half_width <= self._widest(lowers, uppers, counted, estimate))
        self._inherited[1] = np.where(sound, (lower + upper) / 2, estimate)
        self._inherited[2] = np.where(sound, half_width, UNBOUNDED)

    def save(self) -> dict[str, Any]:
        """Nothing: the state has moved on by the time that an agent is back."""
        return {}

    def restore(self, saved: Mapping[str, Any]) -> None:
        """There is nothing to take up."""


def _alike(counted: Mask, *, same_rows: bool) -> list[tuple[Indices, Indices]]:
    """Columns that count equally many rows (or the very same), each set with those rows."""
    counts, order = counted.sum(axis=0), np.argsort(~counted, axis=0, kind="stable")
    keys = map(np.ndarray.tobytes, counted.T) if same_rows else counts.tolist()
    sets: dict[object, list[int]] = {}
    for column, key in enumerate(keys):
        sets.setdefault(key, []).append(column)
    return [
        (np.array(own), order[: counts[own[0]], own]) for own in sets.values() if counts[own[0]]
    ]
