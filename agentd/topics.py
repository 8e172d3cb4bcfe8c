"""The MQTT topics and client ids of a network. A testbed has its own."""

from enum import IntEnum
from typing import NamedTuple

from agentd.network import Network


class Kind(IntEnum):
    """What a frame holds. Its name, in lower case, is a level of the topic."""

    ESTIMATE = 0
    REPORT = 1
    RELAY = 2
    PRESENCE = 3
    EPOCH = 4  # this and the rest are for testbeds only
    ORDER = 5
    RECEIPT = 6


class Route(NamedTuple):
    """A topic, by what it carries."""

    kind: Kind
    sender: int
    listener: int | None = None  # for a testbed agent's inbox


class Topics:
    def __init__(self, network: Network, *, testbed: bool) -> None:
        self._network = network
        self.root = f"{'agentd-testbed' if testbed else 'agentd'}/{network.name}"
        self._kinds = {kind.name.lower(): kind for kind in Kind}

    def client_id(self, name: str) -> str:
        return f"{self.root}/{name}".replace("/", ":")

    def of(self, route: Route) -> str:
        names = self._network.names
        if route.listener is not None:
            return f"{self.root}/inbox/{names[route.listener]}/{names[route.sender]}"
        return f"{self.root}/{route.kind.name.lower()}/{names[route.sender]}"

    def every(self, kind: Kind) -> str:
        """The filter that matches every sender."""
        return f"{self.root}/{kind.name.lower()}/+"

    def inbox(self, listener: int | None) -> str:
        """The filter for one agent's inbox, or for all."""
        return f"{self.root}/inbox/{'+' if listener is None else self._network.names[listener]}/+"

    def route(self, topic: str) -> Route | None:
        """What `topic` carries, or None if it names no agent of this network."""
        indices = self._network.indices
        match topic.removeprefix(self.root + "/").split("/"):
            case [kind, sender] if kind in self._kinds and sender in indices:
                return Route(self._kinds[kind], indices[sender])
            case ["inbox", listener, sender] if listener in indices and sender in indices:
                return Route(Kind.ESTIMATE, indices[sender], indices[listener])
        return None
