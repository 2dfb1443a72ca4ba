"""Correlation between regions, from their borders or from their places."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy.sparse.csgraph import connected_components, laplacian

from bayeszoo.datasets.labels import places


def adjacency(neighbours: Mapping[Any, Sequence[Any]], regions: Sequence[Any]) -> np.ndarray:
    """Whether each region lists each other one."""
    linked = np.zeros((len(regions), len(regions)), bool)
    for row, others in zip(places(list(neighbours), regions), neighbours.values(), strict=True):
        linked[row, places(others, regions)] = True
    return linked


def intrinsic(linked: np.ndarray) -> np.ndarray:
    """The intrinsic CAR's covariance, with a typical variance of 1 in each connected part."""
    count, part = connected_components(linked)
    covariance = np.eye(len(linked))
    for members in (part == k for k in range(count)):
        if (size := members.sum()) > 1:
            block = np.ix_(members, members)
            own = np.linalg.inv(laplacian(linked[block].astype(float)) + 1 / size) - 1 / size
            covariance[block] = own / np.exp(np.log(own.diagonal()).mean())
    return covariance


def correlation(structure: Any, share: Any, length: Any = None) -> Any:
    """A `share` of a covariance or, given a `length`, of a Matérn-3/2 at these distances.

    The rest is each region's own. It takes arrays or tensors.
    """
    own = (
        np.eye(len(structure)) if isinstance(structure, np.ndarray) else pt.eye(structure.shape[0])
    )
    if length is not None:
        far = 3**0.5 * structure / length
        structure = (1 + far) * np.exp(-far)
    return share * structure + (1 - share) * own
