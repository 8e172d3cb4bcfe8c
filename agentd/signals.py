"""Signal handlers that run on the event loop, and a sleep that they cut short."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

LONGEST_NAP_S = 1.0  # so a message may be read this long after it came

_alarms: SimpleQueue[int] = SimpleQueue()  # the one queue that a signal handler may safely use


def on_signal(number: int, callback: Callable[[], object]) -> None:
    """Unlike the loop's own handlers, this one stays harmless once the loop has closed."""
    loop = asyncio.get_running_loop()

    def handle(*_: object) -> None:
        _alarms.put(number)
        if not loop.is_closed():
            loop.call_soon_threadsafe(callback)

    signal.signal(number, handle)


def nap(duration_s: float) -> None:
    """Block the whole event loop for so long, or until a handled signal comes."""
    with suppress(Empty):
        _alarms.get(timeout=min(max(duration_s, 0), LONGEST_NAP_S))
