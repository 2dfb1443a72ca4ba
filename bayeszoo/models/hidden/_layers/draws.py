"""Posterior draws of a stack, with every layer's states put in a meaningful order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeszoo.inference.kernels.layers.stack import Stack, factors, joint_chain


def _taken(values: np.ndarray, order: np.ndarray, axis: int) -> np.ndarray:
    """Each draw's states along `axis`, in that draw's `order`."""
    shape = np.ones(values.ndim, int)
    shape[[0, axis]] = order.shape
    return np.take_along_axis(values, order.reshape(shape), axis)


@dataclass(frozen=True)
class Stacks:
    """The parameters of `HiddenLayers`, each with a first axis of draws."""

    starts: list[np.ndarray]
    moves: list[np.ndarray]
    mu: np.ndarray
    sd: np.ndarray  # rounding included
    profiles: np.ndarray
    sizes: np.ndarray

    @property
    def layers(self) -> list[int]:
        """Their numbers of states, from the bottom up."""
        return [start.shape[1] for start in self.starts]

    def __len__(self) -> int:
        return len(self.mu)

    def __getitem__(self, draws: Any) -> "Stacks":
        starts, moves = ([own[draws] for own in part] for part in (self.starts, self.moves))
        return Stacks(
            starts, moves, self.mu[draws], self.sd[draws], self.profiles[draws], self.sizes
        )

    def __iter__(self) -> Iterator[Stack]:
        """For the kernels."""
        parts = (*self.starts, *self.moves, self.profiles)
        with np.errstate(divide="ignore"):
            logs = np.log(np.hstack([part.reshape(len(self), -1) for part in parts]))
        places, first_profile = factors(self.layers), logs.shape[1] - self.profiles[0].size
        for own, mu, sd in zip(logs, self.mu, self.sd, strict=True):
            yield Stack(own.copy(), mu.copy(), sd.copy(), places, first_profile)

    def items(self) -> list[np.ndarray]:
        """Each categorical column's (draw, state, level) probabilities."""
        return np.split(self.profiles, self.sizes.cumsum(), axis=-1)[:-1]

    def means(self, place: int) -> np.ndarray:
        """(draw, state) of the column in this `place`; of a categorical one, its mean code."""
        if place < self.mu.shape[-1]:
            return self.mu[..., place]
        item = self.items()[place - self.mu.shape[-1]]
        return item @ np.arange(item.shape[-1])

    def ordered(self, marker: int) -> "Stacks":
        """Bottom states by their mean of a column, and the others by the state they lead to."""
        order = self.means(marker).argsort(1)
        own = {name: _taken(getattr(self, name), order, 1) for name in ("mu", "sd", "profiles")}
        starts, moves = list(self.starts), list(self.moves)
        for at in range(len(starts)):
            if at:
                order = (moves[at - 1] @ np.arange(self.layers[at - 1])).mean(-1).argsort(1)
                moves[at - 1] = _taken(moves[at - 1], order, 1)
            starts[at], moves[at] = _taken(starts[at], order, 1), _taken(moves[at], order, -1)
            moves[at] = _taken(moves[at], order, -2)
        return replace(self, starts=starts, moves=moves, **own)

    def of_layer(self, joint: np.ndarray, layer: int) -> np.ndarray:
        """From the joint state's probabilities along the last axis to one layer's, from 1."""
        return joint @ self._members[layer - 1]

    @cached_property
    def _members(self) -> list[np.ndarray]:
        own = np.unravel_index(np.arange(np.prod(self.layers)), self.layers, order="F")
        return [np.eye(size)[states] for size, states in zip(self.layers, own, strict=True)]

    def occupancy(self, lengths: np.ndarray) -> np.ndarray:
        """(draw, joint state): the expected share of the time, in series of these `lengths`."""
        at_risk = np.bincount(np.minimum(lengths, 200))[:0:-1].cumsum()[::-1]
        shares = np.zeros((len(self), np.prod(self.layers)))
        for own, stack in zip(shares, self, strict=True):
            chances = joint_chain(stack).chances
            now = chances[-1]
            for weight in at_risk / at_risk.sum():
                own += weight * now
                now = now @ chances[:-1]
        return shares
