"""Draws of a plant, which can be run from any state. All that goes in or out is in user's units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bayeszoo.inference.kernels.control.regression import drawn_weights
from bayeszoo.models.dynamics._control.frame import QUIETEST, Frame
from bayeszoo.models.dynamics._control.log import Transitions

VARIABLES = (
    *("noise", "share", "linear_sd", "g_z", "h_z"),
    *(f"{field}_{part}" for field in "fgh" for part in ("amplitude", "length")),
)
"""All that a graph may have."""

FARTHEST = 1e6  # sds, at which a path that runs away is held
_NUDGE = 1e-4  # sds
_BLOCK = 200  # draws whose values at every transition are held at once


class Rows(NamedTuple):
    """The arguments of the regression kernels, for one draw."""

    residual: np.ndarray
    sd: np.ndarray
    variance: np.ndarray
    design: np.ndarray


def at(states: np.ndarray, inputs: Any) -> np.ndarray:
    """Points, from (draw, axis, point) states and inputs by point; either may be shared."""
    count = max(states.shape[2], np.shape(inputs)[-1] if np.ndim(inputs) else 1)
    points = np.empty((len(states), states.shape[1] + 1, count))
    points[:, :-1], points[:, -1] = states, inputs
    return points


@dataclass(frozen=True)
class Plant:
    """Points are shaped (draw, axis, point), with one entry if all the draws share them.

    Results are by (draw, point). `draws` holds the graph's variables and standardised weights:
    "sd" for the priors of those that the graph integrates out, and "linear", "f", "g" and "h".
    """

    frame: Frame
    draws: dict[str, np.ndarray]

    @classmethod
    def of(cls, frame: Frame, variables: dict[str, np.ndarray], seen: Transitions) -> Self:
        """From the graph's variables. It lacks the integrated weights until it is `weighted`."""
        draws = {name: np.array(values, float) for name, values in variables.items()}
        draws.setdefault("share", np.zeros(len(draws["noise"])))
        sd = {
            name: draws[f"{name}_amplitude"][:, None] * basis.spread(draws[f"{name}_length"])
            for name, basis in frame.bases.items()
        }
        if frame.sign:
            draws["g0"] = draws["linear_sd"] * draws["g_z"][:, 0]
            draws |= {"g": sd.pop("g") * draws["g_z"][:, 1:]} if sd else {}
        plant, z = cls(frame, draws), frame.standard(seen.points)
        if sd:
            draws["h"] = sd.pop("h") * draws["h_z"]
            draws["h0"] = -np.hstack([own._field("h", z[None]).mean(1) for own in plant.blocks()])
        linear = np.repeat(draws["linear_sd"][:, None], len(frame.linear(z)), 1)
        draws["sd"] = np.hstack([linear, *sd.values()])
        return plant

    def __len__(self) -> int:
        return len(self.draws["noise"])

    def take(self, which: Any) -> Self:
        """Some of the draws."""
        return replace(self, draws={name: values[which] for name, values in self.draws.items()})

    def thinned(self, count: int) -> Self:
        """Up to so many draws, evenly spread."""
        return self.take(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int))

    def blocks(self) -> Iterator[Self]:
        """All the draws, a few at a time."""
        return (self.take(slice(i, i + _BLOCK)) for i in range(0, len(self), _BLOCK))

    @property
    def _integrated(self) -> list[str]:
        return [name for name in ("f" if self.frame.sign else "fg") if name in self.frame.bases]

    def weighted(self, weights: np.ndarray) -> Self:
        """With the weights that the graph integrates out, by (draw, weight)."""
        sizes = [self.frame.bases[name].size for name in self._integrated]
        edges = weights.shape[1] - np.cumsum(sizes[::-1], dtype=int)[::-1]
        parts = map(np.ascontiguousarray, np.split(weights, edges, axis=1))
        named = dict(zip(["linear", *self._integrated], parts, strict=True))
        return replace(self, draws=self.draws | named)

    def regressions(self, seen: Transitions) -> Iterator[Rows]:
        """Each draw's, for standardised weights."""
        frame, z = self.frame, self.frame.standard(seen.points)
        linear, x, design = frame.linear(z), frame.argument(z), None
        for plant in self.blocks():
            variance = plant.variance(seen.points[None])
            known = plant._gain(z[None]) * z[-1] if frame.sign else np.zeros((len(plant), 1))
            residual = seen.outputs - frame.output_mean - frame.output_sd * known
            for i, sd in enumerate(plant.draws["sd"]):
                if design is None or any(basis.adapts for basis in frame.bases.values()):
                    tables = [
                        frame.bases[name].table(x, plant.draws[f"{name}_length"][i]) * factor
                        for name, factor in zip(self._integrated, (1, z[-1]), strict=False)
                    ]
                    design = frame.output_sd * np.vstack([linear, *tables])
                yield Rows(residual[i], sd, variance[i], design)

    def conditioned(self, seen: Transitions, rng: np.random.Generator) -> tuple[Any, Any]:
        """By draw, the transitions' joint log density, and weights drawn given them."""
        normals = rng.standard_normal(self.draws["sd"].shape)
        both = zip(self.regressions(seen), normals, strict=True)
        densities, weights = zip(*(drawn_weights(*rows, own) for rows, own in both), strict=True)
        return np.array(densities), np.array(weights)

    def _field(self, name: str, z: np.ndarray) -> np.ndarray:
        if name not in self.frame.bases:
            return np.zeros((len(self), z.shape[2]))
        draws, x = self.draws, self.frame.argument(z)
        return self.frame.bases[name].sums(x, draws[name], draws[f"{name}_length"])

    def _gain(self, z: np.ndarray) -> np.ndarray:
        if sign := self.frame.sign:
            return sign * np.exp(self.draws["g0"][:, None] + self._field("g", z))
        return self.draws["linear"][:, -1:] + self._field("g", z)

    def mean(self, points: np.ndarray) -> np.ndarray:
        """Of the next output."""
        z, linear = self.frame.standard(points), self.draws["linear"]
        mean = linear[:, :1] + self._field("f", z) + self._gain(z) * z[:, -1]
        for axis in range(z.shape[1] - 1):
            mean += linear[:, axis + 1, None] * z[:, axis]
        return self.frame.output_mean + self.frame.output_sd * mean

    @property
    def s0(self) -> np.ndarray:
        """The noise's sd with no input, in a typical state."""
        return self.draws["noise"] * np.sqrt(1 - self.draws["share"])

    @property
    def s1(self) -> np.ndarray:
        """The noise's sd for each unit of input."""
        return self.draws["noise"] * np.sqrt(self.draws["share"]) / self.frame.input_size

    def variance(self, points: np.ndarray) -> np.ndarray:
        """Of the next output."""
        h = self._field("h", self.frame.standard(points))
        h += self.draws["h0"][:, None] if self.frame.bases else 0
        own = self.s0[:, None] ** 2 * np.exp(h) + (self.s1[:, None] * points[:, -1]) ** 2
        return own + QUIETEST * self.frame.output_sd**2

    def slope(self, points: np.ndarray, axis: int = -1) -> np.ndarray:
        """Of the `mean` along an axis. Along the last it is the gain."""
        frame = self.frame
        if axis == -1 and frame.affine:
            return self._gain(frame.standard(points)) * frame.output_sd / frame.scale[-1, 0]
        nudge = _NUDGE * frame.scale * np.eye(len(frame.scale))[axis, :, None]
        return (self.mean(points + nudge) - self.mean(points - nudge)) / (2 * nudge[axis, 0])

    def moved(self, points: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The states that follow these points, given their next outputs."""
        frame, lags = self.frame, self.frame.lags
        states = np.empty((len(outputs), points.shape[1] - 1, points.shape[2]))
        reach = FARTHEST * frame.output_sd
        states[:, 1:] = points[:, :-2]
        states[:, 0] = np.clip(outputs, frame.output_mean - reach, frame.output_mean + reach)
        states[:, lags : lags + 1] = points[:, -1:]
        return states

    def stepped(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """The next states, under noise that is `normals` sds."""
        return self.moved(points, self.mean(points) + np.sqrt(self.variance(points)) * normals)

    def inverse_growth(self, points: np.ndarray) -> float:
        """The factor by which a change of input grows each step, if the output is to be held.

        It is the modulus of the mean plant's largest zero at the median of some (axis, point)
        points. Above 1 the plant is not minimum-phase.
        """
        axes = [-1, *range(self.frame.lags, len(points) - 1)]
        slopes = np.array([self.slope(points[None], axis).mean(0) for axis in axes])
        return float(np.median([abs(np.roots(own)).max(initial=0) for own in slopes.T]))
