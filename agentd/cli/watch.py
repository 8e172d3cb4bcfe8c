"""`agentd tail`, `agentd top` and `agentd export`."""

from typing import Annotated

import typer

from agentd.cli import console, options


def tail(
    file: options.File,
    agents: Annotated[
        list[str] | None, typer.Argument(metavar="[AGENT...]", help="Only these agents.")
    ] = None,
    testbed: options.Testbed = False,
    as_json: options.Json = False,
    settings: options.Settings = None,
    broker: options.Brokers = None,
    ca_file: options.CaFile = None,
) -> None:
    """Stream the agents' reports."""
    import asyncio
    import secrets
    import time

    from agentd import mqtt
    from agentd.monitor.witness import Witness

    console.log_to_stderr()
    network = options.load_network(file, settings)
    shown = {network.names[network.index(name)] for name in agents or network.names}
    access = options.broker_access(broker, ca_file)
    brokers = dict.fromkeys(access.brokers or (b for m in network.members for b in m.brokers))
    witness = Witness(network, testbed=testbed, copies=len(brokers) > 1)

    def receive(topic: str, data: bytes, retained: bool) -> None:
        if (said := witness.receive(topic, data, time.time())) and said.agent in shown:
            console.print_json([said.record()])

    async def follow() -> None:
        client_id = witness.topics.client_id(f"tail.{secrets.token_hex(4)}")
        connections = [
            mqtt.Connection(b, access, client_id, witness.subscriptions, receive) for b in brokers
        ]
        async with mqtt.running(connections):
            await asyncio.Event().wait()

    console.run_until_stopped(follow())


def top() -> None:
    """Show the whole network on one live screen."""


def export() -> None:
    """Serve the agents' metrics, and one estimate voted from their verified reports."""
