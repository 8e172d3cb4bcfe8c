"""What can be proved of a `gradient` network."""

from agentd.analysis.coverage import Need, coverage_problems
from agentd.analysis.verdict import Problem, Section
from agentd.estimators.gradient import GradientPlan
from agentd.network import Network


def problems(network: Network, *, remedies: bool) -> list[Problem]:
    needs = list(map(Need, network.labels, GradientPlan(network).sources.T))
    return coverage_problems(
        network, needs, source_neighbours=2 * network.faults, remedies=remedies
    )


def sections(network: Network) -> list[Section]:
    return []
