"""`agentd compose` and `agentd attack`."""

from pathlib import Path
from typing import Annotated

import typer

from agentd.cli import console, options
from agentd.errors import FileError, UsageError


def compose(
    file: options.File,
    source: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The agentd checkout from which to build the image."),
    ] = None,
    settings: options.Settings = None,
) -> None:
    """Print a compose file: a broker, and a container for each agent."""
    from agentd.testbed.compose import checkout, compose_file
    from agentd.testbed.live import prepare_hosts

    network = options.load_network(file, settings)
    prepare_hosts(network, 1)  # a bad [testbed] fails here, not in every container
    console.warn_if_unsafe(network, testbed=True)
    if source and not (source / "deploy" / "Dockerfile").is_file():
        raise UsageError(f"--source {source}: it has no deploy/Dockerfile")
    if not (source := source or checkout()):
        console.say(
            "The image must exist already. Give --source DIR to have compose build it, or run in a "
            "checkout: docker build -f deploy/Dockerfile -t agentd-mqtt:local ."
        )
    print(compose_file(network, settings or (), source), end="")


def attack(
    file: options.File,
    agent: Annotated[str, typer.Argument(metavar="AGENT")],
    kind: Annotated[str, typer.Argument(metavar="KIND[:k=v,...]|off")],
    settings: options.Settings = None,
    broker: options.Brokers = None,
    ca_file: options.CaFile = None,
) -> None:
    """Turn a running testbed agent bad, or good again."""
    from agentd.estimators import make_plan
    from agentd.testbed.attack import make_attack
    from agentd.testbed.orders import give_order

    network = options.load_network(file, settings)
    index, table, plan = network.index(agent), options.attack_table(kind), make_plan(network)
    try:
        if kind != "off":
            make_attack(table, plan, index, kind, "")
    except FileError as error:
        raise UsageError(str(error)) from None

    async def order() -> None:
        await give_order(network, index, table, options.broker_access(broker, ca_file))
        console.say(f"{agent} is honest again" if kind == "off" else f"{agent} now attacks: {kind}")

    console.run_until_stopped(order())
