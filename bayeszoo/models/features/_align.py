"""Features matched from draw to draw.

A feature has no label, and no orientation either: its complement, with the opposite weights and
another bias, fits as well. Features are matched by the rows that have them, in either orientation.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayeszoo.models.features._draws import RowDraws, Shared

_LIKENESS = 0.5  # the correlation from which a draw's feature counts as the listed one
_RARE = 0.25
_FEWEST_ROWS = 3  # a feature of fewer marks an outlier
_ROUNDS = 3


@dataclass(frozen=True)
class Aligned:
    """The features that most draws have. Where one is not `found`, it is off and weightless."""

    shared: Shared  # its slots are the fixed ones, then the features
    buffet: np.ndarray  # (feature,)
    found: np.ndarray  # (draw, feature)
    on: np.ndarray  # (draw, row, feature)

    @property
    def names(self) -> list[str]:
        """F1, F2, ... by falling strength, buffet by buffet."""
        return [f"F{k + 1}" for k in range(len(self.buffet))]

    @property
    def bias(self) -> np.ndarray:
        """(draw, fixed, latent), with the unlisted features folded in at their shares."""
        return self.shared.weights[:, : self.shared.weights.shape[1] - len(self.buffet)]

    @property
    def weights(self) -> np.ndarray:
        """(draw, feature, latent)."""
        return self.shared.weights[:, self.bias.shape[1] :]

    def at(self, patterns: np.ndarray) -> RowDraws:
        """Rows with these (pattern, fixed + feature) zeros and ones."""
        return RowDraws(self.shared, np.asarray(patterns)[None])


def _unit(columns: np.ndarray, centred: bool) -> np.ndarray:
    columns = columns.astype(np.float32) - columns.mean(0, dtype=np.float32) * centred
    return columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-9)


def _match(z: np.ndarray, template: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """By (draw, template's feature): its slot, and their correlation."""
    slots, likeness = (np.zeros((len(z), template.shape[1]), kind) for kind in (int, float))
    template = _unit(template, centred)
    for s, own in enumerate(z):
        alike, used = np.zeros((template.shape[1], own.shape[1])), own.any(0)
        alike[:, used] = template.T @ _unit(own[:, used], centred)
        features, slots[s] = linear_sum_assignment(np.abs(alike), maximize=True)
        likeness[s] = alike[features, slots[s]]
    return slots, likeness


def _gathered(z: np.ndarray, slots: np.ndarray, signs: np.ndarray) -> np.ndarray:
    on = np.stack([own[:, at] for own, at in zip(z, slots, strict=True)]).view(bool)
    return (on ^ (signs < 0)[:, None]) & (signs != 0)[:, None]


def match(z: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """From (draw, row, slot), each lasting feature's slot and sign by draw; 0 where it is absent.

    The first template is whichever of a few draws the others match best. Features may be inverted
    only if `centred`, that is if a bias is free to make up for it.
    """
    few = z[:: -(-len(z) // 12)]
    candidates = [own[:, own.any(0)] for own in few]
    template = max(candidates, key=lambda own: (_match(few, own, centred)[1] ** 2).sum())
    for _ in range(_ROUNDS):
        slots, likeness = _match(z, template, centred)
        signs = np.sign(likeness) * (np.abs(likeness) > _LIKENESS)
        lasting = (signs != 0).mean(0) > 0.5
        slots, signs = slots[:, lasting], signs[:, lasting]
        template = _gathered(z, slots, signs).sum(0) / (signs != 0).sum(0)
    sizes = template.sum(0)
    sizes = np.minimum(sizes, len(template) - sizes) if centred else sizes
    listed = sizes >= min(_FEWEST_ROWS, len(template) / 5)
    return slots[:, listed], signs[:, listed]


@dataclass(frozen=True)
class Alignment:
    """For each listed feature, its buffet, and by draw its slot and sign."""

    buffet: np.ndarray
    slots: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(
        cls, draws: RowDraws, buffets: list[slice], eligible: np.ndarray, invertible: list[bool]
    ) -> "Alignment":
        """If buffet b is `invertible`, fixed slot b absorbs its complements."""
        shared, parts = draws.shared, []
        noise = np.repeat(shared.noise, [link.width for link in shared.links], axis=1)
        for b, own in enumerate(buffets):
            if not eligible[b].any():
                continue
            z, centred = draws.design[:, eligible[b], own], invertible[b]
            slots, signs = match(z, centred)
            found = np.abs(signs).sum(0)
            share = _gathered(z, slots, signs).mean(1).sum(0) / found
            weights = np.take_along_axis(shared.weights[:, own], slots[..., None], 1)
            weights = (weights * signs[..., None] / noise[:, None]).sum(0) / found[:, None]
            # On means rare, where one side is; else it means that the largest weights are positive.
            inverted = np.where(abs(share - 0.5) > _RARE, share > 0.5, (weights**3).sum(1) < 0)
            signs = np.where(inverted & centred, -signs, signs)
            order = np.argsort(-share * (1 - share) * (weights**2).sum(1), kind="stable")
            parts.append((np.full(len(order), b), own.start + slots[:, order], signs[:, order]))
        return cls(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))

    def on(self, design: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        """The listed features of some rows, (draw, row, feature)."""
        return _gathered(design, self.slots, self.signs) & eligible[self.buffet].T

    def apply(self, draws: RowDraws, buffets: list[slice], eligible: np.ndarray) -> Aligned:
        """The listed features of the fitted rows."""
        weights, found, first = draws.shared.weights, self.signs != 0, buffets[-1].stop
        listed = np.take_along_axis(weights, self.slots[..., None], 1) * self.signs[..., None]
        bias, sizes = weights[:, first:].copy(), draws.design.sum(1)
        for b, own in enumerate(buffets[: bias.shape[1]]):
            folded = sizes / max(eligible[b].sum(), 1)
            s, k = np.nonzero(found)
            folded[s, self.slots[s, k]] = self.signs[s, k] < 0
            bias[:, b] += np.einsum("sk,skl->sl", folded[:, own], weights[:, own])
        shared = replace(draws.shared, weights=np.concatenate([bias, listed], axis=1))
        return Aligned(shared, self.buffet, found, self.on(draws.design, eligible))
