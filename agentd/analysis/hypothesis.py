"""What can be proved of a `hypothesis` network."""

import math

import numpy as np

from agentd.analysis.coverage import Need, coverage_problems, outage_section
from agentd.analysis.verdict import Problem, Section
from agentd.estimators.hypothesis import DECISIVE, HypothesisPlan
from agentd.estimators.likelihoods import STRONGEST, distinctions, likelihood
from agentd.network import Network


def _needs(network: Network) -> list[Need]:
    labels = network.labels
    return [
        Need(f"{labels[first]} against {labels[second]}", sources)
        for sources, pairs in distinctions(network)
        for first, second in pairs
    ]


def problems(network: Network, *, remedies: bool) -> list[Problem]:
    return coverage_problems(network, _needs(network), source_neighbours=0, remedies=remedies)


def sections(network: Network) -> list[Section]:
    outages = outage_section(network, _needs(network), source_neighbours=0)
    return [outages] if outages.data is None else [outages, _pace(network)]


def _pace(network: Network) -> Section:
    """Any difference in likelihood is safe in the end. This says how far off the end is.

    The f best sensors may lie, and f+1 honest ones must agree, so the (2f+1)-th best sets the pace.
    With fewer sensors than that, every agent has one and relies on it, so the worst does.
    """
    sensors = list(filter(None, (likelihood(member.likelihood) for member in network.members)))
    paces = []
    for truth in range(len(network.labels)):
        divergences = np.sort([sensor.divergence(truth) for sensor in sensors], axis=0)
        rates = divergences[max(len(sensors) - 2 * network.faults - 1, 0)]
        rates[truth] = math.inf
        paces.append((float(rates.min()), truth, int(rates.argmin())))
    rate, truth, rival = min(paces)
    rate = min(max(rate, 1e-15), STRONGEST)
    first = math.ceil(DECISIVE / rate)
    anew = math.ceil((HypothesisPlan(network).floor + DECISIVE) / rate)
    pair = [network.labels[truth], network.labels[rival]]
    line = (
        f"The slowest to rule out is {pair[1]} when {pair[0]} is true. Readings needed: roughly "
        f"{first:,} at first and {anew:,} after a change, plus a round for each hop."
    )
    return Section("pace", "Pace", [line], {"pair": pair, "first": first, "anew": anew})
