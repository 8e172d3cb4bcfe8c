"""Work that must hold up neither rounds nor the exit of the process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")


def detached(work: Callable[[], Result]) -> asyncio.Future[Result]:
    """Like `asyncio.to_thread`, but a thread that hangs in the kernel is not waited for at exit."""
    outcome: Future[Result] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)
