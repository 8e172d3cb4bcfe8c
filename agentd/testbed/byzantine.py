"""A host on which some agents lie."""

from collections.abc import Iterable, Mapping

import numpy as np

from agentd.arrays import Floats
from agentd.errors import AgentdError
from agentd.estimators.contract import Message, Plan, Sample, Sampler
from agentd.host import Host, Post
from agentd.network.keys import Keys
from agentd.report import Report
from agentd.testbed.attack import Attack, View
from agentd.testbed.chance import stream
from agentd.topics import Kind


class ByzantineHost(Host):
    def __init__(
        self, plan: Plan, keys: Keys, samplers: Mapping[int, Sampler], attacks: Mapping[int, Attack]
    ) -> None:
        """`attacks` may name liars that run elsewhere, so that those here can collude with them."""
        super().__init__(plan, keys, samplers)
        self.attacks = dict(attacks)
        self._rngs: dict[int, np.random.Generator] = {}

    def truth(self) -> Floats | None:
        """The truth in this round, where it is known."""
        return None

    def _active(self, agent: int) -> Attack | None:
        attack = self.attacks.get(agent)
        return attack if attack and attack.covers(self.number) else None

    def sample(self, agent: int) -> Sample:
        sample = super().sample(agent)
        return attack.sample(sample) if (attack := self._active(agent)) else sample

    def speak(self, number: int, now: float) -> list[Post]:
        honest = super().speak(number, now)
        if not self.attacks:
            return honest
        # Liars speak last, so they know this round's messages of the agents that run beside them.
        spoken = {p.route.sender: p.content for p in honest if isinstance(p.content, Message)}
        posts = []
        for post in honest:
            attack = self._active(post.route.sender)
            if attack is None or (post.route.kind == Kind.RELAY and attack.relays):
                posts.append(post)
            elif isinstance(post.content, Message):
                posts += self._lies(attack, post.content, spoken)
        return posts

    def _lies(self, attack: Attack, message: Message, spoken: Mapping[int, Message]) -> list[Post]:
        agent = self.agents[message.sender]
        known = {old.sender: old for old in agent.heard}
        known.update((sender, spoken[sender]) for sender in agent.hears if sender in spoken)
        heard = [known[sender] for sender in sorted(known) if sender not in self.attacks]
        if agent.index not in self._rngs:
            self._rngs[agent.index] = stream(self.network, "attack", agent.index)
        view = View(self, self.number, self._rngs[agent.index], message, heard, self.truth())
        try:
            with np.errstate(all="ignore"):  # a lie may overflow
                return attack.posts(view)
        except Exception as error:  # it may be the user's code
            name = type(attack).__name__
            raise AgentdError(
                f"the attack {name} failed: {type(error).__name__}: {error}"
            ) from error

    def public(self, reports: Iterable[Report]) -> list[Report]:
        return [r for r in reports if (attack := self._active(r.agent)) is None or attack.reports]
