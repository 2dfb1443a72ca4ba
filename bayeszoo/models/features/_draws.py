"""Posterior draws of a feature model, and what they say about each row."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from bayeszoo.distributions.linked_normal import MASSES, NODES
from bayeszoo.distributions.links import Link, spans
from bayeszoo.inference.kernels.features.patterns import Globals, sum_patterns
from bayeszoo.inference.kernels.features.state import padded
from bayeszoo.inference.steps.feature_cells import Layout

_TOLERANCE = 0.05
"""A pattern may be dropped if it has less of the row's weight than this, over the beam's width."""


@dataclass(frozen=True)
class Shared:
    """Draws of all that the rows share. Slots are the buffets' features, then the fixed ones."""

    links: Sequence[Link]
    weights: np.ndarray  # (draw, slot, latent)
    noise: np.ndarray  # (draw, column)
    gaps: np.ndarray

    def take(self, draws: np.ndarray) -> Self:
        """Those at these positions."""
        own = vars(self).items()
        return replace(self, **{n: v[draws] for n, v in own if isinstance(v, np.ndarray)})


@dataclass(frozen=True)
class RowDraws:
    """Draws of some rows' features, with the weights that go with them."""

    shared: Shared
    design: np.ndarray  # (draw or 1, row, slot)

    @cached_property
    def _latents(self) -> list[slice]:
        return spans([link.width for link in self.shared.links])

    def mean(self, column: int, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """The (draw, row, width) latent means of the column at this position."""
        weights = self.shared.weights[..., self._latents[column]]
        design = np.broadcast_to(self.design, (len(weights), *self.design.shape[1:]))
        # Draw by draw, so that the design is never held as floats.
        return np.stack([own[rows] @ w for own, w in zip(design, weights, strict=True)])

    def sigma(self, column: int) -> np.ndarray:
        """The column's noise sd, by draw."""
        return self.shared.noise[:, column]

    def thresholds(self, column: int) -> np.ndarray:
        """An ordinal column's (draw, levels - 1) thresholds."""
        own = spans([link.gaps for link in self.shared.links])[column]
        return np.pad(self.shared.gaps[:, own].cumsum(1), ((0, 0), (1, 0)))


@dataclass(frozen=True)
class Population(Shared):
    """`Shared`, with what it takes to give a new row features; each is (draw, feature)."""

    size: np.ndarray
    log_share: np.ndarray
    luck: np.ndarray  # two uniform draws, along a last axis
    rows: int

    def _globals(self, layout: Layout) -> Globals:
        (draws, features), slots = self.size.shape, padded(self.weights.shape[1])
        log_off = np.log(-np.expm1(np.minimum(self.log_share, -1e-15)))
        # Most unused slots are too rare to matter. Taking each at the odds `floor` now and then,
        # and else not at all, is unbiased, as the likelihood is linear in each slot's odds.
        log_on, floor = self.log_share - log_off, np.log(0.1 / self.rows)
        unused = self.size == 0
        dropped = unused & (np.log(self.luck[..., 0]) > log_on - floor)
        log_on = np.where(unused, np.maximum(log_on, floor), log_on)
        widths = [link.width for link in self.links]
        sd = layout.spread(np.repeat(self.noise, widths, axis=1) - 1) + 1
        weights = np.zeros((draws, slots, sd.shape[1]))
        weights[:, : self.weights.shape[1]] = layout.spread(self.weights)
        # Rare features are decided first, since no normal stands in for them; then the strong ones.
        strength = ((weights[:, :features] / sd[:, None]) ** 2).sum(-1)
        rank = np.where(dropped, 2, np.abs(log_on) > 4)
        order = np.lexsort((strength, rank), axis=-1)
        order[np.take_along_axis(dropped, order, -1)] = -1
        room = ((0, 0), (0, slots - features))
        rest = (np.pad(part, room) for part in (log_on, log_off, self.luck[..., 1]))
        gaps = np.ascontiguousarray(self.gaps)
        return Globals(weights, sd, gaps, np.pad(order, room, constant_values=-1), *rest)

    def sum_out(
        self, layout: Layout, gates: np.ndarray, beam: int, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' (draw, row) log likelihoods and, given `rng`, a draw of their designs.

        `gates` says by (row, slot) which features a row may have, and which fixed ones it has.
        """
        (draws, features), (rows, slots) = self.size.shape, gates.shape
        wide = np.pad(gates.astype(np.uint8), ((0, 0), (0, padded(slots) - slots)))
        out, picks = np.empty((draws, rows)), rng.random((draws, rows)) if rng else np.zeros((0, 0))
        chosen = np.zeros((*picks.shape, slots), np.uint8)
        rule, effort = np.stack([NODES, MASSES]), (beam, _TOLERANCE / beam)

        def run(start: int) -> None:
            part = slice(start, start + step)
            cells = layout.cells.take(np.arange(rows))  # the kernel moves the thresholds in it
            own = self.take(np.arange(draws)[part])._globals(layout)
            results = picks[part], out[part], chosen[part]
            sum_patterns(cells, wide, features, own, rule, effort, *results)

        step = min(max(50_000 // rows, 4), 200)
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(run, range(0, draws, step)))
        if rng:
            chosen[..., features:] = gates[:, features:]
        return out + layout.log_slope, chosen
