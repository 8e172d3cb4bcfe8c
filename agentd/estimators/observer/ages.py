"""How many steps old each message is, when the sender's clock may not be ours.

A sender's *lead* is the most by which its stamps have lately been ahead of our step. With clocks
that agree and a link that is sometimes prompt, it is 0. Any other lead is a wrong clock or a slow
link, and nothing tells which, so bounds are made to hold for both and for everything between.
"""

from collections.abc import Sequence
from typing import NamedTuple

from agentd.estimators.contract import Message
from agentd.network import Network

_LEAD_ROUNDS = 64  # a lead is remembered for between one and two times as long
_LEARNING_ROUNDS = 32  # until then, a slow link may still hide some of a sender's lead
_MOST_HIDDEN = 16  # steps


class Age(NamedTuple):
    """In steps."""

    likely: int
    least: int
    most: int


PRESENT = Age(0, 0, 0)


class Ages:
    def __init__(self, network: Network) -> None:
        self._step_of = network.step
        self._step = self._rounds = 0
        self._due: dict[int, Message] = {}
        self._waiting: dict[int, Message] = {}
        self._leads: dict[int, int] = {}
        self._earlier_leads: dict[int, int] = {}

    def sort(self, messages: Sequence[Message], step: int) -> dict[Age, list[Message]]:
        """The messages to use in `step`, by age. One that is a step early waits for the next."""
        if not 0 <= step - self._step <= 1:  # our own clock may have been set
            self._leads, self._earlier_leads, self._rounds = {}, {}, 0
        self._step, self._rounds = step, self._rounds + 1
        if self._rounds % _LEAD_ROUNDS == 0:
            self._leads, self._earlier_leads = {}, self._leads
        held, self._due, self._waiting = self._due | self._waiting, {}, {}
        groups: dict[Age, list[Message]] = {}
        for message in messages:
            sender, steps = message.sender, step - self._step_of(message.stamp)
            lead = self._leads[sender] = max(self._leads.get(sender, -steps), -steps)
            lead = max(self._earlier_leads.get(sender, lead), lead)
            if steps == -1 and lead == 1:
                self._waiting[sender] = message
                message = held.get(sender, message)
                if (steps := step - self._step_of(message.stamp)) < 0:
                    continue
            self._due[sender] = message
            groups.setdefault(_age(steps, lead) if steps or lead else PRESENT, []).append(message)
        if self._rounds <= _LEARNING_ROUNDS and (lead := max(self._leads.values(), default=0)) > 0:
            # Some clock is wrong, and it is too early to know which others are.
            hidden = min(2 * lead + 1, _MOST_HIDDEN)
            return {age._replace(most=age.most + hidden): own for age, own in groups.items()}
        return groups


def _age(stamped: int, lead: int) -> Age:
    if_prompt = max(stamped + lead, 0)
    stamped = max(stamped, 0)
    return Age(if_prompt if lead > 1 else stamped, *sorted((stamped, if_prompt)))
