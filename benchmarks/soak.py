"""Real processes for 20 minutes, while liars attack and agents and brokers are killed at random."""

import random
import signal
import sys
import time

import psutil

from benchmarks import rig
from benchmarks.figures import heading, row

LIARS = {"a7": "garbage", "a8": {"kind": "flood", "count": 10}}
SPARED = ("a0", "a1", "a7")  # never killed, so that a leak has time to show


def soak(duration_s):
    rng, kills, samples = random.Random(0), 0, []
    with rig.bench() as (processes, one):
        brokers = [one, rig.Mosquitto(processes).start()]
        document = rig.ring(9, 9, 1, faults=2, period=0.2, brokers=[b.url for b in brokers])
        document["testbed"]["liars"] = LIARS
        path = rig.write_network(processes.folder, document)
        daemons = {
            name: processes.agentd("run", path, name, "--testbed") for name in document["agents"]
        }
        tail = processes.agentd("tail", path, "--testbed", "--json")
        exporter = processes.agentd("export", path, "--testbed", "--prometheus", rig.free_port())
        watched = {name: daemons[name] for name in SPARED} | {"tail": tail, "export": exporter}
        end = time.monotonic() + duration_s
        while time.monotonic() < end:
            time.sleep(rng.uniform(4, 8))
            pids = [process.popen.pid for process in watched.values()]
            samples.append([(rig.memory_mib(pid), psutil.Process(pid).num_fds()) for pid in pids])
            kills += 1
            if rng.random() < 0.5:
                (broker := rng.choice(brokers)).process.send(
                    rng.choice([signal.SIGKILL, signal.SIGSTOP])
                )
                time.sleep(rng.uniform(0, 14))
                broker.kill()
                broker.start()
            else:
                name = rng.choice(sorted(daemons.keys() - set(SPARED)))
                assert daemons[name].stop(signal.SIGKILL) == -signal.SIGKILL, f"{name} had died"
                daemons[name] = processes.agentd("run", path, name, "--testbed")
        honest = [record for record in tail.records() if record["agent"] not in LIARS]
    quarter = len(samples) // 4
    heading("Process", "MiB, second quarter", "last", "Descriptors, second quarter", "last")
    for place, name in enumerate(watched):
        early, late = samples[quarter : 2 * quarter], samples[-quarter:]
        peaks = [max(s[place][what] for s in part) for what in (0, 1) for part in (early, late)]
        row(name, *(f"{peak:.4g}" for peak in peaks))
    bounded = [record for record in honest if record["status"] == "ok"]
    heading("Kills", "Honest reports", "ok", "Missing the truth", "Naming an honest agent")
    row(
        kills,
        len(honest),
        len(bounded),
        sum(not record["lower"]["s0"] <= 0 <= record["upper"]["s0"] for record in bounded),
        sum(not set(record["suspects"]) <= set(LIARS) for record in honest),
    )


if __name__ == "__main__":
    soak(float(sys.argv[1]) if sys.argv[1:] else 1200)
