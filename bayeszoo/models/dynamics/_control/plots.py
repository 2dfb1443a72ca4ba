"""Pictures of a plant and of its control."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeszoo.inference.plotting import draw_band
from bayeszoo.style import PALETTE, canvas, figure_of

if TYPE_CHECKING:
    from bayeszoo.models.dynamics._control.fit import ControlFit
    from bayeszoo.models.dynamics._control.loop import ClosedLoop

_ABOVE: dict[str, Any] = {"ncols": 3, "loc": "lower center", "bbox_to_anchor": (0.5, 1)}


def _panel(fit: "ControlFit", ax: Axes, part: str) -> None:
    """Along one axis, with all lags of the output equal and the rest at the log's means."""
    plant, logged = fit.plant.thinned(1000), fit.transitions.points
    frame, y, u = plant.frame, fit.options["outcome"], fit.options["action"]
    by_input = not frame.affine and part != "drift"
    seen, points = logged[-1 if by_input else 0], np.tile(frame.centre, (1, 1, 150))
    x = np.linspace(seen.min(), seen.max(), 150)
    points[:, slice(-1, None) if by_input else slice(frame.lags)] = x
    held = f"{y} = {frame.output_mean:.2g}" if by_input else f"{u} = {frame.centre[-1, 0]:.2g}"
    if part == "noise":
        draws, label = np.sqrt(plant.variance(points)), f"sd of the next {y}, at {held}"
    elif part == "gain" and frame.affine:
        draws, label = plant.slope(points), f"gain, {y} for each unit of {u}"
    else:
        draws, label = plant.mean(points), f"next {y}, at {held}"
    draw_band(ax, x, draws, "", PALETTE[0])
    ax.plot(seen, 0 * seen + 0.02, "|k", alpha=0.3, transform=ax.get_xaxis_transform())
    ax.set(xlabel=u if by_input else f"{y} now", ylabel=label)


def parts(fit: "ControlFit", ax: Axes | None, *, names: tuple[str, ...]) -> Figure:
    """Medians and 89% bands, over ticks at the logged values. A given `ax` gets the first only."""
    with canvas(ax, len(names), rows=1) as axes:
        for panel, name in zip(axes.flat, names, strict=False):
            _panel(fit, panel, name)
    return figure_of(axes)


def inverse(
    fit: "ControlFit", ax: Axes | None, state: Any, reference: float, **options: Any
) -> Figure:
    """The inverse density, with its mean and the input that the law chooses."""
    density = fit.inverse(state, reference, **options).density
    with canvas(ax) as axes:
        ax, u = axes[0, 0], density.index.to_numpy()
        ax.fill_between(u, density, color=PALETTE[0], alpha=0.3, lw=0)
        ax.plot(u, density, label="density")
        ax.axvline(np.trapezoid(u * density, u), color="black", ls=":", label="its mean")
        ax.axvline(fit.act(state, reference, **options).input, color=PALETTE[5], label="chosen")
        label = f"density, given a next {fit.options['outcome']} of {reference:g}"
        ax.set(xlabel=fit.options["action"], ylabel=label)
        ax.legend(**_ABOVE)
    return figure_of(axes)


def free_run(fit: "ControlFit", ax: Axes | None, rows: Any = None) -> Figure:
    """The log beside its simulation from the inputs alone."""
    run = fit.free_run(rows).reset_index(drop=True)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        ax.fill_between(run.index, run["low"], run["high"], alpha=0.2, lw=0)
        ax.plot(run["median"], lw=1, label="free run")
        ax.plot(run["observed"], ".k", ms=3, label="logged")
        ax.set(xlabel="transition", ylabel=fit.options["outcome"])
        ax.legend(**_ABOVE)
    return figure_of(axes)


def closed_loop(loop: "ClosedLoop", ax: Axes | None) -> Figure:
    """Each law's median output over the runs, with an 89% band."""
    paths = loop.paths
    with canvas(ax) as axes:
        ax, step = axes[0, 0], paths["step"].values
        for law, colour in zip(paths["law"].values, PALETTE, strict=False):
            draw_band(ax, step, paths["output"].sel(law=law).values, law, colour)
        ax.step(step, paths["reference"], "k:", where="mid", label="reference")
        ax.set(xlabel="step", ylabel=loop.outcome)
        ax.legend(**_ABOVE)
    return figure_of(axes)


PLOTS: dict[str, Any] = {
    "plant": partial(parts, names=("drift", "gain", "noise")),
    **{name: partial(parts, names=(name,)) for name in ("drift", "gain", "noise")},
    "inverse": inverse,
    "free_run": free_run,
}
