"""Everything that a monitor shows or exports, at one moment."""

from typing import NamedTuple

from agentd.estimators import make_plan
from agentd.monitor.standing import Standing, standings
from agentd.monitor.verdict import Jury, Verdict
from agentd.monitor.witness import Witness


class Overview(NamedTuple):
    time: float
    verdict: Verdict
    agents: list[Standing]
    sources: dict[str, tuple[int, int]]  # by state or hypothesis: how many are live, of how many


class Surveyor:
    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self._jury = Jury(witness)
        self._sources = make_plan(witness.network).sources

    def overview(self, now: float) -> Overview:
        agents = standings(self.witness, now)
        live = [
            bool(
                s.statement and s.statement.sensor.ok and s.presence == "present" and not s.suspect
            )
            for s in agents
        ]
        counts = zip(
            self._sources[live].sum(0).tolist(), self._sources.sum(0).tolist(), strict=True
        )
        sources = dict(zip(self.witness.network.labels, counts, strict=True))
        return Overview(now, self._jury.verdict(now), agents, sources)
