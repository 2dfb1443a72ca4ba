"""Pictures of a fit of image quality."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.datasets.pictures import luminance
from bayeszoo.style import canvas, figure_of, short


def scores(fit: Any, images: Any, ax: Axes | None) -> Figure:
    """Each image's prediction and 89% interval against its given score."""
    table = fit._against(fit.data if images is None else fit.new_rows(images))
    groups = table.groupby("distortion") if "distortion" in table else [("images", table)]
    name, ends = fit.options["outcome"], fit.options["scale"]
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.plot(ends, ends, color="0.7", lw=1)
        for kind, rows in groups:
            (dots,) = ax.plot(rows["observed"], rows["score"], "o", ms=3, label=short(kind, 24))
            ax.vlines(rows["observed"], rows["low"], rows["high"], dots.get_color(), alpha=0.25)
        seen = " of the fitted images" * (images is None)
        ax.set(xlabel=f"given {name}{seen}", ylabel=f"predicted {name}, with 89% interval")
        ax.legend()
    return figure_of(axes)


def patches(fit: Any, image: Any, ax: Axes | None, side: int = 128, step: int = 48) -> Figure:
    """The image under its `quality_map`; brighter colours are better."""
    found, (low, high) = fit.quality_map(image, side, step), fit.options["scale"]
    edges = [np.append(found[d] - step / 2, found[d][-1] + step / 2) for d in ("x", "y")]
    colours = "viridis" if fit.options["better"] == "higher" else "viridis_r"
    with canvas(ax) as axes:
        ax, grey = axes[0, 0], luminance(image, fit.options["white"])
        ax.imshow(grey, "gray", vmin=0, vmax=255)
        mesh = ax.pcolormesh(*edges, found, cmap=colours, vmin=low, vmax=high, alpha=0.55)
        figure_of(axes).colorbar(mesh, ax=ax, label=fit.options["outcome"])
        ax.set(xlim=(0, grey.shape[1]), ylim=(len(grey), 0))
        ax.set(xlabel="x (pixels)", ylabel="y (pixels)")
    return figure_of(axes)


PLOTS: dict[str, Callable[..., Figure]] = {"scores": scores, "map": patches}
