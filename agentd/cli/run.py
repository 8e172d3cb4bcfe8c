"""`agentd run`."""

from pathlib import Path
from typing import Annotated

import typer

from agentd.cli import console, options
from agentd.errors import FileError, UsageError


def run(
    file: options.File,
    agents: Annotated[list[str], typer.Argument(metavar="AGENT...", help="Whom to run here.")],
    key: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A secret key from `keygen`; one for each agent."),
    ] = None,
    testbed: Annotated[
        bool, typer.Option("--testbed", help="Simulate the sensors and derive the keys.")
    ] = False,
    attack: Annotated[
        str | None, typer.Option(metavar="KIND[:k=v,...]", help="Lie: constant:value=100.")
    ] = None,
    settings: options.Settings = None,
    broker: options.Brokers = None,
    ca_file: options.CaFile = None,
) -> None:
    """Run the daemon for one agent or several; with --attack, its Byzantine variant."""
    from agentd.daemon import Daemon
    from agentd.daemon.service import serve
    from agentd.testbed.attack import make_attack
    from agentd.testbed.shared import SharedHost

    console.log_to_stderr()
    network = options.load_network(file, settings)
    hosted = [network.index(name) for name in dict.fromkeys(agents)]
    access = options.broker_access(broker, ca_file)
    if not testbed:
        raise UsageError("give --testbed")
    host = SharedHost(network, hosted)
    for agent in hosted if attack else ():
        try:
            host.attacks[agent] = make_attack(
                options.attack_table(attack or ""), host.plan, agent, "--attack", ""
            )
        except FileError as error:
            raise UsageError(str(error)) from None
    console.warn_if_unsafe(network, testbed=testbed)
    console.run_until_stopped(serve(Daemon(host, access)))
