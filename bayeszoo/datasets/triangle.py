"""The picture of a matrix of advantages."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeszoo.datasets.columns import as_table
from bayeszoo.datasets.matrices import Layout, read_matrix
from bayeszoo.errors import InputError, unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NAMED = 30  # labels that fit along an axis


def plot_triangle(matrix: Any, *, year: int | None = None, ax: "Axes | None" = None) -> "Figure":
    """The non-zero cells of what `rca` gave, sorted by diversity and ubiquity; hidden ones in grey.

    Parameters
    ----------
    year
        Of a panel; by default its last.
    """
    from matplotlib.colors import ListedColormap  # reading a file must not wait for Matplotlib

    from bayeszoo.style import PALETTE, canvas, figure_of

    cells, _ = read_matrix(as_table(matrix), Layout(), additive=True)
    if cells.index.nlevels == 2:
        years = sorted(cells.index.unique(1).tolist())
        year = years[-1] if year is None else year
        if year not in years:
            raise unknown("year", year, years)
        cells = cells.xs(year, level=1).dropna(axis=1, how="all")
    elif year is not None:
        raise InputError("Option 'year' is for a matrix indexed by country and year.")
    present = cells > 0
    order = [np.argsort(-present.to_numpy().sum(axis), kind="stable") for axis in (1, 0)]
    shown = present.astype(float).mask(cells.isna()).iloc[order[0], order[1]]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        colours = ListedColormap(["white", PALETTE[0]]).with_extremes(bad="0.85")
        ax.imshow(shown, colours, vmin=0, vmax=1, aspect="auto", interpolation_stage="rgba")
        for axis, labels in ((ax.yaxis, shown.index), (ax.xaxis, shown.columns)):
            at = np.arange(0, len(labels), -(-len(labels) // _NAMED))
            axis.set_ticks(at, [str(label) for label in labels[at]], fontsize="x-small")
        ax.tick_params("x", labelrotation=90)
        ax.set_xlabel(f"{shown.shape[1]:,} products, the most ubiquitous first")
        ax.set_ylabel(f"{len(shown):,} countries, the most diverse first")
        ax.set_title("" if year is None else str(year))
    return figure_of(axes)
