"""The daemon that one would write first with these libraries: PORT AGENT AGENTS REACH PERIOD.

It uses aiomqtt's message iterator, msgpack lists, a pydantic model, a signature on each message and
np.sort. It has no bounds, reports, reconnection or replay check, all of which would cost more.
"""

import asyncio
import socket
import sys
import time

import aiomqtt
import msgpack
import numpy as np
from job import STATES, Job, trimmed_mean
from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey
from pydantic import BaseModel


class Estimate(BaseModel):
    sender: int
    stamp: float
    values: list[float]


def key_of(agent):
    return SigningKey(agent.to_bytes(32, "little"))


async def listen(client, keys, latest):
    async for message in client.messages:
        try:
            sender = int(message.topic.value.rpartition("/")[2])
            body = keys[sender].verify(message.payload)
            latest[sender] = Estimate.model_validate(msgpack.unpackb(body))
        except (BadSignatureError, KeyError, ValueError):
            continue


async def main(port, agent, agents, reach, period_s):
    neighbours = {(agent + step) % agents for step in range(-reach, reach + 1)} - {agent}
    secret, keys = key_of(agent), {other: key_of(other).verify_key for other in neighbours}
    job, estimate, latest = Job(agent), np.zeros(STATES), {}
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        await client.subscribe([(f"plain/{other}", 0) for other in neighbours])
        listener = asyncio.create_task(listen(client, keys, latest))
        while not listener.done():
            await asyncio.sleep(-time.time() % period_s)
            proposal = job.step(estimate)
            body = {"sender": agent, "stamp": time.time(), "values": proposal.tolist()}
            await client.publish(f"plain/{agent}", bytes(secret.sign(msgpack.packb(body))))
            await asyncio.sleep(period_s / 2)
            estimate = trimmed_mean([proposal, *(heard.values for heard in latest.values())])


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:5]), float(sys.argv[5])))
