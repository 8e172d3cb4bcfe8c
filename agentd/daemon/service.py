"""`agentd run`: a daemon from start to SIGTERM."""

from agentd.daemon import Daemon
from agentd.daemon.journal import Journal

_FIRST_CONNECTION_S = 1.0  # rounds go on without a broker after this


async def serve(daemon: Daemon) -> None:
    daemon.hooks.append(Journal())
    async with daemon.connected():
        await daemon.ready(_FIRST_CONNECTION_S)
        await daemon.run()
