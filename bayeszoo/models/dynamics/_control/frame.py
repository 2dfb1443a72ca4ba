"""What a log fixes before any sampling: the scales, and the bases of f, g and h."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from bayeszoo.datasets.columns import check_varies
from bayeszoo.errors import InputError
from bayeszoo.models.dynamics._control.basis import BASES, Basis
from bayeszoo.models.dynamics._control.log import Transitions

FEWEST = 8
"""Transitions, besides one for each axis of the state."""

LONG = 300
"""Transitions, from which a log pins the fields down and needs more care from the sampler."""

QUIETEST = 1e-8
"""A floor under the standardised variance, so that a log with no noise has a posterior."""

SIGNS = {"unknown": 0, "positive": 1, "negative": -1}


class Frame(NamedTuple):
    """Points are shaped (axis, point), as in `Transitions`, and outputs are scaled as axis 0 is."""

    centre: np.ndarray  # (axis, 1)
    scale: np.ndarray
    lags: int
    affine: bool
    sign: int
    bases: dict[str, Basis]

    @classmethod
    def of(cls, seen: Transitions, options: Mapping[str, Any]) -> Self:
        """For a log's transitions."""
        if len(seen.rows) < (least := FEWEST + len(seen.points) - 1):
            raise InputError(f"The log has {len(seen.rows)} transitions, and {least} are needed.")
        for axis, values in enumerate(seen.points):
            check_varies(options["outcome" if axis < options["lags"] else "action"], values)
        moments = seen.points.mean(1, keepdims=True), seen.points.std(1, keepdims=True)
        frame = cls(*moments, options["lags"], options["affine"], SIGNS[options["gain"]], {})
        if kind := BASES.get(options["basis"]):
            where, size = frame.argument(frame.standard(seen.points)), options["functions"]
            frame.bases.update(f=kind.of(where, size), h=kind.of(where, size // 2))
            frame.bases.update({"g": frame.bases["h"]} if frame.affine else {})
        return frame

    @property
    def output_mean(self) -> float:
        """Of the logged outputs."""
        return self.centre[0, 0]

    @property
    def output_sd(self) -> float:
        """Of the logged outputs."""
        return self.scale[0, 0]

    @property
    def input_size(self) -> float:
        """The logged inputs' root mean square."""
        return np.hypot(self.centre[-1, 0], self.scale[-1, 0])

    def standard(self, points: np.ndarray) -> np.ndarray:
        """In sds from the log's mean."""
        return np.ascontiguousarray((points - self.centre) / self.scale)

    def argument(self, z: np.ndarray) -> np.ndarray:
        """The axes that the fields vary along: the state, and unless `affine` the input too."""
        return np.ascontiguousarray(z[..., :-1, :]) if self.affine else z

    def linear(self, z: np.ndarray) -> np.ndarray:
        """The linear terms' rows of the design. A gain of known sign is not among them."""
        return np.vstack([np.ones(z.shape[1]), z[:-1] if self.sign else z])
