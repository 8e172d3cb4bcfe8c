"""What `check` proves from the network file alone.

Each algorithm has a module here of its own name, with two functions:

    problems(network, *, remedies) -> list[Problem]    empty exactly when it is proved safe
    sections(network) -> list[Section]                 what else is worth showing

`problems` must be monotone in `network.faults`, and quick without `remedies`: daemons call it.
"""

from dataclasses import replace
from importlib import import_module

from agentd.analysis.verdict import Problem, Verdict
from agentd.network import Network


def find_problems(network: Network, *, remedies: bool = False) -> list[Problem]:
    module = import_module(f"{__name__}.{network.algorithm}")
    problems: list[Problem] = module.problems(network, remedies=remedies)
    return problems


def check(network: Network) -> Verdict:
    """Whether the network withstands `faults` liars wherever they sit."""
    problems = find_problems(network, remedies=True)
    faults = 0
    while faults <= len(network.members) and not find_problems(replace(network, faults=faults)):
        faults += 1
    sections = import_module(f"{__name__}.{network.algorithm}").sections(network)
    return Verdict(not problems, faults - 1 if faults else None, problems, sections)
