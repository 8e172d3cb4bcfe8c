"""CPU per round and memory of real daemons on Mosquitto, against the plain daemon's."""

import sys
from pathlib import Path
from statistics import mean

from benchmarks import rig
from benchmarks.figures import heading, row, spread

PLAIN = Path(__file__).parent / "peers" / "plain.py"
REPEATS = 3


def measure(kind, agents, reach, period_s=1.0, rounds=8, **keys):
    """CPU seconds per agent-round of the daemons and of the broker, and one process's MiB."""
    with rig.bench() as (processes, broker):
        path = rig.write_network(processes.folder, rig.ring(agents, reach, period=period_s, **keys))
        names = [f"a{agent}" for agent in range(agents)]
        run = [*rig.AGENTD, "run", path, "--testbed", "--broker", broker.url]
        commands = {
            "plain": [
                [sys.executable, PLAIN, broker.port, i, agents, reach, period_s]
                for i in range(agents)
            ],
            "agentd": [[*run, name] for name in names],
            "hosted": [[*run, *names]],
        }
        pids = [processes.start(*command).popen.pid for command in commands[kind]]
        rig.settle(pids)
        *daemons, brokers = rig.cpu_per_round([*pids, broker.process.popen.pid], period_s, rounds)
        return sum(daemons) / agents, brokers / agents, mean(map(rig.memory_mib, pids))


def single(neighbours):
    shape = neighbours + 1, neighbours // 2
    runs = [(measure("agentd", *shape), measure("plain", *shape)) for _ in range(REPEATS)]
    row(
        neighbours,
        spread(1e3 * ours[0] for ours, _ in runs),
        spread(1e3 * plain[0] for _, plain in runs),
        spread(ours[0] / plain[0] for ours, plain in runs),
        spread(1e6 * ours[1] / (neighbours + 1) for ours, _ in runs),
    )


def hosted():
    shape = {"agents": 165, "reach": 20, "period_s": 2.0, "rounds": 4}
    runs = [[sum(measure(kind, **shape)[:2]) for kind in ("hosted", "plain")] for _ in range(2)]
    heading("165 agents with their broker", "Hosted together, ms", "Plain daemons, ms", "Ratio")
    row(
        "CPU per round",
        *(spread(165e3 * cost for cost in costs) for costs in zip(*runs, strict=True)),
        spread(ours / plain for ours, plain in runs),
    )


if __name__ == "__main__":
    heading("Neighbours", "agentd, ms", "Plain daemon, ms", "Ratio", "Broker, µs a delivery")
    for count in (6, 24, 40):
        single(count)
    hosted()
