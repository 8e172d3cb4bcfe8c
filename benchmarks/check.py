"""How long `agentd check` takes on 1,000 agents: CPU time of the whole command."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tomlkit

from benchmarks.figures import heading, row

AGENTS = 1000
SITES = ["mqtt://east.local", "mqtt://west.local"]


def dealt(states, each=1, **keys):
    """Agent i reads `each` states, starting at state i."""
    labels = [f"s{state}" for state in range(states)]
    agents = {
        f"a{i}": {
            "observes": [labels[(i + k) % states] for k in range(each)],
            "noise": 0.1 + i / AGENTS,
        }
        for i in range(AGENTS)
    }
    model = {"states": labels, "drift": 0.001}
    return {"name": "large", "faults": 2, "model": model, "agents": agents, **keys}


def directed(document, degree):
    rng = np.random.default_rng(0)
    for agent in document["agents"].values():
        agent["hears"] = [f"a{i}" for i in rng.choice(AGENTS, degree, replace=False)]
    return document


def two_sites(document, gateways):
    joined = set(np.random.default_rng(0).choice(AGENTS, gateways, replace=False).tolist())
    for i, agent in enumerate(document["agents"].values()):
        agent["brokers"] = SITES if i in joined else [SITES[2 * i // AGENTS]]
    return document


def cases():
    yield "complete, 1 state", dealt(1)
    yield "complete, 8 states", dealt(8)
    yield "complete, 1,000 states", dealt(1000, 7)
    yield "complete, 1,000 states short of sensors", dealt(1000)
    yield "ring of 20, 8 states", dealt(8, topology={"ring": 20})
    yield "ring of 20, 8 states, 5 faults", dealt(8, topology={"ring": 20}, faults=5)
    yield "ring of 20, 1,000 states", dealt(1000, 7, topology={"ring": 20})
    yield "ring of 5, 1,000 states", dealt(1000, 7, topology={"ring": 5})
    yield "ring of 2, 1,000 states", dealt(1000, 7, topology={"ring": 2})
    yield "ring of 20, 100 states", dealt(100, topology={"ring": 20})
    yield "random, hearing 40, 8 states", directed(dealt(8), 40)
    yield "random, hearing 8, 8 states", directed(dealt(8), 8)
    yield "random, hearing 40, 1,000 states", directed(dealt(1000, 7), 40)
    yield "relay, ring of 20", dealt(8, topology={"ring": 20}, relay=True)
    yield "relay, ring of 20, long max_age", dealt(8, topology={"ring": 20}, relay=True, max_age=40)
    yield "relay, random, hearing 20", directed(dealt(8, relay=True), 20)
    yield "relay, two sites, 5 gateways", two_sites(dealt(8, relay=True), 5)
    yield "relay, two sites, 1 gateway", two_sites(dealt(8, relay=True), 1)


def checked(*arguments):
    """The verdict, and the CPU seconds that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "agentd", "check", "--json", *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), sum(after[:2]) - sum(before[:2])


def report(name, *arguments):
    verdict, cpu_s = checked(*arguments)
    row(name, "yes" if verdict["safe"] else "no", verdict["max_faults"], f"{cpu_s:.2f}")


def main():
    heading("Network", "Safe", "max_faults", "CPU s")
    report("the paper's ring (165 agents), 5 faults", "example:energy-5")
    report("the same with relay", "example:energy-5", "--set", "relay=true")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "network.toml")
        for name, document in cases():
            path.write_text(tomlkit.dumps(document), encoding="utf-8")
            report(name, path)


if __name__ == "__main__":
    main()
