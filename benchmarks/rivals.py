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

AGENTS, ROUNDS, REPEATS = 10, 200, 3
PEERS = Path(__file__).parent / "peers"
QUIET = {**os.environ, "FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


def environment(name, *packages):
    folder = Path("build", name).resolve()
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin"


def disropt(*options):
    tools = environment("disropt", "disropt==0.1.9", "mpich")
    launch = [tools / "mpiexec", "-host", "127.0.0.1", "-n", AGENTS, tools / "python"]
    arguments = map(str, [*launch, PEERS / "with_disropt.py", ROUNDS, *options])
    output = subprocess.run(arguments, check=True, capture_output=True, text=True, timeout=600)
    return tuple(map(mean, zip(*rig.json_lines(output.stdout), strict=True)))


def flower():
    """The server's CPU is shared out among the clients."""
    port = rig.free_port()
    script = [environment("flower", "flwr==1.42.0") / "python", PEERS / "with_flower.py"]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with rig.bench() as (processes, _):
        started = [processes.start(*script, port, ROUNDS, AGENTS, env=QUIET)]
        rig.wait_until(listening, "Flower listens")
        started += [
            processes.start(*script, port, ROUNDS, AGENTS, i, env=QUIET) for i in range(AGENTS)
        ]
        for process in started:
            process.popen.wait(600)
        costs, memories = zip(*(process.records()[-1] for process in started), strict=True)
    return sum(costs) / AGENTS, mean(memories[1:])


def agentd(period_s):
    daemon, broker, memory = measure("agentd", AGENTS, AGENTS, period_s, round(8 / period_s))
    return daemon, memory, daemon + broker


if __name__ == "__main__":
    rivals = {"DISROPT": disropt, "DISROPT, yielding": lambda: disropt("yield"), "Flower": flower}
    runs = [
        {
            "agentd, 20 rounds a second": agentd(0.05),
            "agentd, 1 round a second": agentd(1.0),
            **{name: run() for name, run in rivals.items()},
        }
        for _ in range(REPEATS)
    ]
    heading("Program", "CPU per agent-round, ms", "agentd at 20/s over it", "at 1/s", "MiB")
    fast, slow, *_ = runs[0]
    for name in runs[0]:
        ratios = [spread(run[ours][0] / run[name][0] for run in runs) for ours in (fast, slow)]
        costs, memories = ([run[name][place] for run in runs] for place in (0, 1))
        row(
            name,
            spread(1e3 * c for c in costs),
            *(ratios if name in rivals else "--"),
            spread(memories),
        )
    row(
        "agentd at 20/s with its share of the broker",
        spread(1e3 * run[fast][2] for run in runs),
        *"---",
    )
