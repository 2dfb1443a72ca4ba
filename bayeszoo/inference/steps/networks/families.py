"""The families, each a child and its parents, that a prior over graphs allows; and their scores."""

import math
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from bayeszoo.distributions.dag import FREE, OUTSIDER, REQUIRED
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.kernels.networks.menus import Menus, lay_out
from bayeszoo.inference.kernels.networks.scores import set_scores

MOST_FAMILIES = 2_000_000


@lru_cache(maxsize=32)
def _subsets(count: int, size: int) -> np.ndarray:
    listed = list(combinations(range(count), size))
    return np.array(listed, np.int16).reshape(len(listed), size)


def count_families(rules: np.ndarray, most: int) -> int:
    """How many `Families.under` would list."""
    tallies = ((rules == rule).sum(0).tolist() for rule in (REQUIRED, FREE, OUTSIDER))
    return sum(
        math.comb(free, size) * (1 + outsiders * (required + size < most))
        for required, free, outsiders in zip(*tallies, strict=True)
        for size in range(most - required + 1)
    )


def _parent_sets(rules: np.ndarray, most: int) -> np.ndarray:
    required, free, outsiders = (np.flatnonzero(rules == r) for r in (REQUIRED, FREE, OUTSIDER))
    blocks = []
    for size in range(min(most - len(required), len(free)) + 1):
        inside, used = free[_subsets(len(free), size)], len(required) + size
        extras = [len(rules), *outsiders] if used < most else [len(rules)]
        block = np.full((len(extras), len(inside), max(most, 1)), len(rules), np.int16)
        block[..., -1] = np.array(extras)[:, None]
        block[..., : len(required)], block[..., len(required) : used] = required, inside
        blocks.append(block.reshape(-1, block.shape[-1]))
    return np.sort(np.concatenate(blocks), axis=1)


class Families(NamedTuple):
    """Among d nodes. Each row of parents rises, and is padded with d."""

    nodes: int
    children: np.ndarray
    parents: np.ndarray

    @classmethod
    def under(cls, rules: np.ndarray, most: int) -> Self:
        """All that a `DAG`'s rules allow, with at most so many parents."""
        sets = [_parent_sets(own, most) for own in rules.T]
        children = np.repeat(np.arange(len(rules), dtype=np.int16), [len(own) for own in sets])
        return cls(len(rules), children, np.concatenate(sets))

    @property
    def degrees(self) -> np.ndarray:
        """Each family's number of parents."""
        return (self.parents < self.nodes).sum(1)

    def log_priors(self, log_weights: np.ndarray, log_arcs: Any = 0.0) -> np.ndarray:
        """Each family's, under these parameters of a `DAG`."""
        arcs = np.vstack([np.zeros((self.nodes, self.nodes)) + log_arcs, np.zeros(self.nodes)])
        return log_weights[self.degrees] + arcs[self.parents, self.children[:, None]].sum(1)

    def scores(
        self, codes: np.ndarray, sizes: np.ndarray, counts: np.ndarray, ess: float
    ) -> np.ndarray:
        """Each family's BDeu score. `codes` is (row, node), and so is `counts` or it is (row,)."""
        counts = np.broadcast_to(np.reshape(counts, (len(codes), -1)), codes.shape)
        columns, sizes = np.array(codes.T, np.uint16, order="C"), np.array(sizes, np.int64)
        kinds: dict[bytes, list[int]] = {}  # nodes that interventions treat alike share their sets
        for node, own in enumerate(counts.T):
            kinds.setdefault(own.tobytes(), []).append(node)
        scores = np.empty(len(self.children))
        for nodes in kinds.values():
            chosen = np.isin(self.children, nodes)
            children, parents = self.children[chosen].astype(np.int16), self.parents[chosen]
            sets = np.tile(np.column_stack([parents, children]).astype(np.int16), (2, 1))
            sets[len(children) :, -1] = self.nodes
            distinct, place, _ = distinct_rows(np.sort(sets, axis=1))
            own = np.array(counts[:, nodes[0]], np.int64)
            terms = set_scores(columns, sizes, own, distinct, float(ess))
            whole, given = terms[place].reshape(2, -1)
            scores[chosen] = whole - given
        return scores

    def take(self, chosen: np.ndarray) -> "Families":
        """Some of them."""
        return Families(self.nodes, self.children[chosen], self.parents[chosen])

    def blocks(self) -> np.ndarray:
        """By node, a number that it shares with those that a cycle could join it to; else -1."""
        allowed = np.zeros((self.nodes, self.nodes + 1), bool)
        allowed[self.children[:, None], self.parents] = True
        labels = connected_components(allowed[:, :-1], connection="strong")[1]
        joined = np.bincount(labels) > 1
        return np.where(joined, joined.cumsum() - 1, -1)[labels]

    def contenders(self, logs: np.ndarray) -> np.ndarray:
        """The places of the families that gain by each of their parents, or cannot lose it."""
        tokens = np.random.default_rng(0).integers(2**58, size=(2, self.nodes + 1))
        by_parent = np.where(self.parents < self.nodes, tokens[0][self.parents], 0)
        keys = by_parent.sum(1) + tokens[1][self.children]
        index, kept = pd.Index(keys), np.arange(len(logs))
        for token in by_parent.T:
            smaller = index.get_indexer(keys[kept] - token[kept])
            kept = kept[(smaller < 0) | (smaller == kept) | (logs[kept] > logs[smaller])]
        return kept

    def menus(self, logs: np.ndarray) -> Menus:
        """For the kernels, given each family's log weight."""
        return lay_out(
            self.nodes, self.children, self.parents, logs, np.argsort(-logs, stable=True)
        )
