"""Simulated 6 x 6 images, each a noisy sum of some of four patterns."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

_DRAWN = (
    (".#....", "...###", "......", "......"),
    ("###...", "...#.#", "......", "......"),
    (".#....", "...###", "......", "......"),
    ("......", "......", "#.....", "...###"),
    ("......", "......", "##....", "....#."),
    ("......", "......", "###...", "....#."),
)
PATTERNS = np.array(
    [[pixel == "#" for pixel in "".join(lines)] for lines in zip(*_DRAWN, strict=True)], float
)
"""(pattern, pixel), line by line: a cross, a frame, a stair and a T, one in each corner."""

NOISE = 0.5
"""The sd of each pixel's noise."""


def images(rows: int = 100, random_seed: Any = 0) -> pd.DataFrame:
    """Simulated images, one a row. Each has each of the `PATTERNS` with probability 1/2."""
    check_count("rows", rows, 1)
    rng = np.random.default_rng(random_seed)
    on = rng.random((rows, len(PATTERNS))) < 0.5
    return pd.DataFrame(rng.normal(on @ PATTERNS, NOISE)).add_prefix("pixel_")
