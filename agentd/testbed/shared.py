"""A testbed whose daemons are started one by one, as containers are.

Two things need messages of their own there. Where the world varies, all must count rounds from one
*epoch*, so each announces its own and takes up any that is earlier. And `agentd attack` sends an
*order* that turns an agent bad or good.
"""

import logging
import math
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgpack

from agentd.agent import Agent
from agentd.errors import FileError
from agentd.host import Post
from agentd.network import Network
from agentd.testbed.attack import ATTACKS, make_attack
from agentd.testbed.rigged import RiggedHost
from agentd.topics import Kind, Route
from agentd.wire import Dropped

log = logging.getLogger(__name__)
_STEP = struct.Struct("<q")
_LONGEST_RUN = 10**8  # rounds; an epoch further back is a clock's fault


class SharedHost(RiggedHost):
    def __init__(self, network: Network, hosted: Iterable[int]) -> None:
        super().__init__(network, hosted, network.topology)
        self._stride = math.ceil(0.5 / network.period_s)  # rounds between announcements
        self._begun = not self.world.varies
        self._replies: list[Post] = []
        self._ordered: dict[int, float] = {}

    def subscriptions(self) -> list[str]:
        orders = [self.topics.of(Route(Kind.ORDER, agent)) for agent in self.agents]
        epochs = [self.topics.every(Kind.EPOCH)] if self.world.varies else []
        return [*super().subscriptions(), *orders, *epochs]

    def speak(self, number: int, now: float) -> list[Post]:
        posts, self._replies = self._replies, []
        if self.world.varies:
            step = self.network.step(now)
            if self.first_step is None:  # listen for an earlier epoch before beginning
                self.first_step = step + 2 * self._stride + 1
            if (number - 1) % self._stride == 0:
                epoch = _STEP.pack(self.first_step)
                posts.append(self._post(Kind.EPOCH, next(iter(self.agents)), epoch, now))
            number = step - self.first_step + 1
            self._begun = number >= 1
        return posts + super().speak(number, now)

    def awake(self, now: float) -> Iterator[tuple[Agent, float]]:
        return super().awake(now) if self._begun else iter(())

    def _post(self, kind: Kind, agent: int, payload: bytes, now: float) -> Post:
        return Post(Route(kind, agent), self.wire.seal(kind, agent, now, payload))

    def receive_other(self, route: Route, data: bytes, now: float) -> None:
        with suppress(Dropped, ValueError, struct.error, msgpack.UnpackException):
            frame = self.wire.read(data, route.kind, route.sender)
            if abs(frame.stamp - now) > self.network.max_age_s:
                return
            if route.kind == Kind.EPOCH and self.first_step is not None:
                [step] = _STEP.unpack(frame.payload)
                if self.first_step - _LONGEST_RUN < step < self.first_step:
                    self.wire.verify(frame, route.sender)
                    self.first_step, self._begun = step, False
                    self.restart(self.agents)  # what they learnt was of another world
            elif route.kind == Kind.ORDER and route.sender in self.agents:
                self.wire.verify(frame, route.sender)
                table = msgpack.unpackb(frame.payload)
                if isinstance(table, dict) and frame.stamp > self._ordered.get(route.sender, 0):
                    self._ordered[route.sender] = frame.stamp
                    problem = self._obey(route.sender, table)
                    receipt = msgpack.packb([frame.stamp, problem])
                    self._replies.append(self._post(Kind.RECEIPT, route.sender, receipt, now))

    def _obey(self, agent: int, table: Mapping[str, Any]) -> str | None:
        """Carry out an order, or say why not."""
        kind, name = table.get("kind"), self.network.names[agent]
        if kind == "off":
            self.attacks.pop(agent, None)
        elif not isinstance(kind, str) or kind not in ATTACKS:
            # Anyone can derive a testbed's keys, so an order must never import a module.
            return "only a built-in attack can be ordered over the network"
        else:
            try:
                table = {"start": max(self.number, 1), **table}
                self.attacks[agent] = make_attack(table, self.plan, agent, "", "")
            except FileError as error:
                return str(error)
        log.warning("%s: attack %s, as ordered", name, kind)
        return None
