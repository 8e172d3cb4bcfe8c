"""Takes over a terminal for a live screen, and gives it back as it was."""

import os
import re
import select
import sys
import termios
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from agentd.monitor.overview import Overview
from agentd.monitor.screen import PLAIN, Line, Screen

_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l"  # the alternate screen, no cursor, no wrapping
_LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l"
_KEY = re.compile(r"\x1b\[[0-9;]*.|.", re.DOTALL)


class Quit(Exception):
    """The user pressed q."""


def interactive() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


class Terminal:
    def __init__(self, screen: Screen, keyboard: bool) -> None:
        self._screen, self._keyboard = screen, keyboard

    def read_keys(self) -> bool:
        """Act on what has been typed, and say if anything was. Raises `Quit`."""
        if not (self._keyboard and select.select([0], [], [], 0)[0]):
            return False
        typed = os.read(0, 1024).decode(errors="replace")
        if not typed or "q" in typed.lower():  # nothing at all means that it has hung up
            raise Quit
        for key in _KEY.findall(typed):
            self._screen.press(key)
        return True

    def draw(self, overview: Overview, notices: Sequence[Line]) -> None:
        width, height = os.get_terminal_size()
        lines = self._screen.lines(overview, notices, width or 80, height or 24)
        colour = not os.environ.get("NO_COLOR")
        # Erasing after a line that fills the width would take its last character.
        _write(
            "".join(
                f"\x1b[{row};1H\x1b[K\x1b[{style if colour else PLAIN}m{text}\x1b[m"
                for row, (text, style) in enumerate(lines, 1)
            )
        )


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


@contextmanager
def _single_keys() -> Iterator[None]:
    before, during = termios.tcgetattr(0), termios.tcgetattr(0)
    during[3] &= ~(termios.ICANON | termios.ECHO)
    during[6][termios.VMIN], during[6][termios.VTIME] = 1, 0
    during[6][termios.VSUSP] = os.fpathconf(0, "PC_VDISABLE")  # Ctrl-Z would strand the screen
    termios.tcsetattr(0, termios.TCSANOW, during)
    try:
        yield
    finally:
        with suppress(termios.error):  # it may have hung up
            termios.tcsetattr(0, termios.TCSAFLUSH, before)


def _has_keyboard() -> bool:
    """A background job that touched the keyboard would be stopped."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # no controlling terminal, which knows no background
        return os.isatty(0)


@contextmanager
def full_screen(screen: Screen) -> Iterator[Terminal]:
    with ExitStack() as stack:
        if keyboard := _has_keyboard():
            stack.enter_context(_single_keys())
        _write(_ENTER)
        try:
            yield Terminal(screen, keyboard)
        finally:
            with suppress(OSError):
                _write(_LEAVE)
