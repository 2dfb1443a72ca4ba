"""How a microwave radiometer's channels respond to rain, and simulated passes over the ocean."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import ndtr, ndtri

from bayeszoo.errors import check_count

FREQUENCIES, ATTENUATIONS = (10.0, 19.0, 37.0), (0.03, 0.15, 0.5)  # GHz, and per mm/h
FREEZING_HEIGHT = 4.5
"""In km: the depth of rain for which the curves stand."""


class Curves(NamedTuple):
    """By channel: the index falls from `top` to `floor`, and its log sd is a quadratic."""

    top: Any
    floor: Any
    b: Any
    d: Any
    noise: Any
    noise_slope: Any
    noise_bend: Any

    def at(self, rain: Any, xp: Any = np) -> tuple[Any, Any]:
        """The index's mean and scale, with a last axis of channels. `xp` may be PyTensor's."""
        rain = rain[..., None]
        # The gradient of 0 ** d is NaN.
        power = (rain > 0) * xp.exp(self.d * xp.log(xp.where(rain > 0, rain, 1.0)))
        mean, x = self.floor + (self.top - self.floor) * xp.exp(-self.b * power), xp.log1p(rain)
        return mean, self.noise * xp.exp(x * (self.noise_slope + x * self.noise_bend))


CURVES = Curves(
    *np.array(
        [
            [1.0, 1.0, 0.99],
            [0.05, 0.03, 0.01],
            [0.035, 0.14, 0.55],
            [1.0, 0.95, 0.85],
            [0.03, 0.04, 0.06],
            [0.3, 0.3, 0.1],
            [-0.02, -0.06, -0.06],
        ]
    )
)
TRUTH = {"p": 0.35, "m": 1.0, "s": 1.3, "nu": 8.0, "correlation": 0.4}


def overpasses(count: int = 3, side: int = 10, *, random_seed: int = 0) -> pd.DataFrame:
    """Square scenes of pixels 5 km apart, with the `rain` in mm/h and the indices P10, P19, P37.

    Rain comes in patches. Each pixel on its own follows `CURVES` and `TRUTH`.
    """
    check_count("count", count, 1)
    check_count("side", side, 2)
    rng, shape = np.random.default_rng(random_seed), (count, side, side)
    impulse = np.zeros(shape[1:])
    impulse[0, 0] = 1
    spread = np.linalg.norm(gaussian_filter(impulse, 1.2, mode="wrap"))
    field = gaussian_filter(rng.standard_normal(shape), (0, 1.2, 1.2), mode="wrap") / spread
    heavier = np.minimum(ndtr(-field.ravel()) / TRUTH["p"], 1)  # of the rain; all of it if dry
    rain = np.minimum(np.exp(TRUTH["m"] - TRUTH["s"] * ndtri(heavier)), 300).round(3)
    mean, sd = CURVES.at(rain)
    root = np.linalg.cholesky(TRUTH["correlation"] + (1 - TRUTH["correlation"]) * np.eye(3))
    tails = np.sqrt(TRUTH["nu"] / rng.chisquare(TRUTH["nu"], (len(rain), 1)))
    index = (mean + sd * tails * (rng.standard_normal(mean.shape) @ root.T)).round(4)
    overpass, y, x = np.indices(shape).reshape(3, -1)
    table = pd.DataFrame({"overpass": overpass + 1, "x": 5 * x, "y": 5 * y, "rain": rain})
    return table.assign(**{f"P{f:.0f}": own for f, own in zip(FREQUENCIES, index.T, strict=True)})
