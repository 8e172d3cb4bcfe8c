"""One sender, one vote: an agent's newest fresh message from each neighbour."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from agentd.estimators.contract import Message

_EMPTY = Message(-1, -math.inf, b"")


class Mailbox:
    """A stamp counts only within `max_age_s` of the owner's clock, on either side.

    That is the defence against replay. It needs no stored counter, so it survives restarts and
    clock steps. The messages given to it must be authentic.
    """

    def __init__(self, neighbours: Sequence[int], max_age_s: float, *, copies: bool) -> None:
        """With `copies`, messages come by several paths, so a repeat is no sign of trouble."""
        self._slots = dict.fromkeys(neighbours, _EMPTY)
        self._max_age_s, self._copies = max_age_s, copies
        self._stale: dict[int, tuple[float, float]] = {}  # when one came, and its stamp
        self._now = -math.inf
        self.dropped: Counter[str] = Counter()

    def window(self, now: float) -> tuple[float, float]:
        """The earliest and the latest stamp that count."""
        return now - self._max_age_s, now + self._max_age_s

    def collect(self, arrivals: Iterable[Message], now: float) -> list[Message]:
        """Take in what has arrived, and return every message that counts."""
        earliest, latest = self.window(now)
        if now < self._now:  # the clock was set back: stamps from its future would block the slots
            self._slots = dict.fromkeys(self._slots, _EMPTY)
        self._now, slots = now, self._slots
        for message in arrivals:
            sender, stamp = message.sender, message.stamp
            if sender not in slots or (held := slots[sender]) is message:
                continue
            if not earliest <= stamp <= latest:
                self.dropped["stale"] += 1
                self._stale[sender] = now, stamp
            elif stamp > held.stamp:
                slots[sender] = message
            elif not self._copies:
                self.dropped["replay"] += 1
        return [message for message in slots.values() if message.stamp >= earliest]

    def silent(self, heard: Sequence[Message]) -> list[int]:
        if len(heard) == len(self._slots):
            return []
        return sorted(self._slots.keys() - {message.sender for message in heard})

    def clock_offsets(self, silent: Sequence[int], waited_s: float) -> dict[int, float]:
        """For those of the silent whose messages do arrive, how far off their stamps are.

        `waited_s` is how long a message lies about before it is collected.
        """
        stale = ((agent, self._stale[agent]) for agent in silent if agent in self._stale)
        return {
            agent: round(stamp - came + waited_s, 1)
            for agent, (came, stamp) in stale
            if abs(self._now - came) <= self._max_age_s
        }
