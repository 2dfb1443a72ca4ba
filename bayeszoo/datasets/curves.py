"""Simulated rows about two curves that cross."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

SHARES, NOISE = (0.6, 0.4), (0.25, 0.4)
"""Each curve's share of the rows, and the sd of its noise."""


def true_curves(x: np.ndarray) -> np.ndarray:
    """(curve, point): a wave, and a line that cuts it three times between 0 and 10."""
    return np.stack([5 + 2.5 * np.sin(0.8 * x), 3 + 0.4 * x])


def crossing_curves(rows: int = 200, random_seed: Any = 0) -> pd.DataFrame:
    """Simulated rows: `x`, `y`, and the `curve` that each was drawn about."""
    check_count("rows", rows, 1)
    rng = np.random.default_rng(random_seed)
    x, curve = rng.uniform(0, 10, rows), rng.choice(len(SHARES), rows, p=SHARES)
    y = rng.normal(true_curves(x)[curve, np.arange(rows)], np.take(NOISE, curve))
    return pd.DataFrame({"x": x, "y": y, "curve": curve})
