"""The tail of a simulated loss."""

from typing import Any

import numpy as np

from bayeszoo.errors import InputError


def checked_levels(levels: Any) -> np.ndarray:
    """One or more levels of confidence, as a vector."""
    values = np.atleast_1d(levels)
    if values.ndim > 1 or values.dtype.kind != "f" or not ((values >= 0.5) & (values < 1)).all():
        raise InputError(f"A level must be from 0.5 to below 1, such as 0.99, not {levels!r}.")
    return values


def tail_risk(losses: np.ndarray, levels: Any) -> tuple[np.ndarray, np.ndarray]:
    """The value at risk and the expected shortfall over the first axis, each by (level, ...)."""
    levels = checked_levels(levels)
    at_risk = np.quantile(losses, levels, axis=0, method="inverted_cdf")
    # Unlike the mean of the losses beyond it, this is right when many equal the value at risk.
    shortfall = [
        value + np.maximum(losses - value, 0).mean(0) / (1 - level)
        for value, level in zip(at_risk, levels, strict=True)
    ]
    return at_risk, np.array(shortfall)
