"""How many brokers a network can lose."""

from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import combinations

import numpy as np

from agentd import limits
from agentd.analysis.verdict import Section
from agentd.analysis.wording import counted
from agentd.network import Network
from agentd.network.brokers import Broker


def broker_section(network: Network, is_safe: Callable[[Network], bool] | None) -> Section:
    """`is_safe` is None for a network that is not safe even with all its brokers."""
    lists = list(dict.fromkeys(member.brokers for member in network.members))
    every = sorted(set().union(*lists, *network.bridges))
    data: dict[str, object] = {"count": len(every), "can_lose": None, "cannot_lose": None}
    if is_safe is None:
        return Section("brokers", "Brokers", [], data)
    spare, fatal = _spare(network, is_safe, every, min(lists, key=len))
    data.update(can_lose=spare, cannot_lose=fatal and list(map(str, fatal)))
    lines = [f"Any {spare} of the {counted(len(every), 'broker')} can be lost."] if spare else []
    if len(every) == 1:
        lines.append("Everything passes through one broker. List a second to survive its loss.")
    elif fatal is None:
        lines.append(f"Losing {spare + 1} is not decided: there are too many cases to try.")
    elif len(fatal) < len(every):
        lines.append(f"It is not proved safe without {' and '.join(map(str, fatal))}.")
    return Section("brokers", "Brokers", lines, data)


def _spare(
    network: Network,
    is_safe: Callable[[Network], bool],
    every: list[Broker],
    shortest: tuple[Broker, ...],
) -> tuple[int, tuple[Broker, ...] | None]:
    """How many can be lost, and one more than that which cannot, where that is known."""
    if len(shortest) == len(every):
        return len(every) - 1, shortest
    tried = 0
    for count in range(1, len(shortest)):
        for lost in combinations(every, count):
            if (tried := tried + 1) > limits.BROKER_LOSSES:
                return count - 1, None
            links = _without(network, lost).links
            same = np.array_equal(links.degrees, network.links.degrees)
            if not same and not is_safe(replace(network, topology=links)):
                return count - 1, lost
    return len(shortest) - 1, shortest


def _without(network: Network, lost: Collection[Broker]) -> Network:
    """A bridge goes with any of its brokers, since that one may be what joins the others."""
    members = tuple(
        replace(member, brokers=tuple(broker for broker in member.brokers if broker not in lost))
        for member in network.members
    )
    bridges = tuple(bridge for bridge in network.bridges if bridge.isdisjoint(lost))
    return replace(network, members=members, bridges=bridges)
