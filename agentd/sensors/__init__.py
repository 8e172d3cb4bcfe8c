"""Sensors: from an agent's `sensor` tables to one `Sample` a round."""

from collections.abc import Callable

from agentd.estimators.contract import Sample
from agentd.network import Member, Network
from agentd.network.validation import validated


def validate(network: Network) -> None:
    """Check every agent's `sensor` tables, opening no device and importing no user's module."""
    for member in network.members:
        if is_recorded(member):
            from agentd.sensors.csv import CsvTable

            key = f"agents.{member.name}.sensor"
            if (
                len(validated(CsvTable, member.sensors[0], network.path, key).columns)
                != member.readings
            ):
                raise network.error(f"{key}.columns", f"give one per row ({member.readings})")


def is_recorded(member: Member) -> bool:
    """Whether the agent's readings come from CSV files, which a testbed plays too."""
    return bool(member.sensors) and all(table.get("kind") == "csv" for table in member.sensors)


def open_recording(network: Network, member: Member) -> Callable[[int], Sample]:
    """The sample of each round, for an agent that `is_recorded`."""
    from agentd.sensors.csv import CsvTable, Recording

    return Recording(network, CsvTable.model_validate(member.sensors[0]))
