"""Random network files for the campaign: safe and unsafe, within the guarantees' assumptions."""

import math
import random

from agentd.estimators.averaging import WILD_RUN
from agentd.testbed.attack import ATTACKS

MAX_AGE = 5  # seconds, which are rounds here
_SHOCK = 20  # the round of a jump or a blackout, or the end of a burst of too many liars
_ALGORITHMS = ("gradient", "observer", "gradient", "regression", "gradient", "hypothesis")
_SYSTEMS = (
    [[1.0]],
    [[1.0, 0.0], [0.0, 0.9]],
    [[1.0, 1.0], [0.0, 1.0]],
    [[1.01 * math.cos(0.3), -1.01 * math.sin(0.3)], [1.01 * math.sin(0.3), 1.01 * math.cos(0.3)]],
)


class Scenario:
    @staticmethod
    def algorithm_of(seed):
        return _ALGORITHMS[seed % len(_ALGORITHMS)]

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        algorithm = self.algorithm_of(seed)
        self.faults = rng.choice([0, 1, 1, 1, 2, 2])
        self.names = [f"a{i}" for i in range(rng.randint(4, 9) + 4 * self.faults)]
        self.relay = rng.random() < 0.15
        self.hears = self._graph()
        sparse = any(len(heard) < len(self.names) - 1 for heard in self.hears.values())
        self.depth = len(self.names) - 2 * self.faults if sparse else 2  # at the most
        self.bounded = algorithm != "hypothesis"
        self.plain = False  # whether honest estimates stay between x(0) and the truth
        self.heal = 60
        self.void = self.blackout = range(0)  # rounds with no guarantee; and with no sensor of x
        self.settling = 3  # rounds that it may take to come right, beyond the graph's own delay
        self.testbed = {"seed": seed, "liars": {}, **self._weather()}
        self.agents = {name: {"hears": heard} for name, heard in self.hears.items()}
        model = getattr(self, f"_{algorithm}")()
        self._place_liars()
        rounds = self.heal + 2 * MAX_AGE + self.depth + self.settling
        self.testbed |= {"heal": self.heal, "rounds": rounds}
        self.document = {
            "name": "campaign",
            "algorithm": algorithm,
            "faults": self.faults,
            "relay": self.relay,
            "model": model,
            "agents": self.agents,
            "testbed": self.testbed,
        }

    def _graph(self):
        rng, size = self.rng, len(self.names)
        shape, reach, density = rng.choice("crd"), rng.randint(1, size // 2), rng.uniform(0.3, 0.95)

        def linked(i, j):
            near = min((i - j) % size, (j - i) % size) <= reach
            return i != j and {"c": True, "r": near, "d": rng.random() < density}[shape]

        return {
            name: [other for j, other in enumerate(self.names) if linked(i, j)]
            for i, name in enumerate(self.names)
        }

    def _weather(self):
        rng = self.rng
        start = rng.randint(1, 30)
        clocks = {name: rng.choice([-1, 1]) * MAX_AGE / 2 for name in self.names}
        crashes = [
            {
                "agents": [name],
                "start": (down := rng.randint(2, 35)),
                "stop": down + rng.randint(1, 24),
            }
            for name in rng.sample(self.names, rng.randint(1, 3))
        ]
        faults = {
            "loss": rng.choice([0.1, 0.3, 0.3]),
            "delay": rng.randint(1, 4),
            "duplicate": 0.2,
            "reorder": 0.2,
            "skew": rng.choice([0.4, float(MAX_AGE), clocks]),
            "mobility": {"up": 12, "down": 4},
            "partitions": [
                {"agents": rng.sample(self.names, 3), "start": start, "stop": start + 20}
            ],
            "crashes": crashes,
        }
        return {key: value for key, value in faults.items() if rng.random() < 0.5}

    def _sensors(self, states, mixed):
        rng, share = self.rng, self.rng.uniform(0.5, 1)
        for agent in self.agents.values():
            if rng.random() < share:
                seen = rng.sample(states, rng.randint(1, len(states)))
                rows = [
                    {s: round(rng.uniform(0.2, 2) * rng.choice([-1, 1]), 2) for s in seen}
                    for _ in seen
                ]
                agent["observes"] = rows[: rng.randint(1, len(rows))] if mixed else seen
                agent["noise"] = rng.choice([0, 0.01, 0.1, 0.5])
                agent["accuracy"] = rng.choice([0, 0, 0.2])
        self.testbed |= {
            "truth": [rng.uniform(-20, 20) for _ in states],
            "bias": rng.choice([0, 1]),
        }

    def _drifting(self, mixed):
        rng = self.rng
        states = ["x", "y", "z"][: rng.randint(1, 3)]
        self._sensors(states, mixed)
        self.testbed["wander"] = 1
        return {"states": states, "drift": rng.choice([0, 0, 0.001, 0.05])}

    def _gradient(self):
        self.plain = self.rng.random() < 0.8
        model = self._drifting(mixed=not self.plain)
        if self.plain and self.rng.random() < 0.45:
            # The time that docs/guarantees.md gives for wrong intervals to drain away.
            drained = _SHOCK + WILD_RUN + (self.depth + 1) * (2 * MAX_AGE + 1)
            self.heal = max(self.heal, drained + 15)
            self.rng.choice([self._jump, self._burst, self._blackout])(drained)
        return model

    def _jump(self, drained):
        jumped = [value + 100 for value in self.testbed["truth"]]
        self.testbed["changes"] = [{"round": _SHOCK, "truth": jumped}]
        self.void = range(_SHOCK, drained)

    def _burst(self, drained):
        value = [value + self.rng.choice([0.3, 50]) for value in self.testbed["truth"]]
        burst = {"kind": "constant", "value": value, "start": _SHOCK - 5, "stop": _SHOCK}
        self.testbed["liars"] = dict.fromkeys(self.rng.sample(self.names, self.faults + 1), burst)
        self.void = range(_SHOCK - 5, drained)

    def _blackout(self, drained):
        if sources := [n for n, agent in self.agents.items() if "x" in agent.get("observes", ())]:
            self.testbed["crashes"] = [{"agents": sources, "start": _SHOCK, "stop": self.heal}]
            self.blackout = range(drained, self.heal)

    def _regression(self):
        return self._drifting(mixed=True)

    def _observer(self):
        transition = self.rng.choice(_SYSTEMS)
        states = ["x", "y"][: len(transition)]
        self._sensors(states, mixed=False)
        self.settling = 40
        self.testbed.pop("skew", None)  # its bounds assume that clocks agree on the step
        noise = self.rng.choice([0, 1e-4, 0.01])
        return {"states": states, "transition": transition, "process_noise": [noise] * len(states)}

    def _hypothesis(self):
        rng = self.rng
        hypotheses = ["p", "q", "r"][: rng.randint(2, 3)]
        for agent in self.agents.values():
            if rng.random() < 0.85:
                agent["likelihood"] = {
                    h: {"mean": rng.choice([place, place, 0]), "std": 0.7}
                    for place, h in enumerate(hypotheses)
                }
        self.testbed["truth"] = rng.choice(hypotheses)
        self.settling = 60
        return {"hypotheses": hypotheses}

    def _place_liars(self):
        """As many as fit: `faults` among any agent and its neighbours or, with relay, in all."""
        rng, liars = self.rng, set()
        groups = (
            [set(self.names)] if self.relay else [{n, *heard} for n, heard in self.hears.items()]
        )
        kinds = rng.choices(list(ATTACKS), k=rng.randint(1, 2))
        size = rng.choice([-1, 1]) * rng.choice([0.05, 0.5, 3, 1e6, 1e6, 1e100])
        for name in rng.sample(self.names, len(self.names)):
            fits = all(len(group & (liars | {name})) <= self.faults for group in groups)
            if fits and name not in self.testbed["liars"]:
                liars.add(name)
                attack = {"kind": (kind := rng.choice(kinds)), "start": rng.choice([1, 1, 25])}
                if kind in ("constant", "offset", "split", "impersonate"):
                    attack["value"] = size
                self.testbed["liars"][name] = attack | ({"count": 8} if kind == "flood" else {})
