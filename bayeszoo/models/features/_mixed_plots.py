"""Each column's distribution under the commonest patterns of features."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from bayeszoo.datasets.columns import as_list, check_names
from bayeszoo.errors import check_count
from bayeszoo.inference.plotting import PALETTE, canvas, figure_of
from bayeszoo.models.features._laws import Law

if TYPE_CHECKING:
    from bayeszoo.models.features._mixed_fit import MixedFit

_PANELS = 16
_BARS = 12  # levels in one panel
_BINS, _POINTS = 24, 150
_GREY = "0.85"
_LONGEST = 18  # characters of a level's label


def _bars(ax: Axes, law: Law, known: np.ndarray, labels: list[Any]) -> None:
    """Levels or small counts; of many categories, the commonest."""
    shares = np.bincount(known.astype(int), minlength=len(labels)) / len(known)
    shown = np.arange(len(labels))
    if law.link.kind == "categorical":
        shown = np.sort(np.argsort(-shares, kind="stable")[:_BARS])
    heights, places = law.predictive(shown.astype(float)), np.arange(len(shown))
    ax.bar(places, shares[shown], 0.9, color=_GREY)
    for i, own in enumerate(heights):
        width = 0.75 / len(heights)
        ax.bar(places + (i + 0.5) * width - 0.375, own, 0.8 * width, color=PALETTE[i])
    texts = [str(labels[code]) for code in shown]
    texts = [text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…" for text in texts]
    every = math.ceil(len(texts) / _BARS)
    crowded = max(map(len, texts)) * len(texts) / every > 27
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(places[::every], texts[::every], fontsize="small", **slant if crowded else {})


def _curves(ax: Axes, law: Law, known: np.ndarray) -> None:
    """A histogram, and each pattern's chance of a window as wide as a bin."""
    link, evenly = law.link, (np.arange(len(known)) * 0.618034) % 1
    # A count is spread up to the next, and a 0 up to its limit, so that bins need not be whole.
    top = 1.0 if link.kind == "count" else link.limit
    bottom = top / 2 * link.log
    if top:
        spread = known + evenly * (link.kind == "count")
        known = np.where(known == 0, bottom + evenly * (top - bottom), spread)

    def below(x: np.ndarray) -> np.ndarray:
        if top and x < top:
            return below(np.array([top])) * (x - bottom) / (top - bottom)
        return law.ranks(x)[:, 0]

    there, back = (np.log, np.exp) if link.log else (np.asarray, np.asarray)
    if link.log:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
        narrow = known.max() < 30 * known.min()
        ax.xaxis.set_major_locator(MaxNLocator(4) if narrow else LogLocator(numticks=4))
        ax.xaxis.set_minor_locator(NullLocator())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4))
    edges, width = np.linspace(there(known.min()), there(known.max()), _BINS + 1, retstep=True)
    shares = np.histogram(there(known), edges)[0] / len(known)
    ax.stairs(shares, back(edges), fill=True, color=_GREY)
    starts = np.linspace(edges[0], edges[-2], _POINTS)
    low, high = (np.array([*map(below, back(ends)[:, None])]) for ends in (starts, starts + width))
    for own, colour in zip((high - low).T, PALETTE, strict=False):
        ax.plot(back(starts + width / 2), own, color=colour, lw=1.6)


def _chosen(fit: "MixedFit", columns: Any) -> list[int]:
    if columns is not None:
        check_names(names := as_list(columns))
        return [fit.columns.position(name) for name in names]
    explained = fit.quantities()["explained"].mean(("chain", "draw")).values
    return sorted(np.argsort(-explained, kind="stable")[:_PANELS].tolist())


def pattern_plot(fit: "MixedFit", columns: Any, most: int, ax: Axes | None) -> Figure:
    """See `MixedFit.plot`."""
    check_count("patterns", most, 1, len(PALETTE))
    shown, patterns, aligned = _chosen(fit, columns), fit.patterns(most), fit.aligned
    on = patterns[aligned.names].to_numpy(int)
    draws = aligned.at(np.pad(on, [(0, 0), (aligned.bias.shape[1], 0)], constant_values=1))
    cells = fit.columns.encode(fit.data)
    across = min(len(shown), 3 if len(shown) in (5, 6, 9) else 4)
    with canvas(ax, across, math.ceil(len(shown) / across)) as axes:
        for panel in axes.flat[len(shown) :]:
            panel.remove()
        for panel, d in zip(axes.flat, shown, strict=False):
            name, link, known = fit.columns.names[d], fit.links[d], cells[~np.isnan(cells[:, d]), d]
            law = Law.of(draws, d, link)
            if link.labelled:
                _bars(panel, law, known, fit.columns.levels[name])
            elif link.kind == "count" and known.max() < _BARS:
                _bars(panel, law, known, list(range(int(known.max()) + 1)))
            else:
                _curves(panel, law, known)
            panel.set(xlabel=str(name), ylim=(0, None))
        for panel in axes[:, 0]:
            panel.set_ylabel("share of rows")
        labels = [
            f"{' + '.join(np.array(aligned.names, str)[own == 1]) or 'no feature'} ({share:.0%})"
            for own, share in zip(on, patterns["size"] / len(cells), strict=True)
        ]
        handles = [Patch(color=colour) for colour in (_GREY, *PALETTE[: len(labels)])]
        entries = handles, ["all the data", *labels]
        if axes.size == 1:
            axes[0, 0].legend(*entries, fontsize="small")
        else:
            figure_of(axes).legend(*entries, loc="outside upper center", ncols=min(across, 3))
    return figure_of(axes)
