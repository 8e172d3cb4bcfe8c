"""Turns a running testbed agent bad or good. No other daemon subscribes to these orders."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

import msgpack

from agentd import mqtt
from agentd.errors import AgentdError
from agentd.network import Network
from agentd.network.keys import DerivedKeys
from agentd.topics import Kind, Route, Topics
from agentd.wire import Dropped, Wire

_PATIENCE_S = 5.0


async def give_order(
    network: Network, agent: int, attack: Mapping[str, object], access: mqtt.Access
) -> None:
    """Repeat the order until the agent answers. Raises if it refuses, or never does."""
    wire, topics = Wire(network, DerivedKeys(network)), Topics(network, testbed=True)
    stamps: list[float] = []
    answer: asyncio.Future[object] = asyncio.Future()

    def receive(topic: str, data: bytes, retained: bool) -> None:
        with suppress(Dropped, ValueError, TypeError, asyncio.InvalidStateError):
            frame = wire.read(data, Kind.RECEIPT, agent)
            wire.verify(frame, agent)
            stamp, refusal = msgpack.unpackb(frame.payload)
            if stamp in stamps:
                answer.set_result(refusal)

    receipts = [topics.of(Route(Kind.RECEIPT, agent))]
    client_id = topics.client_id(f"attack:{secrets.token_hex(4)}")
    connections = [
        mqtt.Connection(broker, access, client_id, lambda: receipts, receive)
        for broker in access.brokers or network.members[agent].brokers
    ]
    async with mqtt.running(connections):
        if problem := await mqtt.first_up(connections, _PATIENCE_S):
            raise AgentdError(problem)
        for _ in range(3):
            stamps.append(time.time())
            order = wire.seal(Kind.ORDER, agent, stamps[-1], msgpack.packb(attack))
            for connection in connections:
                connection.publish(topics.of(Route(Kind.ORDER, agent)), order)
            if (await asyncio.wait([answer], timeout=_PATIENCE_S / 3 + network.period_s))[0]:
                break
    name = network.names[agent]
    if not answer.done():
        raise AgentdError(
            f"{name} did not answer on {connections[0].broker}; only an agent that was started "
            "with `agentd up` or `agentd run --testbed`, from the same file, takes orders"
        )
    if refusal := answer.result():
        raise AgentdError(f"{name} refused: {str(refusal)[:300]}")
