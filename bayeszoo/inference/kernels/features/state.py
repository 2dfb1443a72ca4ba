"""What the feature kernels work on.

A slot is a column of the design: a buffet's feature, or a fixed one such as the bias. Slots come
in blocks that share a prior, buffets first. Latent columns and slots are padded to whole vectors,
and the last latent column is always padding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeszoo.inference.kernels.jit import LANES, Floats, Ints, inline, inline_simd

type Flags = NDArray[np.uint8]

FIRST, LEVELS, ORDERED, FIRST_GAP = range(4)


class Cells(NamedTuple):
    """Where each latent lies. The kernels keep the bounds of labelled columns up to date."""

    low: Floats  # (row, latent)
    high: Floats
    known: Flags  # whether the cell says anything
    partner: NDArray[np.uint32]  # the winning level, against which a losing one is measured
    offset: Floats  # (row or 1, latent): the part of the mean that is not the step's
    code: Ints  # (row, labelled column); -1 if missing
    labelled: Ints  # (labelled column, FIRST ... FIRST_GAP)
    owner: Ints  # (latent,): the first latent of its column
    weighted: Floats  # (latent,): 0 for padding and reference levels, else 1
    exact: int  # the latents before this one are points wherever they are known

    def take(self, rows: Ints) -> "Cells":
        """A copy with these rows."""
        own = {n: getattr(self, n)[rows] for n in ("low", "high", "known", "partner", "code")}
        offset = self.offset if len(self.offset) == 1 else self.offset[rows]
        return self._replace(offset=offset, **own)


class Prior(NamedTuple):
    """A block's weights have the sd `factor * scale`, times their column's sigma if `tied`."""

    edges: Ints  # block b has the slots from edges[b] to edges[b + 1]
    eligible: Flags  # (block, row); for a fixed slot, where it is on
    rows: Floats  # (block,): how many are eligible
    factor: Floats
    tied: Floats
    alpha_laws: Floats  # (buffet, 4)
    scale_laws: Floats  # (block, 4)
    sigma_laws: Floats
    gap_laws: Floats
    noise: Ints  # (latent,): its element of sigma, or -1 if its sd is 1
    nested: Flags  # (buffet,): whether all its rows are eligible in the first buffet too
    bias: int  # a slot that is on in every row, or -1
    collapsed: bool  # whether the weights are the step's to sample

    def take(self, rows: Ints) -> "Prior":
        """A copy for these rows."""
        eligible = np.ascontiguousarray(self.eligible[:, rows])
        return self._replace(eligible=eligible, rows=eligible.sum(1, dtype=float))


class State(NamedTuple):
    """A draw; or, with one more leading axis, many."""

    z: Flags  # (row, slot)
    weights: Floats  # (slot, latent)
    alpha: Floats
    scale: Floats
    sigma: Floats
    gaps: Floats


class Work(NamedTuple):
    """What follows from a state, and room to work in."""

    y: Floats  # (row, latent): the latents, less their offsets
    mean: Floats  # (row, latent), offsets included
    sd: Floats  # (latent,)
    precision: Floats  # (latent,): 0 if it has no weights
    spread: Floats  # (slot,): the prior variance of a weight, over its column's
    sizes: Floats  # (slot,)
    gram: Floats  # z'z
    sums: Floats  # z'y
    squares: Floats  # the diagonal of y'y
    errors: Floats  # (latent,): what the regression leaves of them
    anchors: Floats  # by element of sigma: its ratio to the root of its errors, or 0
    used: Ints  # the fixed slots and those that a row has, in order
    inverse: Floats  # of z'z + 1 / spread
    estimate: Floats  # the weights' posterior mean
    factor: Floats  # Cholesky's, of that matrix at the used slots
    white: Floats
    by_latent: Floats
    by_slot: Floats
    by_row: Ints
    kept_gram: Floats
    kept_sums: Floats
    kept_z: Flags  # (2, row)


def padded(size: int) -> int:
    """`size`, rounded up to whole vectors."""
    return -(-size // LANES) * LANES


def make_work(rows: int, slots: int, latents: int) -> Work:
    """Room for a problem of this padded size."""
    shapes = dict.fromkeys(("y", "mean"), (rows, latents))
    shapes |= dict.fromkeys(("sums", "estimate", "white", "kept_sums"), (slots, latents))
    shapes |= dict.fromkeys(("gram", "inverse", "factor", "kept_gram"), (slots, slots))
    return Work(
        **{name: np.zeros(shape) for name, shape in shapes.items()},
        **{name: np.zeros(latents) for name in ("sd", "precision", "squares", "errors", "anchors")},
        **{name: np.zeros(slots) for name in ("spread", "sizes", "by_slot")},
        used=np.zeros(slots, np.int64),
        by_latent=np.zeros((8, latents)),
        by_row=np.zeros(rows, np.int64),
        kept_z=np.zeros((2, rows), np.uint8),
    )


@inline
def add_scaled(scale: float, source: Floats, target: Floats) -> None:
    """`target += scale * source`."""
    for i in range(len(target)):
        target[i] += scale * source[i]


@inline_simd
def dot(first: Floats, second: Floats | Flags) -> float:
    """Of two vectors."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inline
def block_of(prior: Prior, slot: int) -> int:
    """The block that a slot is in."""
    block = 0
    while slot >= prior.edges[block + 1]:
        block += 1
    return block


@inline
def share_shape(prior: Prior, alpha: float, buffet: int) -> float:
    """`alpha / K`, the first shape of the Beta prior on a feature's share of the rows."""
    return alpha / (prior.edges[buffet + 1] - prior.edges[buffet])


@inline
def list_used(prior: Prior, work: Work) -> int:
    """Fill `work.used`; return how many there are."""
    count = 0
    for slot in range(prior.edges[-1]):
        if work.sizes[slot] > 0 or slot >= prior.edges[len(prior.alpha_laws)]:
            work.used[count] = slot
            count += 1
    return count
