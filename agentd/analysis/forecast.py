"""How tight the bounds of a safe `gradient` network become."""

import numpy as np

from agentd.analysis.bitgraph import BitGraph, is_complete, to_bits
from agentd.analysis.verdict import Section
from agentd.arrays import Floats
from agentd.estimators.averaging import expected_errors
from agentd.estimators.contract import UNBOUNDED
from agentd.estimators.gradient import GradientPlan

ROUNDS = (10, 100, 1000)
_STATES_SHOWN = 12


def bounds_section(plan: GradientPlan) -> Section:
    """The half-width to expect at the farthest agent, with no loss: null until it arrives."""
    network, lag = plan.network, _lag(plan)
    in_transit = plan.drift * (lag * network.period_s + network.deadline_s)
    widths = _source_widths(plan, np.maximum(np.array(ROUNDS) - lag, 1)) + in_transit[:, None]
    widths[widths >= UNBOUNDED] = np.inf  # no message can carry such a bound
    data = {
        state: {str(t): width if t > lag else None for t, width in zip(ROUNDS, row, strict=True)}
        for state, row in zip(network.labels, widths.tolist(), strict=True)
    }
    shown = np.sort(np.argsort(-widths[:, -1], kind="stable")[:_STATES_SHOWN])
    pad = max(len(network.labels[state]) for state in shown)
    lines = [" " * pad + "".join(f"{f'round {t:,}':>14}" for t in ROUNDS)]
    for state in shown:
        label = network.labels[state]
        cells = ("not yet" if w is None else f"+/-{w:.3g}" for w in data[label].values())
        row = "".join(f"{cell:>14}" for cell in cells)
        lines.append(f"{label:{pad}}{row} {plan.model.units[state]}".rstrip())
    if len(data) > len(shown):
        lines.append(f"These are the widest of {len(data)}; --json has all.")
    return Section("bounds", "Bounds to expect", lines, data)


def _lag(plan: GradientPlan) -> int:
    """By how many rounds the farthest agent trails the sources."""
    network = plan.network
    if is_complete(network.links):
        return 0
    graph, distinct = BitGraph(network.links), set(map(to_bits, plan.sources.T))
    needed = 2 * network.faults + 1
    if network.relay:  # each source's own frames travel, so follow the first source of each state
        distinct, needed = {sources & -sources for sources in distinct}, 1
    return max(sum(1 for _ in graph.percolate(sources, needed)) for sources in distinct) - 1


@np.errstate(over="ignore", invalid="ignore")  # absurd rows give an infinite width
def _source_widths(plan: GradientPlan, samples: Floats) -> Floats:
    """(states, samples): the half-width of the worst source that a vote may have to rely on."""
    network = plan.network
    distinct: dict[object, Floats] = {}
    widths = []
    for member, own in zip(network.members, plan.geometries, strict=True):
        key = (id(member.rows), member.noise.tobytes(), member.accuracy.tobytes())
        if key not in distinct:
            spread = own.gain @ expected_errors(network, member, plan.drift, samples)
            distinct[key] = np.where(own.determined[:, None], spread, np.nan)
        widths.append(distinct[key])
    worst: Floats = np.fmax.reduce(widths)
    return np.sort(widths, axis=0)[2 * network.faults] if is_complete(network.voices) else worst
