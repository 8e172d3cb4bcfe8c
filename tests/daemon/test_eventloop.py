"""The daemon's event loop, on real sockets and against a real broker."""

import asyncio
import random
import signal
import socket

import pytest

from agentd import eventloop, mqtt
from agentd.network.brokers import Broker

from support import PATIENCE_S


@pytest.fixture
def pair():
    near, far = socket.socketpair()
    with near, far:
        near.setblocking(False)
        far.setblocking(False)
        yield near, far


def test_a_socket_that_never_empties_does_not_hold_up_a_timer(pair):
    near, far = pair
    far.send(b"never read")
    calls = []

    async def main():
        asyncio.get_running_loop().add_reader(near.fileno(), calls.append, None)
        await asyncio.sleep(0.05)

    eventloop.run(main())
    assert calls


def test_a_reader_that_removes_itself_is_not_called_again(pair):
    near, far = pair
    far.send(b"abcdef")
    got = bytearray()

    async def main():
        loop, done = asyncio.get_running_loop(), asyncio.Event()

        def read():
            got.extend(near.recv(1))
            if len(got) == 2:
                loop.remove_reader(near.fileno())
                done.set()

        loop.add_reader(near.fileno(), read)
        await done.wait()

    eventloop.run(main())
    assert got == b"ab"


def test_writing_resumes_in_order_after_the_socket_was_full(mosquitto):
    rng = random.Random(0)
    sent, got = [rng.randbytes(200_000) for _ in range(150)], []

    async def main():
        done = asyncio.Event()

        def receive(topic, payload, retained):
            got.append(payload)
            if len(got) == len(sent):
                done.set()

        broker = Broker("127.0.0.1", mosquitto.port, False)
        connection = mqtt.Connection(broker, mqtt.Access(), "writer", lambda: ["bulk"], receive)
        async with mqtt.running([connection]), asyncio.timeout(PATIENCE_S):
            await connection.up.wait()
            mosquitto.process.send(signal.SIGSTOP)
            for payload in sent:
                connection.publish("bulk", payload)
            await asyncio.sleep(0.3)
            assert not connection.idle
            mosquitto.process.send(signal.SIGCONT)
            await done.wait()

    eventloop.run(main())
    assert got == sent
