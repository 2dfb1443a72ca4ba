"""Images as a few columns."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.linalg import svds

from bayeszoo.errors import InputError, check_count


def _pixels(images: Any) -> np.ndarray:
    try:
        pixels = np.asarray(images, float)
    except (TypeError, ValueError):
        raise InputError("The images must be arrays of numbers, all of one shape.") from None
    if pixels.ndim < 2 or not len(pixels):
        raise InputError("The images must be an array with one image along its first axis.")
    for image in np.flatnonzero(~np.isfinite(pixels.reshape(len(pixels), -1)).all(1))[:1]:
        raise InputError(f"Image {image} has a pixel that is missing or infinite.")
    return pixels


class ImageFeatures:
    """The leading principal components of aligned images. Calling it gives any images' scores.

    Attributes
    ----------
    explained
        The share of the images' variance that each component holds.
    """

    def __init__(self, images: Any, components: int = 3) -> None:
        pixels = _pixels(images)
        self._mean = pixels.mean(0)
        centred = (pixels - self._mean).reshape(len(pixels), -1)
        check_count("components", components, 1, min(centred.shape) - 1)
        if not centred.any():
            raise InputError("The images are all the same.")
        _, lengths, axes = (part[::-1] for part in svds(centred, components, rng=0))
        self._axes = axes.T * np.sign(axes[range(components), np.abs(axes).argmax(1)])
        self.explained = lengths**2 / np.vdot(centred, centred)

    def __call__(self, images: Any) -> pd.DataFrame:
        """Columns `image_1`, `image_2` and so on, with a row for each image."""
        pixels = _pixels(images)
        if pixels.shape[1:] != self._mean.shape:
            raise InputError(f"The images must be {self._mean.shape}, not {pixels.shape[1:]}.")
        scores = (pixels - self._mean).reshape(len(pixels), -1) @ self._axes
        return pd.DataFrame(scores).rename(columns=lambda k: f"image_{k + 1}")
