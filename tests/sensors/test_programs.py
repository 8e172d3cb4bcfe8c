"""A command, and a user's own class."""

import math
from pathlib import Path

import pytest

from agentd.errors import FileError


def shell(script, **keys):
    return {"kind": "command", "command": ["sh", "-c", script], **keys}


@pytest.mark.parametrize(
    ("sensor", "values"),
    [
        (shell("cat beside"), [1, 2]),
        (shell("echo 1; echo 2", scale=[10, 1], offset=1), [11, 3]),
        (shell("echo T 21.5 H 40", columns=[4, 2]), [40, 21.5]),
        (shell("""echo '{"a.b": {"c": "7"}, "d": 8}'""", json_path=["a.b.c", "d"]), [7, 8]),
    ],
)
async def test_a_commands_output(bench, sensor, values):
    bench.write({"beside": "1 2\n"})
    assert (await bench.first(sensor, rows=2))[:2] == (values, None)


@pytest.mark.parametrize(
    ("sensor", "words"),
    [
        (shell("echo 5; echo no probe >&2; exit 3"), "status 3: no probe"),
        (shell("true"), "empty"),
        (shell("yes"), "more than 65536 bytes"),
        (shell("sleep 100 # secret", timeout=0.1), "timeout"),
        ({"kind": "command", "command": ["./absent", "secret"]}, "./absent: No such file"),
        ({"kind": "command", "command": ["echo", "$((1+1))"]}, "not a number"),
    ],
)
async def test_a_commands_faults(bench, sensor, words):
    async with bench.open(sensor) as probe:
        assert "secret" not in await probe.fault(words)


async def test_a_command_does_not_inherit_the_login(bench, monkeypatch):
    monkeypatch.setenv("AGENTD_MQTT_PASSWORD_FILE", "1")
    monkeypatch.setenv("OTHER", "2")
    sample = await bench.first(shell("echo ${AGENTD_MQTT_PASSWORD_FILE:-0} $OTHER"), rows=2)
    assert sample.values == [0, 2]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize("limit_s", [0.3, 1000])
async def test_what_a_command_started_ends_on_its_timeout_or_on_closing(bench, limit_s):
    bench.write({"pids": ""})
    async with bench.open(shell("sleep 100 & echo $! >> pids; wait", timeout=limit_s)) as probe:
        await probe.until(lambda _: (bench.folder / "pids").read_text())
        pid = (bench.folder / "pids").read_text().split()[0]
        if limit_s < 1:
            await probe.until(lambda _: has_ended(pid))
    await probe.until(lambda _: has_ended(pid))


OWN = """
from pathlib import Path

class Probe:
    def __init__(self, path):
        self.path = Path(path)
        self.path.stat()

    def read(self):
        return eval(self.path.read_text())

    def close(self):
        self.path.unlink()
"""


async def test_a_users_class(bench, monkeypatch):
    bench.write({"own_probe.py": OWN})
    monkeypatch.syspath_prepend(bench.folder)
    sensor = {"kind": "own_probe:Probe", "path": str(bench.folder / "next read"), "scale": 2}
    async with bench.open(sensor, rows=2) as probe:
        await probe.fault("No such file")
        for answer, words in [
            ("1 / 0", "ZeroDivisionError"),
            ("__import__('sys').exit(1)", "SystemExit"),
            ("[1, 2, 3]", "3 value(s), not 2"),
            ("[float('nan')] * 2", "no usable number"),
        ]:
            bench.write({"next read": answer})
            await probe.fault(words)
        bench.write({"next read": "(4, None)"})
        values = (await probe.reading()).values
        assert values[0] == 8 and math.isnan(values[1])
    await probe.until(lambda _: not (bench.folder / "next read").exists())


async def test_a_users_module_is_imported_on_opening_and_not_on_loading(bench):
    bench.network("no_such_module:Probe")
    with pytest.raises(FileError, match=r"agents\.a\.sensor\.kind.*PYTHONPATH"):
        await bench.first("no_such_module:Probe")
