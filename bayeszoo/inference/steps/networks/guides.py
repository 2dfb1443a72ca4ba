"""Rough scores for a table with gaps, from which `GapStep` makes its proposals."""

from typing import Any, NamedTuple, Self

import numpy as np

from bayeszoo.distributions.dag import random_dag
from bayeszoo.inference.kernels.gaps import chain
from bayeszoo.inference.kernels.gaps.counts import Counts
from bayeszoo.inference.kernels.gaps.edits import Catalogue
from bayeszoo.inference.kernels.networks import chain as complete
from bayeszoo.inference.kernels.networks.graph import Graph, parent_lists
from bayeszoo.inference.kernels.networks.orders import Ladder
from bayeszoo.inference.steps.networks.families import Families
from bayeszoo.inference.steps.networks.landscape import Landscape

_COOL, _HOT = 0.8, 0.3  # heats below 1, since rough scores overstate what is known
_FEWEST_ROUNDS, _MOST_ROUNDS, _WORK = 2, 24, 4e9  # rows times families, in all the rounds
_WARMING = 100  # sweeps


def is_quickly_learnt(rows: int, families: int) -> bool:
    """Whether each of four chains can afford rough scores of its own."""
    return _rounds(rows, 4 * families) == _MOST_ROUNDS


def _rounds(rows: int, families: int) -> int:
    return int(np.clip(_WORK // ((rows + 1000) * families), _FEWEST_ROUNDS, _MOST_ROUNDS))


def filled_at_random(
    rng: np.random.Generator, states: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    """(row, node) states, with each -1 drawn from its column's other cells."""
    filled = states.clip(0)
    for node in np.flatnonzero((states < 0).any(0)):
        gaps = states[:, node] < 0
        shares = np.bincount(filled[:, node], repeats * ~gaps) + 1e-9
        filled[gaps, node] = rng.choice(len(shares), gaps.sum(), p=shares / shares.sum())
    return filled


class Table(NamedTuple):
    """(row, node) states, -1 in the gaps, and what `GappedRows` says of them."""

    states: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray
    ess: float

    def completed(self, gaps: np.ndarray) -> np.ndarray:
        """The states, with these in the gaps."""
        states = self.states.copy()
        states[states < 0] = gaps
        return states

    def scores(self, families: Families, gaps: np.ndarray, times: int = 1) -> np.ndarray:
        """Of the completed rows, each counted so many `times`."""
        return families.scores(self.completed(gaps), self.sizes, times * self.counts, self.ess)

    def shares(self, families: Families) -> np.ndarray:
        """Of the individuals with a gap in each family, if the columns lose cells independently."""
        seen = np.append(1 - (self.states < 0).sum(0) / self.individuals, 1.0).clip(0)
        return 1 - seen[families.parents].prod(1) * seen[families.children]

    @property
    def heats(self) -> tuple[float, float]:
        """A cool one, and one that shrinks a second parent's likely rough error to a few nats."""
        size, cells = np.median(self.sizes), self.individuals * len(self.sizes)
        share = min(1, 3 * (self.states < 0).sum() / cells)
        penalty = size * (size - 1) ** 2 * np.log(self.individuals) / 2
        trust = float(1 / (1 + share * penalty))
        return max(_COOL, trust), min(_HOT, 2 * trust)

    @property
    def individuals(self) -> float:
        """At least one."""
        return max(1.0, self.counts.max(1).sum())


class Guides(NamedTuple):
    """The families that a prior allows, their rough scores, and the tables made of those."""

    families: Families
    log_weights: np.ndarray
    room: int  # cells for the counts of the largest
    rough: np.ndarray
    landscape: Landscape
    guides: tuple[chain.Guide, ...]
    catalogue: Catalogue

    @classmethod
    def of(
        cls,
        prior: tuple[Families, np.ndarray, int],
        rough: np.ndarray,
        doubts: tuple[np.ndarray, np.ndarray],
        heats: tuple[float, ...],
        log_arcs: Any = 0.0,
    ) -> Self:
        """From the first three fields, and a `Catalogue`'s last two. There is a guide a heat."""
        families, log_weights, _ = prior
        priors, arcs = (
            families.log_priors(log_weights, log_arcs),
            np.zeros((families.nodes,) * 2) + log_arcs,
        )
        landscape = Landscape.of(families, priors + heats[0] * rough)
        menus = [landscape.menus, *(families.menus(priors + heat * rough) for heat in heats[1:])]
        guides = tuple(
            chain.Guide(*own, log_weights, arcs) for own in zip(menus, heats, strict=True)
        )
        return cls(
            *prior, rough, landscape, guides, Catalogue.of(*families, rough, priors, *doubts)
        )

    @classmethod
    def learnt(
        cls,
        rng: np.random.Generator,
        table: Table,
        prior: tuple[Families, np.ndarray, int],
        rules: np.ndarray,
        log_arcs: Any,
    ) -> Self:
        """From the mean score over tables that are completed under graphs from the scores so far.

        One graph's imputations would favour that graph. These are drawn hot, so that a doubtful arc
        is in some and not in others.
        """
        families, log_weights, _ = prior
        rough = np.zeros(len(families.children))
        rounds, places = (
            _rounds(len(table.states), len(rough)),
            np.argwhere(table.states < 0).copy(),
        )
        gaps = filled_at_random(rng, table.states, table.counts.max(1))[table.states < 0]
        for done in range(1 + rounds * (len(rough) > families.nodes)):
            if done:
                pilot = cls.of(prior, rough, (rough, rough), table.heats[1:], log_arcs)
                dag, scout = pilot.warmed(
                    rng, random_dag(rng, log_weights, rules, 1), _WARMING // 4
                )
                moves = scout, pilot.guides * 2, pilot.catalogue, (chain.Plan(0, 0, 0, 1),) * 2
                gaps = chain.advance(rng, pilot.state(table, dag, gaps), *moves, places, 1, 3)[1][0]
            scores = table.scores(families, gaps)
            rough += (scores - rough) / max(1, done - rounds // 4)  # the first rounds are forgotten
        # Twice the rows have twice the fit, and about the same penalty.
        doubts = table.scores(families, gaps, 2) - 2 * scores, table.shares(families)
        return cls.of(prior, rough, doubts, table.heats, log_arcs)

    def warmed(
        self, rng: np.random.Generator, dag: np.ndarray, sweeps: int = _WARMING
    ) -> tuple[np.ndarray, complete.Chain]:
        """Where the sampler for complete data takes a graph on the rough scores, and its state."""
        menus, contenders, powers, blocks = self.landscape
        graph, spare = (Graph.of(dag, menus.parents.shape[1]) for _ in range(2))
        ladder = Ladder.of(contenders, powers, blocks)
        state = complete.Chain(graph, spare, ladder, np.zeros(1, np.int64))
        plan = complete.Plan(leaps=1, reversals=len(dag), redraws=1)
        return complete.advance(rng, menus, state, plan, 1, sweeps, True)[0][0], state

    def state(self, table: Table, dag: np.ndarray, gaps: np.ndarray) -> chain.State:
        """A chain at this lawful graph and these states of the gaps."""
        counts = Counts.of(table.completed(gaps), table.sizes, table.counts, table.ess, self.room)
        _, children, parents = self.families
        width = parents.shape[1]
        rough = self.rough[(parents == parent_lists(dag, width)[children]).all(1)]
        return chain.State.of(dag, width, rough, counts, table.states < 0)
