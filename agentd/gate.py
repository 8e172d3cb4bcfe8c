"""Admits the frames of one topic, making the cheap checks first.

Only an authentic frame changes what a gate will admit, so a forger can waste time here but can
never shut the real sender out.
"""

import math

from agentd import limits
from agentd.topics import Route
from agentd.wire import Dropped, Frame, Wire


class Gate:
    def __init__(
        self, wire: Wire, route: Route, *, listener: int | None = None, copies: bool = False
    ) -> None:
        """`listener` is a local agent whose tag will do. `copies` come from several brokers."""
        self.route = route
        self._wire, self._listener, self._copies = wire, listener, copies
        self._period_s, self._max_age_s = wire.network.period_s, wire.network.max_age_s
        self._newest = -math.inf
        self._tags_work = False
        self._period = 0
        self._wasted = 0  # checks of forged or stale frames in this period

    def admit(self, data: bytes, now: float) -> Frame | None:
        """The authentic frame in `data`, or None for an expected copy. Raises `Dropped`.

        A few stale frames of an otherwise silent sender do pass, so that the receiver can say
        that a clock is the cause. It must not count them.
        """
        frame = self._wire.read(data, self.route.kind, self.route.sender)
        if (period := int(now / self._period_s)) != self._period:
            self._period, self._wasted = period, 0
        fresh = abs(frame.stamp - now) <= self._max_age_s
        heard = abs(self._newest - now) <= self._max_age_s
        if not fresh:
            if heard or self._wasted >= limits.FORGERIES_PER_PERIOD:
                raise Dropped("stale")
            self._wasted += 1
        elif heard and frame.stamp <= self._newest:
            if self._copies:
                return None
            raise Dropped("replay")
        elif heard and frame.stamp < self._newest + self._period_s / limits.FRAMES_PER_PERIOD:
            raise Dropped("rate")
        self._authenticate(frame, heard)
        if fresh:
            self._newest = frame.stamp
        return frame

    def _authenticate(self, frame: Frame, heard: bool) -> None:
        sender = self.route.sender
        if self._listener is not None and self._wire.tagged(frame, sender, self._listener):
            self._tags_work = True
            return
        if heard and self._tags_work and self._wasted >= limits.FORGERIES_PER_PERIOD:
            raise Dropped("signature")
        try:
            self._wire.verify(frame, sender)
        except Dropped:
            self._wasted += 1
            raise
