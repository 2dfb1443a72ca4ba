"""Where a fit's chains stopped, as a group of its `idata`, so that they can go on."""

import numpy as np
import xarray as xr

from bayeszoo.inference.graph import Point

ENDS = "chain_ends"


def as_group(points: list[Point]) -> xr.Dataset:
    """Each chain's unconstrained values."""
    stacked = {name: np.stack([point[name] for point in points]) for name in points[0]}
    return xr.Dataset(
        {
            name: (["chain", *(f"{name}_dim_{i}" for i in range(values.ndim - 1))], values)
            for name, values in stacked.items()
        },
        {"chain": np.arange(len(points))},
    )


def as_points(group: xr.Dataset) -> list[Point]:
    """What `as_group` was given."""
    return [
        {str(name): np.array(values.values[chain]) for name, values in group.items()}
        for chain in range(group.sizes["chain"])
    ]
