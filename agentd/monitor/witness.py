"""What a monitor has seen for itself: each agent's newest authentic report. No I/O."""

import math
from collections import Counter
from dataclasses import dataclass

from agentd.gate import Gate
from agentd.monitor.statement import Statement, read_statement
from agentd.network import Network
from agentd.network.keys import DerivedKeys, EnrolledKeys
from agentd.topics import Kind, Route, Topics
from agentd.wire import Dropped, Wire


@dataclass(slots=True)
class Sighting:
    """All that is kept of one agent. Times are by the monitor's clock."""

    statement: Statement | None = None
    came: float = -math.inf
    refusal: str = ""  # why the last frame under its name was dropped
    refused: float = -math.inf
    offset_s: float = 0.0  # the stamp of its last untimely report, less the monitor's time
    untimely: float = -math.inf
    offline: bool = False


class Witness:
    def __init__(self, network: Network, *, testbed: bool, copies: bool = False) -> None:
        """`copies` come from several brokers."""
        self.network, self.testbed = network, testbed
        self.topics = Topics(network, testbed=testbed)
        self.interval_s = math.ceil(0.999 / network.period_s) * network.period_s  # between reports
        self.lifetime_s = self.interval_s + network.max_age_s
        self.sightings = [Sighting() for _ in network.members]
        self.dropped: Counter[str] = Counter()
        self._wire = Wire(network, DerivedKeys(network) if testbed else EnrolledKeys(network))
        self._gates = [
            Gate(self._wire, Route(Kind.REPORT, agent), copies=copies)
            for agent in range(len(network.members))
        ]

    def subscriptions(self) -> list[str]:
        return [self.topics.every(kind) for kind in (Kind.REPORT, Kind.PRESENCE)]

    def receive(self, topic: str, data: bytes, now: float) -> Statement | None:
        """Take whatever bytes came. Gives the report in them, if it is authentic and current."""
        route = self.topics.route(topic)
        try:
            if route is None:
                raise Dropped("sender")
            if route.kind == Kind.REPORT:
                return self._take_report(route.sender, data, now)
            if route.kind == Kind.PRESENCE and data:  # no data clears a retained message
                self._take_presence(route.sender, data)
        except Dropped as dropped:
            self.dropped[dropped.args[0]] += 1
            if route and route.kind == Kind.REPORT:
                sighting = self.sightings[route.sender]
                sighting.refusal, sighting.refused = dropped.args[0], now
        return None

    def _take_report(self, agent: int, data: bytes, now: float) -> Statement | None:
        if (frame := self._gates[agent].admit(data, now)) is None:
            return None
        sighting = self.sightings[agent]
        if abs(frame.stamp - now) > self.network.max_age_s:  # a wrong clock, or a replay
            sighting.offset_s, sighting.untimely = frame.stamp - now, now
            raise Dropped("stale")
        sighting.statement, sighting.came = read_statement(self.network, frame), now
        return sighting.statement

    def _take_presence(self, agent: int, data: bytes) -> None:
        # A will is stamped when its client connects, so no stamp is too old here.
        frame = self._wire.read(data, Kind.PRESENCE, agent)
        self._wire.verify(frame, agent)
        self.sightings[agent].offline = frame.payload == b"offline"
