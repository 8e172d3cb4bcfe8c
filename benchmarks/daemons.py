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


def alone(neighbours, spread_s):
    """CPU seconds per round of one agentd and one plain daemon, side by side, three times over."""
    agents = neighbours + 1
    with rig.bench() as (processes, broker):
        path = rig.write_network(processes.folder, rig.ring(agents, agents))
        processes.start(sys.executable, "-m", "benchmarks.neighbours", path, broker.port, spread_s)
        ours = processes.agentd("run", path, "a0", "--testbed", "--broker", broker.url)
        plain = processes.start(sys.executable, PLAIN, broker.port, 0, agents, agents, 1.0)
        rig.settle(pids := [ours.popen.pid, plain.popen.pid])
        costs = [rig.cpu_per_round(pids, 1.0, 6) for _ in range(REPEATS)]
        tail = processes.agentd("tail", path, "--testbed", "--json", "--broker", broker.url)
        [report, *_] = rig.wait_until(tail.records, "it reports")
        assert report["heard"] == neighbours and not report["dropped"]
        return costs


def compare(neighbours, how, costs):
    columns = (spread(1e3 * cost for cost in column) for column in zip(*costs, strict=True))
    row(neighbours, how, *columns, spread(ours / plain for ours, plain in costs))


def crowd(neighbours):
    runs = [
        [measure(kind, neighbours + 1, neighbours) for kind in ("agentd", "plain")]
        for _ in range(REPEATS)
    ]
    compare(neighbours, "All on two cores", [(ours[0], plain[0]) for ours, plain in runs])
    return [ours[1] / neighbours for ours, _ in runs]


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
    heading("Neighbours", "Their messages", "agentd, ms", "Plain daemon, ms", "Ratio")
    for count in (5, 24, 40, 160):
        compare(count, "Over 50 ms", alone(count, 0.05))
    deliveries_s = []
    for count in (24, 40):
        compare(count, "In one burst", alone(count, 0))
        deliveries_s += crowd(count)
    print(f"\nMosquitto: {spread(1e6 * cost for cost in deliveries_s)} µs a delivery")
    hosted()
