"""Simulated logs of a nonlinear plant under random inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.errors import check_count

type Step = Callable[[np.ndarray, np.ndarray, np.random.Generator], Any]
"""The next output, from the outputs and the inputs so far. The latest of each comes last."""


def wavy_plant(outputs: np.ndarray, inputs: np.ndarray, rng: np.random.Generator) -> float:
    """sin y + cos 3y + (2 + cos y) u, with noise of variance 0.1^2 + (0.2 u)^2."""
    y, u = outputs[-1], inputs[-1]
    return rng.normal(np.sin(y) + np.cos(3 * y) + (2 + np.cos(y)) * u, np.hypot(0.1, 0.2 * u))


def plant_log(
    steps: int = 40,
    runs: int = 4,
    *,
    plant: Step = wavy_plant,
    reach: float = 1.0,
    random_seed: Any = 0,
) -> pd.DataFrame:
    """The columns run, time, y and u. Each run starts at rest; u is uniform within `reach` of 0."""
    check_count("steps", steps, 1)
    check_count("runs", runs, 1)
    rng, rest = np.random.default_rng(random_seed), 20
    y, u = np.zeros((2, runs, rest + steps))
    u[:, rest:] = rng.uniform(-reach, reach, (runs, steps))
    for run, now in np.ndindex(runs, steps):
        y[run, rest + now] = plant(y[run, : rest + now], u[run, : rest + now], rng)
    run_of, time = np.divmod(np.arange(runs * steps), steps)
    columns = {"y": y[:, rest:].ravel(), "u": u[:, rest:].ravel()}
    return pd.DataFrame({"run": run_of + 1, "time": time} | columns)
