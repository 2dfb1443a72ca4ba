"""Pictures of rules, of the graphs behind them, and of risk on a map."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from bayeszoo.errors import check_count
from bayeszoo.models._drawing import Arc, draw_graph
from bayeszoo.style import PALETTE, canvas, figure_of, short

if TYPE_CHECKING:
    from bayeszoo.models.networks._rule_classifier.fit import RuleFit

_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
_FAINTEST = 0.2  # of the arcs that are drawn


def rules(
    fit: "RuleFit", ax: Axes | None, *, outcome: Any = None, most: int = 15, **options: Any
) -> Figure:
    """A stage's widest rules, with the probability of each one's class."""
    check_count("most", most, 1, 100)
    found = fit.rules(**options)
    stage, words = found.stages[fit._place(outcome)], found.vocabulary
    shown, name = np.arange(len(stage))[:most], short(words.names[stage.target], 30)
    texts = [found.wording(stage, k, units=False).rsplit(" THEN ", 1)[0] for k in shown]
    with canvas(ax) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(9, 1.5 + 0.36 * max(len(shown), 4))
        ax = axes[0, 0]
        for state in np.unique(stage.classes[shown]):
            own, colour = shown[stage.classes[shown] == state], PALETTE[state % len(PALETTE)]
            label = f"THEN {name} is {short(words.states[stage.target][state], 20)}"
            ax.hlines(own, stage.facts["low"][own], stage.facts["high"][own], color=colour)
            ax.plot(stage.probability[own], own, "o", color=colour, label=label)
        ax.set_yticks(shown, [textwrap.fill(text, 64, max_lines=2) for text in texts], size=8)
        ax.set(xlim=(0, 1.02), ylim=(len(shown) - 0.4, -0.6))
        ax.set_xlabel("probability of the class, with its 89% interval")
        ax.set_title(f"{len(shown)} of {len(stage):,} rules, from the widest down", size=10)
        if len(shown):
            ax.legend(loc="best", fontsize=8)
    return figure_of(axes)


def risk_map(fit: "RuleFit", ax: Axes | None, *, rows: Any = None, **options: Any) -> Figure:
    """The probability of the classes to treat, and a dot where that is the decision."""
    table = fit.risk_map(rows, **options)
    places, treated = table.iloc[:, :2].to_numpy(), table.iloc[:, -1].to_numpy()
    distinct = np.unique(places, axis=0)
    side = np.median(KDTree(distinct).query(distinct, [2])[0]) if len(distinct) > 1 else 1.0
    with canvas(ax) as axes:
        if ax is None:
            figure_of(axes).set_size_inches(5.4, 4.4)
        ax = axes[0, 0]
        risk = table.iloc[:, -2].to_numpy()
        cells = PolyCollection(places[:, None] + side * _SQUARE, array=risk, cmap="YlOrBr")
        cells.set(clim=(0, 1), edgecolor="face", linewidth=0.2)
        ax.add_collection(cells)
        size = np.clip(70 * side / (np.ptp(places, axis=0).max() + side), 0.3, 5)
        ax.plot(*places[treated].T, "o", color=PALETTE[4], markersize=size, markeredgewidth=0)
        ax.autoscale(tight=True)
        ax.set(aspect="equal", xlabel=str(table.columns[0]), ylabel=str(table.columns[1]))
        ax.set_title(f"dots: the {treated.mean():.0%} of the area to treat", size=10)
        figure_of(axes).colorbar(cells, ax=ax, label=f"probability that {table.attrs['risk']}")
    return figure_of(axes)


def tradeoff(fit: "RuleFit", ax: Axes | None, *, rows: Any = None, **options: Any) -> Figure:
    """Accuracy and fidelity against the number of rules."""
    table = fit.tradeoff(rows, **options)
    with canvas(ax) as axes:
        ax = axes[0, 0]
        for name in ("fidelity", "accuracy"):
            ax.plot(table["rules"], table[name], "o-", markersize=3, label=name)
        level = table["network_accuracy"].iloc[0]
        ax.axhline(level, color="0.5", linestyle="--", label="the networks' accuracy")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set_xlabel("rules kept, from the most probable down")
        ax.set_ylabel(f"share of the {'fitted' if rows is None else 'given'} rows")
        ax.legend()
    return figure_of(axes)


def graph(fit: "RuleFit", ax: Axes | None) -> Figure:
    """All the stages' arcs, in a colour for each stage and as wide as they are probable."""
    arcs = []
    for stage, dags in zip(fit.stages, fit._dags, strict=True):
        chances, colour = dags.mean(0), PALETTE[(stage.number - 1) % len(PALETTE)]
        either = chances + chances.T
        for i, j in np.argwhere(np.triu(either >= _FAINTEST)):
            i, j = (i, j) if chances[i, j] >= chances[j, i] else (j, i)
            directed = bool(chances[i, j] >= 0.8 * either[i, j])
            arcs.append(Arc(stage.names[i], stage.names[j], either[i, j], directed, colour=colour))
    targets = {stage.names[0]: "0.85" for stage in fit.stages}
    caption = "targets are shaded, and each stage's arcs have one colour"
    return draw_graph(ax, fit.patterns.items, arcs, caption=caption, colours=targets)
