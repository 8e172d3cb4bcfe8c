"""`agentd sense`."""

import logging
import math
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from agentd.cli import console, options
from agentd.errors import AgentdError, FileError, UsageError, printable

if TYPE_CHECKING:
    from pathlib import Path

    from agentd.estimators.contract import Sample
    from agentd.network import Member, Network


def sense(
    file: options.File,
    agent: Annotated[str, typer.Argument(metavar="AGENT", help="Whose sensor to read.")],
    count: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many readings or faults to show.")
    ] = 10,
    as_json: options.Json = False,
    settings: options.Settings = None,
    broker: options.Brokers = None,
    ca_file: options.CaFile = None,
) -> None:
    """Read an agent's sensor, publishing nothing, and suggest its `noise`."""
    from agentd.sensors.survey import samples

    console.log_to_stderr(logging.ERROR)
    network = _load(file, settings or [])
    member = network.members[index := network.index(agent)]
    if not member.readings:
        raise UsageError(f"{file}: {agent} observes nothing, so it has no sensor to read")
    if not member.sensors:
        remedy = 'add one, as in sensor = { kind = "ds18b20" }'
        raise network.error(f"agents.{agent}.sensor", f"missing; {remedy}")
    access = options.broker_access(broker, ca_file)
    if waits := [table["topic"] for table in member.sensors if table["kind"] == "mqtt"]:
        console.say(f"Waiting for {waits[0]}. Some devices report minutes apart; Ctrl-C stops.")
    seen: list[Sample] = []

    async def watch() -> None:
        async with aclosing(samples(network, index, access)) as stream:
            async for sample in stream:
                seen.append(sample)
                _show(sample, as_json)
                if len(seen) == count:
                    return

    console.run_until_stopped(watch())
    if not (good := [sample for sample in seen if not sample.error]):
        raise AgentdError(f"{agent}'s sensor gave no good reading")
    advice = f"{len(good)} good of {len(seen)}. {_advice(member, good)}"
    (console.say if as_json else print)(advice)


def _load(file: "Path", settings: list[str]) -> "Network":
    """A file may lack `noise` and `accuracy` here, since this is how the user finds them."""
    stand_ins: list[str] = []
    while True:
        try:
            return options.load_network(file, [*settings, *stand_ins])
        except FileError as error:
            key = error.key.rpartition(".")[2]
            stand_in = f"defaults.{key}=0"
            lacking = key in ("noise", "accuracy") and error.problem.startswith("missing")
            if not lacking or stand_in in stand_ins:
                raise
            stand_ins.append(stand_in)


def _show(sample: "Sample", as_json: bool) -> None:
    if as_json:
        console.print_json([{"error": sample.error} if sample.error else {"values": sample.values}])
    elif sample.error:
        print(f"error: {printable(sample.error)}", flush=True)
    else:
        print("  ".join(f"{value:.10g}" for value in sample.values), flush=True)


def _advice(member: "Member", good: list["Sample"]) -> str:
    from agentd.sensors.survey import noise

    rows = list(zip(*(sample.values for sample in good), strict=True))
    noises = [f"{spread:.2g}" for row in rows if (spread := noise(row))]
    if len(noises) < len(rows):
        return (
            "Too few or too steady to suggest `noise`: raise --count, or give the sensor's "
            "resolution as its noise."
        )
    if member.likelihood:
        mean = math.fsum(rows[0]) / len(good)
        return f"Likelihood of what is true now: {{ mean = {mean:.6g}, std = {noises[0]} }}"
    return f"Suggested: noise = {noises[0] if len(rows) == 1 else '[' + ', '.join(noises) + ']'}"
