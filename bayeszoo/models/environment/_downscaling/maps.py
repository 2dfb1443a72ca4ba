"""A grid's cells at one time, and the table that sums up draws at them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import times
from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import band
from bayeszoo.models.environment._downscaling.design import Design


def step_of(design: Design, time: Any) -> int:
    """A time that the user typed. Without a zone it is in that of the data."""
    cells = times(pd.DataFrame({design.time: [time]}, ["time"]), design.time)
    if cells.dtype.kind == "M" and not cells.dt.tz and getattr(design.origin, "tz", None):
        cells = cells.dt.tz_localize(design.origin.tz)
    return int(design.steps(cells.to_frame(design.time))[0])


def check_threshold(threshold: Any) -> None:
    """Refuse one that is no number."""
    if not (isinstance(threshold, int | float | np.number) and np.isfinite(threshold)):
        raise InputError(f"Option 'threshold' must be a number, not {threshold!r}.")


def summarised(draws: np.ndarray, threshold: float) -> Mapping[str, np.ndarray]:
    """Of (draw, row) in the user's units."""
    moments = {"mean": draws.mean(0), "sd": draws.std(0, ddof=1)}
    return moments | band(draws) | {"exceedance": (draws > threshold).mean(0)}
