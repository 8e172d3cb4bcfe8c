"""A testbed whose daemons are started one by one, as containers are.

Where the world varies, all must count rounds from one *epoch*. So each announces its own, and takes
up any that is earlier.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from agentd.agent import Agent
from agentd.host import Post
from agentd.network import Network
from agentd.testbed.obedient import ObedientHost
from agentd.topics import Kind, Route
from agentd.wire import Dropped

_STEP = struct.Struct("<q")
_LONGEST_RUN = 10**8  # rounds; an epoch further back is a clock's fault


class SharedHost(ObedientHost):
    def __init__(self, network: Network, hosted: Iterable[int]) -> None:
        super().__init__(network, hosted, network.topology)
        self._stride = math.ceil(0.5 / network.period_s)  # rounds between announcements
        self._begun = not self.world.varies

    def subscriptions(self) -> list[str]:
        epochs = [self.topics.every(Kind.EPOCH)] if self.world.varies else []
        return [*super().subscriptions(), *epochs]

    def speak(self, number: int, now: float) -> list[Post]:
        posts = []
        if self.world.varies:
            step = self.network.step(now)
            if self.first_step is None:  # listen for an earlier epoch before beginning
                self.first_step = step + 2 * self._stride + 1
            if (number - 1) % self._stride == 0:
                epoch = _STEP.pack(self.first_step)
                posts.append(self.sealed(Kind.EPOCH, next(iter(self.agents)), epoch, now))
            number = step - self.first_step + 1
            self._begun = number >= 1
        return posts + super().speak(number, now)

    def awake(self, now: float) -> Iterator[tuple[Agent, float]]:
        return super().awake(now) if self._begun else iter(())

    def receive_other(self, route: Route, data: bytes, now: float) -> None:
        super().receive_other(route, data, now)
        if route.kind == Kind.EPOCH and self.first_step is not None:
            with suppress(Dropped, struct.error):
                [step] = _STEP.unpack(self.payload(route, data, now)[1])
                if self.first_step - _LONGEST_RUN < step < self.first_step:
                    self.first_step, self._begun = step, False
                    self.restart(self.agents)  # what they learnt was of another world
