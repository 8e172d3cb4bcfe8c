"""What can be proved of a `regression` network.

It is safe if what each agent hears determines every state without any 2f agents. Then no f lies
can be mistaken for f others, so every state has bounds that no liar can stretch at will.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from agentd.analysis.cuts import Cut, CutSearch, Undecided
from agentd.analysis.verdict import Problem, Section
from agentd.analysis.wording import counted, named
from agentd.arrays import Indices
from agentd.errors import some
from agentd.estimators.regression.removals import audience, overload
from agentd.network import Network


@dataclass
class _Weakness:
    """Why one state is not protected."""

    cut: Cut  # the smallest that was found
    listener: int  # for whom it is one
    exposed: set[int] = field(default_factory=set)  # all for whom there is some cut


def problems(network: Network, *, remedies: bool) -> list[Problem]:
    """Without `remedies`, the search stops at the first cut."""
    if error := overload(network):
        raise error
    weaknesses, decided = _survey(network, thorough=remedies)
    found = [
        _problem(network, state, weakness, remedy=remedies and decided)
        for state, weakness in sorted(weaknesses.items())
    ]
    if not decided and len(weaknesses) < len(network.labels):
        rest = [label for state, label in enumerate(network.labels) if state not in weaknesses]
        found.append(
            Problem(
                f"not decided for {some(rest)}: there are too many ways to leave out "
                f"{2 * network.faults} agents to prove that enough is always left."
            )
        )
    return found


def sections(network: Network) -> list[Section]:
    weaknesses, decided = _survey(network, thorough=True)
    data = {}
    groups: dict[str, list[str]] = {}
    for state, label in enumerate(network.labels):
        weakness = weaknesses.get(state)
        verdict = "not protected" if weakness else "protected" if decided else "not decided"
        cut = [network.names[agent] for agent in weakness.cut] if weakness else None
        data[label] = {"verdict": verdict, "undetermined_without": cut}
        groups.setdefault(verdict, []).append(label)
    lines = [f"{verdict} ({len(labels)}): {some(labels, 20)}" for verdict, labels in groups.items()]
    return [Section("states", f"States, at faults = {network.faults}", lines, data)]


def _problem(network: Network, state: int, weakness: _Weakness, *, remedy: bool) -> Problem:
    label, names, needed = network.labels[state], network.names, 2 * network.faults + 1
    cut = tuple(names[agent] for agent in weakness.cut)
    everyone = len(weakness.exposed) == len(names)
    exposed = named(network, sorted(weakness.exposed))
    message = f"{label} is undetermined"
    if not everyone or network.voices.degrees.min() < len(names) - 1:
        message += f" by what {names[weakness.listener]} hears"
    if cut:
        message += f" without {some(cut, 20)}"
        message += f", so {counted((len(cut) + 1) // 2, 'liar')} can leave it with no bounds"
    else:
        message += ", even if nobody lies"
    if not everyone and len(weakness.exposed) > 1:
        message += f"; it is not protected at {exposed}"
    # Each agent that observes the state alone makes every cut one larger.
    more = needed - len(cut)
    advice = f'add {counted(more, "agent")} with observes = "{label}", heard by '
    advice += "everyone" if everyone else exposed
    return Problem(f"{message}.", label, cut, advice if remedy else None)


@lru_cache(4)  # `check` asks for the problems, and later for the section
def _survey(network: Network, *, thorough: bool) -> tuple[dict[int, _Weakness], bool]:
    """The states that are not protected, and whether the search stayed within its budget."""
    weaknesses: dict[int, _Weakness] = {}
    search = CutSearch()
    try:
        for heard, listeners in _audiences(network):
            rows = [network.members[agent].rows for agent in heard]
            owners = np.repeat(heard, [len(own) for own in rows])
            for cut, states in search.cuts(np.vstack(rows), owners, 2 * network.faults):
                for state in np.flatnonzero(states).tolist():
                    weakness = weaknesses.setdefault(state, _Weakness(cut, listeners[0]))
                    if len(cut) < len(weakness.cut):
                        weakness.cut, weakness.listener = cut, listeners[0]
                    weakness.exposed.update(listeners)
                if weaknesses and not thorough:
                    return weaknesses, True
    except Undecided:
        return weaknesses, False
    return weaknesses, True


def _audiences(network: Network) -> Iterator[tuple[Indices, list[int]]]:
    """The agents in groups that hear the same sensors, each with whom one of its members hears."""
    senses = np.array([bool(len(member.rows)) for member in network.members])
    groups: dict[bytes, list[int]] = {}
    for agent in range(len(senses)):
        heard = audience(network, agent)
        groups.setdefault(heard[senses[heard]].tobytes(), []).append(agent)
    return ((audience(network, listeners[0]), listeners) for listeners in groups.values())
