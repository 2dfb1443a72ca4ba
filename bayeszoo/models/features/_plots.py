"""Pictures of features."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayeszoo.errors import InputError
from bayeszoo.style import canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.features._fit import FeatureFit

_MOST_LABELS = 40


def _mosaic(values: np.ndarray, shape: Any) -> tuple[np.ndarray, np.ndarray]:
    """The features as images in a grid, and each one's top left corner."""
    whole = np.shape(shape) == (2,) and np.asarray(shape).dtype.kind in "iu"
    if not whole or min(shape) < 1 or math.prod(shape) != values.shape[1]:
        raise InputError(
            f"Option 'shape' must be a height and a width that make {values.shape[1]} columns, "
            f"not {shape!r}."
        )
    pitch = np.add(shape, max(1, round(max(shape) / 5)))
    corners = np.column_stack(np.divmod(np.arange(len(values)), math.isqrt(4 * len(values)) or 1))
    corners = corners * pitch
    grid = np.full(corners.max(0, initial=0) + shape, np.nan)
    for (top, left), weights in zip(corners, values, strict=True):
        grid[top : top + shape[0], left : left + shape[1]] = weights.reshape(shape)
    return grid, corners


def features(fit: "FeatureFit", shape: tuple[int, int] | None, ax: Axes | None) -> Figure:
    """See `FeatureFit.plot_features`. Images are in the data's units, a heat map in noise sds."""
    table = fit.features()
    labels = [f"{name} ({share:.0%})" for name, share in fit.shares()["share"].items()]
    values, corners = table.to_numpy() / fit.noise(), None
    if shape is not None:
        values, corners = _mosaic(table.to_numpy(), shape)
    reach = np.nanmax(np.abs(values), initial=1e-9)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        shown = values if len(table) else np.full((1, table.shape[1]), np.nan)
        aspect: Any = "auto" if corners is None else "equal"
        image = ax.imshow(shown, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect=aspect)
        bar = ax.figure.colorbar(image, ax.inset_axes((1.02, 0, 0.025, 1)))
        bar.set_label("weight, in noise sds" if corners is None else "weight")
        ax.spines[:].set_visible(False)
        if corners is None:
            ticks = MaxNLocator(_MOST_LABELS, integer=True).tick_values(0, table.shape[1] - 1)
            ticks = [int(t) for t in ticks if 0 <= t < table.shape[1]]
            ax.set_xticks(ticks, map(str, table.columns[ticks]), rotation=90, fontsize="small")
            ax.set_yticks(range(len(labels)), labels)
            ax.set(xlabel="column", ylabel="feature (share of rows)")
        else:
            for (top, left), label in zip(corners, labels, strict=True):
                ax.text(left - 0.5, top - 0.6, label, va="bottom", fontsize="small")
            ax.set(xticks=[], yticks=[], xlabel="feature (share of rows)")
        if not len(table):
            ax.set_title("No feature is found in most draws")
    return figure_of(axes)
