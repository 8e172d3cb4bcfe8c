"""Child processes that never outlive the command that started them, however it ends."""

import asyncio
import multiprocessing
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from agentd import eventloop
from agentd.errors import AgentdError
from agentd.signals import on_signal

Job = Callable[..., Awaitable[None]]
_GRACE_S = 3.0


@contextmanager
def child(job: Job, *arguments: Any) -> Iterator[Connection]:
    """Run `job(pipe, *arguments)` in a process of its own. It sends back any `AgentdError`."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    sys.stdout.flush()
    process = context.Process(target=_main, args=(job, ours, theirs, arguments), daemon=True)
    process.start()
    try:
        theirs.close()
        yield ours
    finally:
        ours.close()
        process.terminate()
        process.join(_GRACE_S)
        process.kill()
        process.join()


def _main(job: Job, parents: Connection, pipe: Connection, arguments: tuple[Any, ...]) -> None:
    parents.close()
    for from_terminal in (signal.SIGINT, signal.SIGHUP):  # the parent stops its children in order
        signal.signal(from_terminal, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(asyncio.CancelledError, ConnectionError):
        eventloop.run(_until_dismissed(job, pipe, arguments))
    os._exit(0)


async def _until_dismissed(job: Job, pipe: Connection, arguments: tuple[Any, ...]) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    parent = multiprocessing.parent_process()
    assert task is not None and parent is not None

    def dismiss() -> None:
        loop.remove_reader(parent.sentinel)
        if not task.cancelling():
            task.cancel()

    loop.add_reader(parent.sentinel, dismiss)  # readable once the parent has died
    on_signal(signal.SIGTERM, dismiss)
    try:
        await job(pipe, *arguments)
    except AgentdError as error:
        pipe.send(error)
