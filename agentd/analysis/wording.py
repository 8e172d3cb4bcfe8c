"""Phrases that the messages of `check` share."""

from collections.abc import Iterable

from agentd.errors import some
from agentd.network import Network


def counted(count: int, noun: str) -> str:
    return f"{count or 'no'} {noun}{'' if count == 1 else 's'}"


def named(network: Network, agents: Iterable[int]) -> str:
    return some(network.names[agent] for agent in agents)


def either(remedies: Iterable[str | None]) -> str | None:
    """Remedies of which any one will do."""
    return "; or ".join(filter(None, remedies)) or None
