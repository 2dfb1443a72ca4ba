"""The regression's weights, in coordinates in which their posterior is nearly standard normal.

The features are collinear, and the data fix some weights and leave others to the prior, so neither
a centred nor a non-centred form mixes. Here each block is whitened given those before it, under a
normal approximation: exactly in its own sd, and with later blocks integrated out at typical sds.
That changes the sampler's coordinates only, never the posterior.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable as Tensor
from scipy import sparse, special

from bayeszoo.inference.held import held

INTERCEPT_SD = 1.5

_TYPICAL_SD, _ROUNDS = 0.2, 10


class Block(NamedTuple):
    """What the data say of a block along its principal `axes`, given the earlier weights."""

    information: Any
    pull: Any
    coupling: Any = None
    axes: Any = None


def _by_kind(columns: np.ndarray, kind: np.ndarray, kinds: int) -> sparse.csr_array:
    """A copy of the columns for each kind, which is 0 in the others' rows."""
    width = columns.shape[1]
    places = (kind[:, None] * width + np.arange(width)).ravel()
    starts = width * np.arange(len(kind) + 1)
    return sparse.csr_array((columns.ravel(), places, starts), (len(kind), kinds * width))


def blocks(
    z: np.ndarray, waves: np.ndarray, scene: Any, kind: np.ndarray, kinds: int, score: np.ndarray
) -> list[Block]:
    """Scene effects, curves, shared slopes, own slopes if there are several kinds, intercepts."""
    ones = np.ones((len(z), 1))
    parts = [_by_kind(waves, kind, kinds), sparse.csr_array(z)]
    parts += [_by_kind(z, kind, kinds)] * (kinds > 1) + [_by_kind(ones, kind, kinds)]
    x, scenes = sparse.hstack(parts, "csr"), _by_kind(ones, scene, scene.max() + 1)
    block = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
    y, spread = special.logit(score.clip(0.02, 0.98)), np.maximum(score * (1 - score), 0.05)
    sd, precision = np.append([_TYPICAL_SD] * (len(parts) - 1), INTERCEPT_SD), np.full(kinds, 30.0)
    for _ in range(_ROUNDS):  # MacKay's updates, with one made-up observation of each scale
        weight = precision[kind] * spread
        weighted = x.T.multiply(weight).tocsr()
        gram, cross, pull = (weighted @ x).toarray(), (weighted @ scenes).toarray(), weighted @ y
        own, own_pull = scenes.T @ weight, scenes.T @ (weight * y)
        shrunk = cross / (total := own + _TYPICAL_SD**-2)
        cov = np.linalg.inv(gram - shrunk @ cross.T + np.diag(sd[block] ** -2))
        w = cov @ (pull - shrunk @ own_pull)
        residual = y - x @ w - scenes @ ((own_pull - w @ cross) / total)
        used = np.bincount(block, 1 - np.diag(cov) / sd[block] ** 2)
        sd[:-1] = np.sqrt((np.bincount(block, w**2) + _TYPICAL_SD**2) / (used + 1))[:-1]
        left = np.bincount(kind, None, kinds) * max(
            1 - (used.sum() + sum(own / total)) / len(y), 0.1
        )
        precision = (left + 1) / (np.bincount(kind, spread * residual**2, kinds) + 1 / 30)
    found = []
    for i in reversed(range(len(parts))):
        start = np.argmax(block == i)
        information, axes = np.linalg.eigh(gram[start:, start:])
        on_scenes, on_rest = axes.T @ cross[start:], axes.T @ gram[start:, :start]
        told, information = axes.T @ pull[start:], information.clip(0)
        found.append(Block(information, told, np.hstack([on_scenes, on_rest]), axes))
        variance = 1 / (information + sd[i] ** -2)
        gram = gram[:start, :start] - (on_rest.T * variance) @ on_rest
        cross = cross[:start] - (on_rest.T * variance) @ on_scenes
        pull = pull[:start] - (variance * told) @ on_rest
        own, own_pull = own - variance @ on_scenes**2, own_pull - (variance * told) @ on_scenes
    return [Block(own.clip(0), own_pull), *found[::-1]]


class _Whitened(Transform):
    name = "whitened"
    ndim_supp = 1

    def __init__(self, ends: list[int]) -> None:
        self.ends = ends

    def _each(self, value: Tensor, inputs: Sequence[Tensor]) -> Iterator[tuple[Any, ...]]:
        """The variable's inputs end in each block's sd and parts, of which the first has two."""
        given = iter(inputs[7 - 5 * len(self.ends) :])
        for start, stop in pairwise(self.ends):
            sd, block = next(given), Block(*islice(given, 4 if start else 2))
            yield block, sd, 1 + sd**2 * block.information, value[start:stop]

    @staticmethod
    def _pull(block: Block, earlier: list[Tensor]) -> Tensor:
        return block.pull - block.coupling @ pt.concatenate(earlier) if earlier else block.pull

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        found: list[Tensor] = []
        weights: list[Tensor] = []
        for block, sd, precision, part in self._each(value, inputs):
            turned = part if block.axes is None else part @ block.axes
            found.append((turned - sd * self._pull(block, weights) / precision) * precision**0.5)
            weights.append(sd * part)
        return pt.concatenate(found)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        found: list[Tensor] = []
        weights: list[Tensor] = []
        for block, sd, precision, part in self._each(value, inputs):
            turned = sd * self._pull(block, weights) / precision + part / pt.sqrt(precision)
            found.append(turned if block.axes is None else block.axes @ turned)
            weights.append(sd * found[-1])
        return pt.concatenate(found)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return -sum(pt.log(precision).sum() for _, _, precision, _ in self._each(value, inputs)) / 2


def normal_blocks(name: str, sds: Sequence[Any], blocks: Sequence[Block]) -> list[Tensor]:
    """For each block, independent `Normal(0, sd)` weights, as multiples of standard normal ones."""
    ends = np.cumsum([0, *(len(block.pull) for block in blocks)]).tolist()
    pm.modelcontext(None).add_coord("weight", range(ends[-1]))
    guides = []  # which only the transform reads
    for sd, block in zip(sds, blocks, strict=True):
        guides += [sd, *(held(part) for part in block if part is not None)]
    dims = [",".join(f"{axis}{i}" for axis in "ab"[: part.ndim]) for i, part in enumerate(guides)]
    standard = pm.CustomDist(
        name,
        np.zeros(ends[-1]),
        *guides,
        logp=lambda value, *_: pm.logp(pm.Normal.dist(), value).sum(-1),
        random=lambda *_, rng=None, size=None: rng.standard_normal((*(size or ()), ends[-1])),
        signature=f"(p),({'),('.join(dims)})->(p)",
        default_transform=_Whitened(ends),
        dims="weight",
    )
    return [sd * standard[slice(*span)] for sd, span in zip(sds, pairwise(ends), strict=True)]
