"""The hypothesis estimator: on recorded room occupancy, after a change of truth, and its cost."""

import csv
import os
import tempfile
from pathlib import Path

import numpy as np

import agentd
from agentd.network.build import build_network
from benchmarks.figures import cpu_s, heading, row, spread

RECORDING = "occupancy/room_occupancy_estimation.csv"
LIGHT, SOUND, TEMPERATURE = (
    [f"S{node}_{kind}" for node in range(1, 5)] for kind in ("Light", "Sound", "Temp")
)
MOTION = ["S6_PIR", "S7_PIR"]
CHANNELS = [*LIGHT, *SOUND, *MOTION, "S5_CO2_Slope"]
EVERY_CHANNEL = [*CHANNELS, *TEMPERATURE, "S5_CO2"]


def read(path):
    """Each channel's readings, each row's day, and whether the room was occupied."""
    with Path(path).open(newline="") as file:
        rows = list(csv.DictReader(file))
    channels = {name: np.array([float(r[name]) for r in rows]) for name in EVERY_CHANNEL}
    days = np.array([r["Date"] for r in rows])
    return channels, days, np.array([r["Room_Occupancy_Count"] != "0" for r in rows])


def fit(name, readings, occupied):
    def law(values):
        if name in MOTION:
            moved = round(float((values.sum() + 1) / (len(values) + 2)), 4)
            return [round(1 - moved, 4), moved]
        return {"mean": float(f"{values.mean():.3g}"), "std": float(f"{values.std():.3g}")}

    return {"empty": law(readings[~occupied]), "occupied": law(readings[occupied])}


def replay(channels, occupied, fitted, scored, names=CHANNELS, liar="sign-flip", **testbed):
    """Over honest agent-rounds: how often the leader is right, it is decided, and wrongly so."""
    with tempfile.TemporaryDirectory() as folder:
        table = np.column_stack([channels[name][scored] for name in names])
        path = Path(folder, "room.csv")
        np.savetxt(path, table, "%.10g", ",", header=",".join(names), comments="")
        agents = {
            name: {
                "likelihood": fit(name, channels[name][fitted], occupied[fitted]),
                "sensor": {"kind": "csv", "path": str(path), "columns": name},
            }
            for name in names
        }
        liars = {names[0]: liar} if liar else {}  # S1_Light, the best of the sensors
        document = network(["empty", "occupied"], agents, liars=liars, **testbed)
        rounds = agentd.simulate(build_network(document, path), len(table))
    counts = np.zeros(4)
    for outcome, truth in zip(rounds, occupied[scored].astype(int), strict=True):
        leads = outcome.estimates[:, truth] > outcome.estimates[:, 1 - truth]
        wrong = sum(report.belief.decision == 1 - truth for report in outcome.reports)
        counts += leads.sum(), outcome.ok, wrong, len(leads)
    return counts[:3] / counts[3]


def network(hypotheses, agents, **testbed):
    return {
        "name": "test",
        "algorithm": "hypothesis",
        "faults": 1,
        "model": {"hypotheses": hypotheses},
        "agents": agents,
        "testbed": testbed,
    }


def room(agents=12, hypotheses=("empty", "busy"), **testbed):
    """Like sensors, with a divergence of 0.5 between neighbouring hypotheses."""
    laws = {label: {"mean": mean, "std": 1} for mean, label in enumerate(hypotheses)}
    members = {f"a{i}": {"likelihood": laws} for i in range(agents)}
    return network(list(hypotheses), members, **{"truth": hypotheses[0], **testbed})


def rounds_to_decide(before, liar, seed, after=300):
    """Until every honest agent is right for good: from the start, and from a change of truth."""
    change = {"round": before + 1, "truth": "busy"}
    document = room(loss=0.2, liars={"a0": liar}, changes=[change], seed=seed)
    outcomes = agentd.simulate(build_network(document, Path()), before + after)
    unsettled = [o.number for o in outcomes if o.ok < len(o.reports) or o.wrong]
    return max(n for n in unsettled if n <= before) + 1, unsettled[-1] + 1 - before


def _recorded():
    channels, days, occupied = read(Path(os.environ["AGENTD_DATA"], RECORDING))
    everything, early = np.ones(len(days), bool), days <= "2017/12/23"
    heading("Occupancy, one liar", "leader right", "decided", "decided wrongly", "always empty")
    for title, fitted, scored, keys in [
        ("11 channels, fitted and scored on all days", everything, everything, {}),
        ("16 channels, the same", everything, everything, {"names": EVERY_CHANNEL}),
        ("11 channels, fitted on 22-23 December, scored on the rest", early, ~early, {}),
        ("11 channels, the other way round", ~early, early, {}),
        ("11 channels, all days, plain averaging", everything, everything, {"aggregate": "mean"}),
    ]:
        shares = [*replay(channels, occupied, fitted, scored, **keys), 1 - occupied[scored].mean()]
        row(title, *(f"{share:.1%}" for share in shares))


def _changes():
    heading("12 agents, one liar, 20% loss", "runs", "rounds to decide", "to decide anew")
    liars = ["sign-flip", "silent", {"kind": "constant", "value": "empty"}]
    for before, seeds in ((1000, 3), (10_000, 1)):
        runs = [rounds_to_decide(before, liar, seed) for liar in liars for seed in range(seeds)]
        row(f"change after {before:,} rounds", len(runs), *map(spread, zip(*runs, strict=True)))


def _cost():
    heading("Agents", "hypotheses", "µs of CPU per simulated agent-round")
    for agents, count in ((12, 2), (100, 2), (40, 100)):
        document = room(agents, [f"h{i}" for i in range(count)])
        outcomes = agentd.simulate(build_network(document, Path()), 100)
        row(agents, count, f"{cpu_s(outcomes.__next__, 100) / agents * 1e6:.0f}")


if __name__ == "__main__":
    _cost()
    _changes()
    _recorded()
