"""Ten processes on a complete graph: agentd against DISROPT and Flower doing the same job.

Each peer is installed from PyPI into an environment of its own, under build/.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path
from statistics import mean

from benchmarks import rig
from benchmarks.daemons import measure
from benchmarks.figures import heading, row, spread

AGENTS, ROUNDS, PERIOD_S, REPEATS = 10, 60, 0.1, 3
PEERS = Path(__file__).parent / "peers"
QUIET = {**os.environ, "FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


def environment(name, *packages):
    folder = Path("build", name).resolve()
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin"


def disropt(period_s, *options):
    tools = environment("disropt", "disropt==0.1.9", "mpich")
    launch = [tools / "mpiexec", "-host", "127.0.0.1", "-n", AGENTS, tools / "python"]
    arguments = map(str, [*launch, PEERS / "with_disropt.py", ROUNDS, period_s, *options])
    output = subprocess.run(arguments, check=True, capture_output=True, text=True, timeout=600)
    return tuple(map(mean, zip(*rig.json_lines(output.stdout), strict=True)))


def flower(period_s):
    """The server's CPU is shared out among the clients."""
    port = rig.free_port()
    script = [environment("flower", "flwr==1.42.0") / "python", PEERS / "with_flower.py"]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with rig.bench() as (processes, _):
        started = [processes.start(*script, period_s, port, ROUNDS, AGENTS, env=QUIET)]
        rig.wait_until(listening, "Flower listens")
        started += [
            processes.start(*script, period_s, port, ROUNDS, AGENTS, i, env=QUIET)
            for i in range(AGENTS)
        ]
        for process in started:
            process.popen.wait(600)
        costs, memories = zip(*(process.records()[-1] for process in started), strict=True)
    return sum(costs) / AGENTS, mean(memories[1:])


def once():
    daemon, broker, memory = measure("agentd", AGENTS, AGENTS, PERIOD_S, ROUNDS)
    results = {"agentd": (daemon, memory), "agentd with its broker": (daemon + broker, memory)}
    for pace, period_s in (("", PERIOD_S), (", flat out", 0)):
        results[f"DISROPT as shipped{pace}"] = disropt(period_s)
        results[f"DISROPT yielding{pace}"] = disropt(period_s, "yield")
        results[f"Flower with its server{pace}"] = flower(period_s)
    return results


if __name__ == "__main__":
    runs = [once() for _ in range(REPEATS)]
    heading("Program", "CPU per agent-round, ms", "agentd and its broker over that", "MiB")
    for name in runs[0]:
        row(
            name,
            spread(1e3 * run[name][0] for run in runs),
            spread(run["agentd with its broker"][0] / run[name][0] for run in runs),
            spread([mean(run[name][1] for run in runs)]),
        )
