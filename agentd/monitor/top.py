"""`agentd top`: a live screen on a terminal, and one full snapshot anywhere else."""

import math
import time
from contextlib import suppress

from agentd.errors import AgentdError
from agentd.monitor.overview import Overview, Surveyor
from agentd.monitor.screen import RED, YELLOW, Line, Screen
from agentd.monitor.terminal import Quit, full_screen
from agentd.monitor.watch import Watch

_KEYS_S = 0.05
_REDRAW_S = 0.5
_SNAPSHOT_WIDTH = 100


def _notices(watch: Watch, overview: Overview) -> list[Line]:
    if diagnosis := watch.diagnosis(overview.time):
        return [Line(diagnosis, RED)]
    notices = [f"{c.broker}: {c.problem}" for c in watch.connections if c.problem]
    differing = [agent.other_file for agent in overview.agents if agent.statement]
    if 2 * sum(differing) > len(differing):
        notices.append("Most agents run another version of the file: this copy may be the old one.")
    return [Line(notice, YELLOW) for notice in notices]


async def live(watch: Watch) -> None:
    witness = watch.witness
    surveyor, screen = Surveyor(witness), Screen(witness.network, testbed=witness.testbed)
    drawn = remembered = -math.inf
    async with watch.connected("top"):
        with full_screen(screen) as terminal, suppress(Quit):
            while True:
                now, steady = await watch.tick(_KEYS_S), time.monotonic()
                if terminal.read_keys() or steady - drawn >= _REDRAW_S:
                    overview, drawn = surveyor.overview(now), steady
                    if steady - remembered >= witness.interval_s:
                        screen.remember(overview)
                        remembered = steady
                    terminal.draw(overview, _notices(watch, overview))


async def snapshot(watch: Watch) -> None:
    """Print every state and agent, once each live agent has had the time to report."""
    witness = watch.witness
    surveyor, screen = Surveyor(witness), Screen(witness.network, testbed=witness.testbed)
    async with watch.connected("top"):
        while True:
            now = await watch.tick(_REDRAW_S)
            waited = now - witness.listening_since > witness.patience_s + witness.interval_s
            if (diagnosis := watch.diagnosis(now)) and (waited or witness.listening_since > now):
                raise AgentdError(diagnosis)
            if waited:
                break
        screen.remember(overview := surveyor.overview(now))
        lines = screen.lines(overview, _notices(watch, overview), _SNAPSHOT_WIDTH)
        print("\n".join(line.text for line in lines), flush=True)
