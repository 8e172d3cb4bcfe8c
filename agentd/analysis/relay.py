"""Whether relaying makes the network act as a complete one (Su and Shahrampour, section V-A).

A frame moves one hop a round, and a liar may refuse to pass it on. So whichever f agents are
removed, every origin must reach every agent before its frame is older than `max_age`.
"""

import math
from dataclasses import replace

from agentd import limits
from agentd.analysis import rewiring
from agentd.analysis.bisection import first_true
from agentd.analysis.paths import Gap, find_gap
from agentd.analysis.verdict import Problem
from agentd.analysis.wording import counted, either, named
from agentd.errors import FileError
from agentd.estimators import make_plan
from agentd.host import refuse_oversized_bundles
from agentd.network import Network


def hop_limit(network: Network) -> int:
    """The largest h with (h - 1) × period + deadline < max_age, whichever way rounding falls."""
    hops = math.ceil((network.max_age_s - network.deadline_s) / network.period_s - 1e-9)
    return min(hops, len(network.members))


def _gap(network: Network) -> Gap | None:
    return find_gap(network.links, network.faults, hop_limit(network))


def relays_reach(network: Network) -> bool:
    return _gap(network) is None


def relay_problems(network: Network, *, remedies: bool) -> list[Problem]:
    if (gap := _gap(network)) is None:
        return []
    origin, listener = network.names[gap.origin], network.names[gap.listener]
    within = (
        f"{listener} within the {counted(hop_limit(network), 'hop')} "
        f"that max_age = {network.max_age_s:g} allows"
    )
    if gap.removed is None:
        message = (
            f"it is not proved that the messages of {origin} reach {within}, whichever "
            f"{counted(network.faults, 'agent')} may fail: there are too many cases to try."
        )
    else:
        cause = f"without {named(network, gap.removed)} to relay them, " if gap.removed else ""
        message = f"{cause}the messages of {origin} do not reach {within}."
    message += rewiring.broker_note(network, (gap.listener, gap.origin))
    return [Problem(message, None, (origin, listener), _remedy(network, gap) if remedies else None)]


def _remedy(network: Network, gap: Gap) -> str | None:
    age_s = _max_age_needed_s(network)
    return either(
        [
            f"set max_age = {age_s:.12g}" if age_s else None,
            rewiring.shared_brokers(network, (), relays_reach),
            rewiring.wider_ring(network, relays_reach) or _more_links(network, gap),
        ]
    ) or rewiring.all_links(network, relays_reach)


def _max_age_needed_s(network: Network) -> float | None:
    def reaches(hops: int) -> bool:
        return relays_reach(replace(network, max_age_s=hops * network.period_s))

    hops = first_true(reaches, hop_limit(network) + 1, len(network.members))
    return hops * network.period_s if hops else None


def _more_links(network: Network, gap: Gap | None) -> str | None:
    additions: dict[int, list[int]] = {}
    for _ in range(rewiring.REMEDY_AGENTS):
        if gap is None or gap.removed is None or gap.origin in additions.get(gap.listener, ()):
            break
        additions.setdefault(gap.listener, []).append(gap.origin)
        gap = _gap(rewiring.with_links(network, additions))
    return None if gap else rewiring.more_links(network, additions, relays_reach)


def relaying(network: Network, mends: rewiring.Mends) -> str | None:
    """How to turn `relay` on, if that can be done and `mends` the network."""
    size, changed = len(network.members), replace(network, relay=True)
    if network.relay or size * (size - 1) > limits.LINKS or not mends(changed):
        return None
    try:
        refuse_oversized_bundles(make_plan(changed))
    except FileError:
        return None
    if relays_reach(changed):
        return "set relay = true"
    age_s = _max_age_needed_s(changed)
    return f"set relay = true and max_age = {age_s:.12g}" if age_s else None
