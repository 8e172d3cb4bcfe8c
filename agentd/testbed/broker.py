"""A throwaway broker on a free loopback port: Mosquitto if it is on the PATH, else amqtt."""

import asyncio
import logging
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from agentd import limits
from agentd.errors import AgentdError
from agentd.network.brokers import Broker
from agentd.testbed.children import child

_LOOPBACK = "127.0.0.1"
_START_S = 20.0


def broker_program() -> str:
    return "Mosquitto" if shutil.which("mosquitto") else "amqtt"


@contextmanager
def local_broker() -> Iterator[Broker]:
    with socket.create_server((_LOOPBACK, 0)) as probe:
        address = Broker(*probe.getsockname())
    with child(_serve, address) as pipe:
        give_up = time.monotonic() + _START_S
        while not _listening(address):
            if pipe.poll(0.02) or time.monotonic() > give_up:
                with suppress(EOFError):
                    why = pipe.recv() if pipe.poll() else "it timed out"
                    raise AgentdError(f"{broker_program()} did not start: {why}")
                raise AgentdError(f"{broker_program()} stopped as it started")
        yield address


def _listening(address: Broker) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((address.host, address.port)) == 0


async def _serve(pipe: Connection, address: Broker) -> None:
    if program := shutil.which("mosquitto"):
        await _mosquitto(program, address)
    else:
        await _amqtt(address)


async def _mosquitto(program: str, address: Broker) -> None:
    with tempfile.TemporaryDirectory(prefix="agentd-") as folder:
        config = Path(folder, "mosquitto.conf")
        config.write_text(  # noqa: ASYNC240
            f"listener {address.port} {address.host}\n"
            "allow_anonymous true\n"
            "set_tcp_nodelay true\n"
            f"max_packet_size {limits.PACKET_BYTES}\n"
            f"max_queued_messages {4 * limits.AGENTS}\n"
            "log_type error\n"
        )
        process = await asyncio.create_subprocess_exec(
            program,
            "-c",
            config,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        try:
            _, complaints = await process.communicate()
            if process.returncode:
                raise AgentdError(complaints.decode(errors="replace").strip())
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _amqtt(address: Broker) -> None:
    from amqtt.broker import Broker as Server

    logging.disable()  # it logs every probe and disconnection as an error
    config = {
        # Without `bind` it would listen on every interface.
        "listeners": {"default": {"type": "tcp", "bind": f"{address.host}:{address.port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    await Server(config).start()
    await asyncio.Future()
