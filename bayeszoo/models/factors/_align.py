"""Features matched from draw to draw, by both the rows that have them and their loadings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bayeszoo.models._buffets import cosines, lasting, listed, pair

_SAME = 0.7  # the likeness of two chains' mean features from which they are one


@dataclass(frozen=True)
class Aligned:
    """The features that most of the kept draws have, strongest first."""

    slots: np.ndarray  # (draw, feature), which mean nothing where it is not found
    found: np.ndarray  # (draw, feature)
    on: np.ndarray  # (draw, row, feature), false where it is not found

    @property
    def names(self) -> pd.Index:
        """F1, F2, ..."""
        return pd.Index([f"F{k + 1}" for k in range(self.slots.shape[1])], name="feature")

    def gather(self, by_slot: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """A (draw, ..., slot) array as (draw, ..., feature), with `fill` where not found."""
        return _gathered(by_slot, self.slots, self.found, fill)

    def mean(self, by_slot: np.ndarray) -> np.ndarray:
        """From (draw, ..., slot), the (..., feature) mean over the draws that have each."""
        return self.gather(by_slot, False).sum(0, dtype=float) / self.found.sum(0)

    @classmethod
    def of(cls, draws: "Profiles") -> Self:
        """Match all the draws."""
        slots, found, template = draws.match(range(len(draws.z)))
        rows = draws.z.shape[1]
        order = np.argsort(-template[:rows].sum(0) * template[rows:].sum(0), kind="stable")
        slots, found = slots[:, order], found[:, order]
        return cls(slots, found, _gathered(draws.z, slots, found, False).astype(bool, copy=False))


def _gathered(by_slot: np.ndarray, slots: np.ndarray, found: np.ndarray, fill: float) -> np.ndarray:
    parts = zip(by_slot, slots, found, strict=True)
    return np.stack([np.where(has, own[..., at], fill) for own, at, has in parts])


@dataclass(frozen=True)
class Profiles:
    """Draws in which a slot is described by its rows, followed by its loadings."""

    z: np.ndarray  # (draw, row, slot)
    log_loadings: np.ndarray  # (draw, slot, column)

    def _profile(self, draw: int) -> np.ndarray:
        z = self.z[draw]
        profile, used = np.zeros((z.shape[1], len(z) + self.log_loadings.shape[2]), "f4"), z.any(0)
        # The floor keeps squares clear of subnormal numbers, which are slow.
        loadings = np.exp(np.maximum(self.log_loadings[draw, used], -30))
        profile[used] = np.hstack([z.T[used], loadings])
        return profile.T

    def _alike(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The correlations of their rows and of their loadings, averaged.

        Rows count for more, since one draw's loadings are noisy. They are not quite centred, so
        that a feature which all rows have is like itself.
        """
        rows = self.z.shape[1]
        by_rows = cosines(first[:rows], second[:rows], centred=0.9)
        by_loadings = cosines(first[rows:], second[rows:], centred=1)
        return np.maximum(0.6 * by_rows + 0.4 * by_loadings, 0)

    def match(self, draws: range) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slots of the features that most of `draws` have, where they are, and their means."""
        slots, signs, template = lasting(self._profile, draws, self._alike)
        kept = listed(template[: self.z.shape[1]].sum(0), self.z.shape[1])
        return slots[:, kept], signs[:, kept] != 0, template[:, kept]

    def agreement(self, chains: int) -> tuple[np.ndarray, np.ndarray]:
        """How many features each chain finds alone, and how many of them each other chain finds."""
        length = len(self.z) // chains
        own = [self.match(range(c * length, (c + 1) * length))[2] for c in range(chains)]
        shared = [[(pair(a, b, self._alike)[1] > _SAME).sum() for b in own] for a in own]
        return np.array([mine.shape[1] for mine in own]), np.array(shared, int)
