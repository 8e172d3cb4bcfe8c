"""Splits the state into channels: groups of coordinates that the same agents see.

States that neither A nor any sensor couples form separate *clusters*. Within one, the channels are
the observable spaces of the sensors and their intersections, narrowest first. A channel's
coordinates are those rows of its echelon basis that earlier channels do not determine, so wherever
it is possible a coordinate is simply a state.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from agentd import limits
from agentd.arrays import Floats, Indices, Mask
from agentd.estimators.observer import subspaces
from agentd.network import Network

DEAD_ENDS = 2_000  # intersections tried in vain in one cluster, before the search turns greedy


class Sight(NamedTuple):
    """What one set of rows sees of a cluster."""

    rows: Floats
    space: Floats
    owners: dict[int, Indices]  # the agents that have these rows, and where among their readings


class Cluster(NamedTuple):
    states: Indices
    sights: list[Sight]


class Channel(NamedTuple):
    rows: Floats  # its coordinates, as functions of the cluster's states
    sights: Mask  # which of the cluster's see it wholly


def clusters(network: Network, transition: Floats) -> Iterator[Cluster]:
    distinct = {id(member.rows): member.rows for member in network.members}
    labels = _coupled([transition + np.diag(transition.diagonal() == 0), *distinct.values()])
    pieces = {key: _pieces(rows, labels) for key, rows in distinct.items()}
    owners: dict[int, dict[bytes, dict[int, Indices]]] = {label: {} for label in labels.tolist()}
    for agent, member in enumerate(network.members):
        for label, key, readings in pieces[id(member.rows)]:
            owners[label].setdefault(key, {})[agent] = readings
    work = 0
    for label, kinds in owners.items():
        states = np.flatnonzero(labels == label)
        within = transition[np.ix_(states, states)]
        blocks, sights = subspaces.spectral_blocks(within) if kinds else [], []
        for key in sorted(kinds):  # by value, so that the order of the agents does not matter
            rows = np.frombuffer(key, "<f8").reshape(-1, len(states))
            sights.append(Sight(rows, subspaces.seen_by(rows, within, blocks), kinds[key]))
            if (work := work + (len(rows) + len(sights[-1].space)) ** 3) > limits.FILTER_WORK:
                raise network.error(
                    "model.transition",
                    f"couples too many states: the sensors' filters pass the limit of "
                    f"{limits.FILTER_WORK:,} operations a round; use fewer states or sensors",
                )
        yield Cluster(states, sights)


def _coupled(matrices: list[Floats]) -> Indices:
    """A label per state, equal for states that a chain of rows joins."""
    labels = np.arange(matrices[0].shape[1])
    for matrix in matrices:
        for row in matrix[np.count_nonzero(matrix, axis=1) > 1]:
            joined = labels[row != 0]
            labels[np.isin(labels, joined)] = joined.min()
    return labels


def _pieces(rows: Floats, labels: Indices) -> list[tuple[int, bytes, Indices]]:
    """For each cluster that `rows` read: its label, the rows that do, and their numbers."""
    homes = labels[(rows != 0).argmax(axis=1)]
    readings = {label: np.flatnonzero(homes == label) for label in set(homes.tolist())}
    return [
        (label, rows[own][:, labels == label].astype("<f8").tobytes(), own)
        for label, own in readings.items()
    ]


def channels(cluster: Cluster, suffice: Callable[[Mask], bool]) -> list[Channel]:
    """Channels whose rows are together a basis of the cluster.

    Where sensors see x, y and x + y, any two would do. Those come first whose sights `suffice`.
    """
    size = len(cluster.states)
    found, span = [], np.zeros((0, size))

    def add(space: Floats, sights: Mask) -> Floats:
        rows = subspaces.echelon(space)
        rows = rows[subspaces.independent(subspaces.beyond(rows, span))]
        found.append(Channel(rows, sights))
        return np.vstack((span, subspaces.orthonormal(subspaces.beyond(rows, span))))

    for accept in (suffice, lambda sights: True) if cluster.sights else ():
        search = _Search([sight.space for sight in cluster.sights], accept)
        for sight in cluster.sights:
            while len(span) < size and (narrowest := search.within(sight.space, span)):
                span = add(*narrowest)
    if len(span) < size:
        add(np.eye(size), np.zeros(len(cluster.sights), bool))
    return found


class _Search:
    """Looks through the intersections of `spaces` for one whose seers are accepted."""

    def __init__(self, spaces: list[Floats], accept: Callable[[Mask], bool]) -> None:
        self._spaces, self._accept = spaces, accept
        self._rows = np.vstack(spaces)
        self._starts = np.cumsum([0, *map(len, spaces[:-1])])
        self._dead_ends: set[bytes] = set()

    def within(self, space: Floats, span: Floats) -> tuple[Floats, Mask] | None:
        """A narrowest one in `space` that adds to `span`, and which spaces hold it."""
        if subspaces.inside(space, span):
            return None
        # The squared cosines between two spaces add up to at least their common dimension.
        overlaps = np.add.reduceat(np.square(self._rows @ space.T).sum(axis=1), self._starts)
        touching, holding = overlaps > 0.999, overlaps > len(space) - 0.001
        holding[holding] = [subspaces.inside(space, self._spaces[i]) for i in holding.nonzero()[0]]
        if holding.tobytes() in self._dead_ends or not self._accept(touching):
            return None
        for other in np.flatnonzero(touching & ~holding):
            common = subspaces.intersection(space, self._spaces[other])
            if len(common) < len(space) and (found := self.within(common, span)):
                return found
            if len(self._dead_ends) > DEAD_ENDS:
                break
        if self._accept(holding):
            return space, holding
        self._dead_ends.add(holding.tobytes())
        return None
