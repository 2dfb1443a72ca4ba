"""Markov blankets by HITON with G2 tests, and the classifier's graph that they give (MB-MBC).

Nodes go by position. `codes` is (row, node), with -1 where a state is unknown.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any, Protocol

import numpy as np
from scipy.special import chdtri, xlogy

from bayeszoo.distributions.dag import reach
from bayeszoo.errors import check_share
from bayeszoo.inference.kernels.blankets import independence
from bayeszoo.inference.steps.networks.families import Families

DEPTH = 3
"""The most nodes that a test conditions on, but for the child that two spouses share."""

MOST_NEIGHBOURS = 40
"""Of one node. The tests grow with the fourth power of their number."""

_MOST_DEGREES = 50_000
_MOST_TABULATED = 2**14
_SLOTS = DEPTH + 3  # the nodes of the largest test


class Tests(Protocol):
    """What HITON asks about independence."""

    def associated(self, node: int) -> list[int]:
        """The nodes that depend on this one, the most strongly first."""

    def dependent(self, a: int, b: int, given: Sequence[int]) -> bool:
        """Whether there is evidence that two nodes depend on each other, given others."""

    def separator(self, a: int, b: int, among: Sequence[int], last: bool) -> list[int]:
        """Some of `among` that make them independent, or none; with `last`, the last is one."""


class G2:
    """Likelihood-ratio `Tests` at level `alpha`, each on the rows that have all its nodes.

    Empty margins lower the degrees of freedom. A test with under five rows for each degree of the
    whole table is not run, and so neither links nor separates.
    """

    def __init__(
        self, codes: np.ndarray, sizes: Any, counts: Any = None, alpha: float = 0.05
    ) -> None:
        check_share("alpha", alpha)
        counts = np.ones(len(codes)) if counts is None else np.array(counts, float)
        if codes.shape != (len(counts), len(sizes)) or ((codes < -1) | (codes >= sizes)).any():
            raise ValueError("The rows have a state that the network lacks.")
        # A state that never occurs must not count against the rows that a test needs.
        columns, seen = np.array(codes.T, np.int32, order="C"), np.empty(len(sizes), np.int64)
        for node, column in enumerate(columns):
            ranks = (np.bincount(column + 1, minlength=2)[1:] > 0).cumsum()
            columns[node], seen[node] = np.append(ranks - 1, -1)[column], max(ranks[-1], 1)
        largest = np.sort(seen)[-_SLOTS:].prod(dtype=float)
        most = int(min(counts.sum() / independence.ROWS_BY_DEGREE, largest, _MOST_DEGREES))
        critical = np.append(np.inf, chdtri(np.arange(1, most + 1), alpha))
        whole = np.arange(min(counts.sum(), _MOST_TABULATED) + 1)
        keys, keyed = np.zeros((_SLOTS + 1, len(codes)), np.int32), np.full(_SLOTS + 1, -1)
        room = xlogy(whole, whole), keys, keyed, np.empty(4 * most)
        self._sample = independence.Sample(columns, seen, counts, critical, *room)
        self._admitted: tuple[int, int, set[int], np.ndarray] | None = None
        self._nodes = np.arange(len(sizes))  # indexing it checks an index

    def _run(self, a: int, others: Any, given: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        if len(given) + 2 > _SLOTS:
            raise ValueError(f"A test is given at most {_SLOTS - 2} nodes.")
        nodes = self._nodes
        return independence.g2(self._sample, nodes[a], nodes[others], nodes[list(given)])

    def test(self, a: int, b: int, given: Sequence[int] = ()) -> tuple[float, int]:
        """The statistic and its degrees of freedom, which are -1 if the test is not run."""
        statistics, degrees = self._run(a, [b], given)
        return float(statistics[0]), int(degrees[0])

    def dependent(self, a: int, b: int, given: Sequence[int]) -> bool:
        """See `Tests`."""
        statistic, degrees = self.test(a, b, given)
        return degrees > 0 and statistic > self._sample.critical[degrees]

    def associated(self, node: int) -> list[int]:
        """See `Tests`."""
        statistics, degrees = self._run(node, self._nodes, ())
        found = statistics > self._sample.critical[np.maximum(degrees, 0)]
        others = np.flatnonzero(found & (self._nodes != node))
        # Wilson and Hilferty's normal deviate ranks p-values that would underflow.
        variance = 2 / (9 * degrees[others])
        deviates = (np.cbrt(statistics[others] / degrees[others]) - 1 + variance) / variance**0.5
        return others[np.argsort(-deviates, stable=True)].tolist()

    def separator(self, a: int, b: int, among: Sequence[int], last: bool) -> list[int]:
        """See `Tests`. The tables that admit a newcomer also say whom it cannot displace."""
        nodes = self._nodes
        if last and among and self._admitted:
            node, newcomer, others, needed = self._admitted
            if (node, newcomer) == (a, among[-1]) and {b, *among[:-1]} <= others and needed[b]:
                return []
        asked, needed = (nodes[a], nodes[b], nodes[list(among)]), np.full(len(nodes), not last)
        found = independence.separator(self._sample, *asked, DEPTH, last, needed).tolist()
        if not (last or found):
            self._admitted = a, b, set(among), needed
        return found


class Hiton:
    """The parents, children and spouses of any node, each found when first asked for.

    A grandchild can pass for a neighbour, but only from one side; `mutual` asks both sides.
    """

    def __init__(self, tests: Tests, mutual: bool = True) -> None:
        self.tests, self.mutual = tests, mutual
        self._kept: dict[int, list[int]] = {}
        self._separators: dict[frozenset[int], list[int]] = {}

    def _separated(self, a: int, b: int, among: list[int], last: bool) -> bool:
        if found := self.tests.separator(a, b, among, last):
            self._separators.setdefault(frozenset((a, b)), found)
        return bool(found)

    def candidates(self, node: int) -> list[int]:
        """HITON-PC: the associated nodes that no few of the others separate from this one."""
        if node not in self._kept:
            kept: list[int] = []
            for new in self.tests.associated(node):
                if len(kept) < MOST_NEIGHBOURS and not self._separated(node, new, kept, False):
                    kept.append(new)
                    for old in kept[:-1]:  # the sets without the newcomer have been tried
                        if self._separated(node, old, [k for k in kept if k != old], True):
                            kept.remove(old)
            self._kept[node] = kept
        return self._kept[node]

    def neighbours(self, node: int) -> list[int]:
        """The parents and children."""
        return [k for k in self.candidates(node) if not self.mutual or node in self.candidates(k)]

    def collide(self, a: int, middle: int, b: int) -> bool:
        """Whether two nodes that are not neighbours are both parents of a common neighbour."""
        given = self._separators.get(frozenset((a, b)), [])
        return middle not in given and self.tests.dependent(a, b, [*given, middle])

    def spouses(self, node: int, child: int) -> list[int]:
        """The other parents of a neighbour, but for those that are neighbours themselves."""
        known = {node, *self.neighbours(node)}
        return [
            b for b in self.neighbours(child) if b not in known and self.collide(node, child, b)
        ]

    def blanket(self, node: int) -> set[int]:
        """The nodes given which this one is independent of the rest."""
        near = self.neighbours(node)
        return set(near).union(*(self.spouses(node, child) for child in near))


class Growing:
    """A classifier's graph, which takes only the arcs that leave it lawful."""

    def __init__(
        self,
        dag: np.ndarray,
        classes: Sequence[int],
        max_parents: int,
        feature_parents: int | None,
        barred: np.ndarray | None,
    ) -> None:
        self.dag, self.max_parents = np.array(dag, bool), max_parents
        self.is_class = np.isin(np.arange(len(dag)), classes)
        self._most_features = max_parents if feature_parents is None else feature_parents
        closed = np.outer(~self.is_class, self.is_class) | (self.dag.sum(0) >= max_parents)
        closed[~self.is_class] |= self.dag[~self.is_class].sum(0) >= self._most_features
        closed |= False if barred is None else barred
        self._above = reach(self.dag) | np.eye(len(dag), dtype=bool)
        self.open = ~(closed | self.dag | self._above.T)  # the arcs that could be added

    def parents(self, child: int) -> tuple[int, ...]:
        """Rising."""
        return tuple(np.flatnonzero(self.dag[:, child]).tolist())

    def add(self, parent: int, child: int) -> None:
        """Add an arc that is open."""
        self.dag[parent, child], self.open[parent, child] = True, False
        self._above[self._above[:, parent]] |= self._above[child]
        self.open &= ~self._above.T
        parents, features = self.dag[:, child], ~self.is_class
        self.open[:, child] &= parents.sum() < self.max_parents
        self.open[features, child] &= parents[features].sum() < self._most_features


def gaps_as_states(codes: np.ndarray, sizes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Complete codes and their sizes, for a search that only ranks arcs."""
    return np.where(codes < 0, sizes, codes), np.asarray(sizes) + (codes < 0).any(0)


def _best_first(
    graph: Growing, arcs: Iterable[tuple[int, int]], table: tuple[Any, ...]
) -> Iterator[tuple[int, int]]:
    """Those of `arcs` that are open, each time the one that most raises the BDeu score."""
    nodes, left = len(graph.dag), sorted(set(arcs))
    gains: dict[tuple[int, int], float] = {}
    while left := [arc for arc in left if graph.open[arc]]:
        if stale := [arc for arc in left if arc not in gains]:
            sets = np.full((2, len(stale), graph.max_parents), nodes)
            for k, (parent, child) in enumerate(stale):
                own = graph.parents(child)
                sets[:, k, : len(own)], sets[1, k, len(own)] = own, parent
            children = np.tile([child for _, child in stale], 2)
            families = Families(nodes, children, np.sort(sets).reshape(len(children), -1))
            before, after = families.scores(*table).reshape(2, -1)
            gains |= dict(zip(stale, (after - before).round(6), strict=True))
        yield (best := max(left, key=gains.__getitem__))
        gains = {arc: gain for arc, gain in gains.items() if arc[1] != best[1]}


def blanket_graph(
    codes: np.ndarray,
    sizes: Any,
    classes: Sequence[int],
    counts: Any = None,
    *,
    alpha: float = 0.05,
    ess: float = 5.0,
    max_parents: int = 3,
    feature_parents: int | None = None,
    barred: np.ndarray | None = None,
    dag: np.ndarray | None = None,
    nodes: Sequence[int] | None = None,
) -> np.ndarray:
    """MB-MBC: a (parent, child) graph in which each class has its Markov blanket.

    A class's neighbours among the features become its children, and its spouses their other
    parents. Links between classes are turned by colliders, or else by BDeu, which also chooses
    among more than `max_parents`.

    Parameters
    ----------
    feature_parents
        The most features among a node's parents.
    barred
        Arcs that must not be added, besides those from a feature to a class.
    dag
        Arcs to start from.
    nodes
        Learn only these nodes' parents, in place of those that they have in `dag`.
    """
    count = len(sizes)
    counts = np.ones(len(codes), np.int64) if counts is None else counts
    start = np.zeros((count, count), bool) if dag is None else np.array(dag, bool)
    learnt = np.ones(count, bool)
    if nodes is not None:
        learnt = np.isin(np.arange(count), nodes)
        start[:, learnt] = False
    graph = Growing(start, classes, max_parents, feature_parents, barred)
    graph.open[:, ~learnt] = False
    # Seen from a feature, a few features like it hide most classes; a spare child costs less.
    hiton = Hiton(G2(codes, sizes, counts, alpha), mutual=False)
    links = [(c, k) for c in map(int, classes) for k in hiton.neighbours(c)]
    links = sorted({*links, *((k, c) for c, k in links if graph.is_class[k])})
    colliders = []
    for middle in (c for c in map(int, classes) if learnt[c]):
        for a, b in combinations([c for c, k in links if k == middle], 2):
            if (a, b) not in links and hiton.collide(a, middle, b):
                colliders += [(a, middle), (b, middle)]
    spouses = (
        (b, k) for c, k in links if learnt[k] and graph.dag[c, k] for b in hiton.spouses(c, k)
    )
    table = (*gaps_as_states(codes, sizes), counts, ess)
    for arcs in (colliders, links, spouses):
        for arc in _best_first(graph, arcs, table):
            graph.add(*arc)
    return graph.dag
