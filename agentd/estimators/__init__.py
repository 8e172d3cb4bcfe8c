"""The estimators: pure numerics, with no I/O, clock or global random state."""

from pkgutil import resolve_name

from agentd.estimators.contract import Aggregate, Plan
from agentd.network import Network

PLANS = {
    "gradient": "agentd.estimators.gradient:GradientPlan",
    "observer": "agentd.estimators.observer:ObserverPlan",
    "hypothesis": "agentd.estimators.hypothesis:HypothesisPlan",
    "regression": "agentd.estimators.regression:RegressionPlan",
}


def make_plan(network: Network, aggregate: Aggregate | None = None) -> Plan:
    """The plan of the network's algorithm. Raises `FileError` where there can be none."""
    plan: Plan = resolve_name(PLANS[network.algorithm])(network, aggregate)
    return plan
