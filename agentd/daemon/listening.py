"""Waits out a round's listening time as cheaply as it can.

Waking for each message costs several times what handling it does, since every wake-up starts with
cold caches. So a lightly loaded daemon sleeps outright, lets the kernel buffer its neighbours'
messages, and reads them in one go.
"""

import asyncio
import time
from collections.abc import Sequence

from agentd.mqtt import Connection
from agentd.signals import nap

_LIGHT_MESSAGES = 200  # a round; more might fill the socket's buffer
_WRITE_TURNS = 50  # of the event loop


class Listener:
    def __init__(self, connections: Sequence[Connection]) -> None:
        self._connections = connections
        self._counted = 0

    def _received(self) -> int:
        return sum([connection.received for connection in self._connections])

    async def listen(self, duration_s: float) -> None:
        end = time.monotonic() + duration_s
        counted, self._counted = self._counted, self._received()
        if self._counted - counted <= _LIGHT_MESSAGES and await self._all_sent():
            nap(end - time.monotonic())
            await self._drain(until=end + duration_s / 4)
        if (left_s := end - time.monotonic()) > 0:
            await asyncio.sleep(left_s)

    async def _all_sent(self) -> bool:
        """False if a connection needs the event loop: it is reconnecting, or has much to write."""
        for _ in range(_WRITE_TURNS):
            if all(connection.idle for connection in self._connections):
                return True
            await asyncio.sleep(0)
        return False

    async def _drain(self, until: float) -> None:
        """Stop after a turn of the loop that brings no message."""
        await asyncio.sleep(0)  # in each turn, this task runs before the sockets are read
        before = None
        while before != (received := self._received()) and time.monotonic() < until:
            before = received
            await asyncio.sleep(0)
