"""A host inside a testbed: a simulated world, derived keys, liars, and faults of every kind."""

from collections.abc import Iterable, Iterator
from itertools import chain

from agentd.agent import Agent
from agentd.arrays import Floats
from agentd.estimators import make_plan
from agentd.estimators.contract import Message, Sampler
from agentd.host import Post
from agentd.network import Network
from agentd.network.graph import Graph
from agentd.network.keys import DerivedKeys
from agentd.report import Report
from agentd.testbed.aggregates import find_aggregate
from agentd.testbed.attack import make_attack
from agentd.testbed.byzantine import ByzantineHost
from agentd.testbed.chance import stream
from agentd.testbed.links import Links, Weather
from agentd.testbed.rounds import Round
from agentd.testbed.world import World


class RiggedHost(ByzantineHost):
    def __init__(self, network: Network, hosted: Iterable[int], reach: Graph) -> None:
        """`reach` has the links that carry messages at all."""
        plan = make_plan(network, find_aggregate(network))
        self.world = World(network)
        attacks = {}
        for name, table in network.testbed.liars.items():
            liar = network.index(name, key := f"testbed.liars.{name}")
            attacks[liar] = make_attack(table, plan, liar, network.path, key)
        samplers = {agent: self._sampler(agent) for agent in hosted}
        super().__init__(plan, DerivedKeys(network), samplers, attacks)
        self.first_step: int | None = None  # of round 1, where the world keeps to UTC
        self._world_round = 1
        self._senders = {agent: reach.hears[agent].tolist() for agent in samplers}
        self._links: dict[int, Links] = {}
        if not (weather := Weather(network)).calm:
            self._links = {i: Links(weather, i, senders) for i, senders in self._senders.items()}
        self._skews_s = _skews(network)
        if self.world.moves:  # a daemon starts its rounds by its own clock, so whole steps count
            self._skews_s = [round(s / network.period_s) * network.period_s for s in self._skews_s]
        self._crashes = [
            (
                crash,
                {network.index(name, f"testbed.crashes[{index}].agents") for name in crash.agents},
            )
            for index, crash in enumerate(network.testbed.crashes)
        ]
        self._down: set[int] = set()

    def _sampler(self, agent: int) -> Sampler:
        read = self.world.sampler(agent)
        return lambda number: read(self._world_round)

    def subscriptions(self) -> list[str]:
        only = next(iter(self.agents)) if len(self.agents) == 1 else None
        return [*super().subscriptions(), self.topics.inbox(only)]

    def truth(self) -> Floats | None:
        return self.world.truth(self._world_round)

    def speak(self, number: int, now: float) -> list[Post]:
        by_utc = None if self.first_step is None else self.network.step(now) - self.first_step + 1
        self._world_round = number if by_utc is None else max(by_utc, 1)
        down = {agent for span, agents in self._crashes if span.covers(number) for agent in agents}
        self.restart((self._down - down) & self.agents.keys())
        self._down = down
        return super().speak(number, now)

    def restart(self, agents: Iterable[int]) -> None:
        self.agents.update((agent, Agent(self.plan, agent)) for agent in list(agents))

    def awake(self, now: float) -> Iterator[tuple[Agent, float]]:
        healed = self.network.testbed.healed(self.number)
        for index, agent in self.agents.items():
            if index not in self._down:
                yield agent, now if healed else now + self._skews_s[index]

    def arrivals(self, agent: Agent) -> Iterable[Message]:
        mail, senders = self.intake.mail, self._senders[agent.index]
        if inbox := self.intake.inboxes.get(agent.index):
            mail = mail | {via: mail.get(via, {}) | slots for via, slots in inbox.items()}
        if links := self._links.get(agent.index):
            sent = [[*mail[sender].values()] if sender in mail else [] for sender in senders]
            return links.carry(sent, self.number)
        return chain.from_iterable(map(dict.values, filter(None, map(mail.get, senders))))

    def outcome(self, reports: list[Report]) -> Round:
        """The round that has just ended, as its honest agents saw it."""
        return Round(self.number, [r for r in reports if r.agent not in self.attacks], self.truth())


def _skews(network: Network) -> list[float]:
    """How far each agent's clock is ahead."""
    skew, size = network.testbed.skew, len(network.members)
    if isinstance(skew, float):
        spread: list[float] = stream(network, "skew").uniform(-skew / 2, skew / 2, size).tolist()
        return spread
    skews = [0.0] * size
    for name, offset_s in skew.items():
        skews[network.index(name, f"testbed.skew.{name}")] = offset_s
    return skews
