"""Separate daemons on a real broker."""

from benchmarks.observer import CONSTANT_VELOCITY, document

from support import wait_until, write_network


def test_a_late_joiner_catches_up(processes, mosquitto, tmp_path):
    """With no process noise, the truth in a round follows from its number."""
    liars = {"a0": {"kind": "constant", "value": 100.0}}
    testbed = {"truth": [0.0, 3.0], "liars": liars}
    sensors = [[[1, 0]]] * 3 + [[]]
    file = document(CONSTANT_VELOCITY, sensors, noise=0.01, period=0.25, testbed=testbed)
    options = ("--testbed", "--broker", mosquitto.url)
    path = write_network(tmp_path, file)
    tail = processes.agentd("tail", path, "--json", *options)

    def sure(agent):
        own = [r for r in tail.records() if r["agent"] == agent and r["status"] == "ok"]
        return next((r for r in own if r["round"] > 15 and r["suspects"] == ["a0"]), None)

    for agent in "a0", "a1", "a2":
        processes.agentd("run", path, agent, *options)
    wait_until(lambda: sure("a1"), "the first agents track")
    processes.agentd("run", path, "a3", *options)
    late = wait_until(lambda: sure("a3"), "the late joiner has bounds")
    assert late["lower"]["s1"] <= 3 <= late["upper"]["s1"]
    assert abs(late["estimate"]["s1"] - 3) < 0.05
    position = 3 * (late["round"] - 1)
    assert late["lower"]["s0"] <= position <= late["upper"]["s0"]
    assert abs(late["estimate"]["s0"] - position) < 0.5
