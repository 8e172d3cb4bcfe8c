"""Seeded random networks that are small enough for brute force."""

from itertools import chain, combinations

import numpy as np

BROKERS = ["mqtt://east:1883", "mqtt://west:1883", "mqtt://south:1883"]


def subsets(items, most=None):
    items = list(items)
    sizes = range(len(items) + 1 if most is None else most + 1)
    return map(set, chain.from_iterable(combinations(items, size) for size in sizes))


def random_document(seed, largest=8, brokers=1, **keys):
    rng = np.random.default_rng(seed)
    size, states = int(rng.integers(1, largest + 1)), ["x", "y"][: rng.integers(1, 3)]
    density, sensing, shape = rng.uniform(0.3, 1), rng.uniform(0.3, 1), rng.integers(4)
    agents = {f"a{i}": {} for i in range(size)}
    for name, agent in agents.items():
        agent["observes"] = [state for state in states if rng.random() < sensing]
        if shape > 1:
            agent["hears"] = [other for other in agents if other != name and rng.random() < density]
        if brokers > 1:
            agent["brokers"] = [b for b in BROKERS[:brokers] if rng.random() < 0.7] or BROKERS[:1]
    return {
        "name": "random",
        "faults": int(rng.integers(3)),
        "topology": {"ring": int(rng.integers(1, 3))} if shape == 1 else "complete",
        "model": {"states": states, "drift": 0},
        "defaults": {"noise": 0.1},
        "agents": agents,
        "testbed": {"truth": [1.0] * len(states)},
        **keys,
    }


def hears_of(graph):
    return {agent: set(heard.tolist()) for agent, heard in enumerate(graph.hears)}


def sources_of(document):
    agents = list(document["agents"].values())
    return [
        {i for i, agent in enumerate(agents) if state in agent["observes"]}
        for state in document["model"]["states"]
    ]


def brute_safe(hears, sources, faults):
    """Strong (2f+1)-robustness from its definition, and 2f neighbours for each source."""
    return all(
        all(len(hears[i]) >= 2 * faults for i in own & hears.keys())
        and all(
            any(len(hears[i] - group) > 2 * faults for i in group)
            for group in subsets(hears.keys() - own)
            if group
        )
        for own in sources
    )


def without(hears, removed):
    return {agent: heard - removed for agent, heard in hears.items() if agent not in removed}


def reached(hears, origin, hops):
    near = {origin}
    for _ in range(hops):
        near |= {agent for agent, heard in hears.items() if heard & near}
    return near
