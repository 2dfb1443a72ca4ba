"""Features matched from draw to draw.

A feature has no label, and no orientation either: its complement, with the opposite weights and
another bias, fits as well. Features are matched by the rows that have them, in either orientation.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeszoo.models._buffets import cosines, lasting, listed
from bayeszoo.models.features._draws import RowDraws, Shared

_RARE = 0.25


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


def _gathered(z: np.ndarray, slots: np.ndarray, signs: np.ndarray) -> np.ndarray:
    on = np.stack([own[:, at] for own, at in zip(z, slots, strict=True)]).view(bool)
    return (on ^ (signs < 0)[:, None]) & (signs != 0)[:, None]


def match(z: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """From (draw, row, slot), each lasting feature's slot and sign by draw; 0 where it is absent.

    Features may be inverted only if `centred`, that is if a bias is free to make up for it.
    """
    slots, signs, template = lasting(
        z.__getitem__, range(len(z)), partial(cosines, centred=centred)
    )
    sizes = template.sum(0)
    kept = listed(np.minimum(sizes, len(template) - sizes) if centred else sizes, len(template))
    return slots[:, kept], signs[:, kept]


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
        own_weights = np.take_along_axis(weights, self.slots[..., None], 1) * self.signs[..., None]
        bias, sizes = weights[:, first:].copy(), draws.design.sum(1)
        for b, own in enumerate(buffets[: bias.shape[1]]):
            folded = sizes / max(eligible[b].sum(), 1)
            s, k = np.nonzero(found)
            folded[s, self.slots[s, k]] = self.signs[s, k] < 0
            bias[:, b] += np.einsum("sk,skl->sl", folded[:, own], weights[:, own])
        shared = replace(draws.shared, weights=np.concatenate([bias, own_weights], axis=1))
        return Aligned(shared, self.buffet, found, self.on(draws.design, eligible))
