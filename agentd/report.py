"""What an agent says of itself after a round. docs/reports.md describes the record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentd.arrays import Floats
from agentd.estimators.contract import Belief
from agentd.network import Network
from agentd.network.models import HypothesisModel

Record = dict[str, Any]


@dataclass(slots=True)
class Report:
    """Kept as arrays and indices, since most are never printed. `record` spells it out."""

    network: Network
    agent: int
    round: int
    time: float
    belief: Belief
    heard: int
    silent: Sequence[int]
    clock: Mapping[int, float]  # silent neighbours' stamps, less this agent's time
    dropped: Mapping[str, int]
    sensor_error: str | None

    @property
    def name(self) -> str:
        return self.network.names[self.agent]

    def record(self) -> Record:
        """The report as JSON-ready data, which never holds NaN or infinity."""
        network, belief = self.network, self.belief
        names, labels = network.names, network.labels
        record = {
            "agent": self.name,
            "round": self.round,
            "time": self.time,
            "status": belief.status,
            "estimate": labelled(labels, belief.estimate),
            "lower": labelled(labels, belief.lower),
            "upper": labelled(labels, belief.upper),
            "heard": self.heard,
            "silent": [names[agent] for agent in self.silent],
            "suspects": [names[agent] for agent in sorted(belief.suspects)],
            "dropped": dict(self.dropped),
            "sensor": {"ok": self.sensor_error is None, "error": self.sensor_error},
            "clock": {names[agent]: offset_s for agent, offset_s in self.clock.items()},
            "roster": network.roster,
        }
        if isinstance(network.model, HypothesisModel):
            record["decision"] = None if belief.decision is None else labels[belief.decision]
        return record


def labelled(labels: Sequence[str], values: Floats) -> dict[str, float | None]:
    # v - v is 0 for a finite number alone.
    return {k: v if v - v == 0 else None for k, v in zip(labels, values.tolist(), strict=True)}
