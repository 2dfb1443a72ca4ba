"""A simulated marathon. Its figures are invented, to resemble a large city race."""

from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

MATS = (5, 10, 15, 20, 25, 30, 35, 40, 42.195)
"""The kilometres at which times are taken."""

_YEARS = {2021: -120.0, 2022: 330.0, 2023: -210.0}
_ABILITIES = (11_100, 13_500, 15_600, 18_300), (0.12, 0.43, 0.32, 0.13)
# Even, a steady fade, and the wall at 30 km: each segment's pace, relative to the first.
_PATTERNS = np.array(
    [
        [1, 0.99, 0.99, 0.99, 1, 1, 1.01, 1.02, 1],
        [1, 1, 1.02, 1.04, 1.08, 1.12, 1.17, 1.21, 1.18],
        [1, 0.99, 1, 1.01, 1.04, 1.13, 1.38, 1.55, 1.45],
    ]
)
_PATTERN_SHARES = {"F": (0.45, 0.45, 0.1), "M": (0.3, 0.4, 0.3)}


def age_delay(age: Any) -> Any:
    """Seconds lost to age, least at 28."""
    return np.where(age < 28, 7.0, 1.9) * (age - 28) ** 2


def gender_gap(age: Any) -> Any:
    """Seconds by which women are slower than men of their age."""
    return 1650 + 6.0 * (age - 20)


def marathon(rows: int = 4000, random_seed: Any = 0) -> pd.DataFrame:
    """Simulated finishes: `year`, `gender`, `age`, splits `t_5k` to `t_40k`, and `seconds`."""
    check_count("rows", rows, 1)
    rng = np.random.default_rng(random_seed)
    year, women = rng.choice(list(_YEARS), rows), rng.random(rows) < 0.4
    age = 18 + np.floor(60 * rng.beta(1.9, 3.3, rows)).astype(int)
    seconds = rng.normal(rng.choice(_ABILITIES[0], rows, p=_ABILITIES[1]), 950)
    seconds += age_delay(age) + women * gender_gap(age) + pd.Series(year).map(_YEARS).to_numpy()
    by_gender = [rng.choice(len(_PATTERNS), rows, p=p) for p in _PATTERN_SHARES.values()]
    effort = _PATTERNS[np.where(women, *by_gender)] * np.diff(MATS, prepend=0)
    segments = rng.gamma(9000 * effort / effort.sum(1, keepdims=True))
    splits = np.rint(seconds[:, None] * segments.cumsum(1) / segments.sum(1, keepdims=True))
    names = [*(f"t_{km}k" for km in MATS[:-1]), "seconds"]
    runners = pd.DataFrame({"year": year, "gender": np.where(women, "F", "M"), "age": age})
    return runners.join(pd.DataFrame(splits.astype(np.int64), columns=names))
