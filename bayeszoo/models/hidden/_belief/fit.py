"""What can be asked of any fitted belief network."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.distributions.belief_rows import unit_values
from bayeszoo.distributions.dag import reach
from bayeszoo.errors import choose
from bayeszoo.inference.diagnostics import BAND, Truncation, slowness
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import stored
from bayeszoo.models.hidden._belief.rows_fit import RowsFit

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_JUDGED_PAIRS = 3
_SWEPT_CELLS = 12_000  # rows times columns times the length of the longest run


def ancestry(edges: np.ndarray, visible: int) -> np.ndarray:
    """(draw, unit, column): whether a path leads there."""
    parts = np.array_split(edges, 1 + edges.size // 2_000_000)
    return np.concatenate([reach(part)[..., :visible] for part in parts])


def sharing(paths: np.ndarray) -> np.ndarray:
    """(draw, column, column) from (draw, unit, column): whether some unit leads to both."""
    return np.matmul(paths.mT, paths, dtype=np.float32) > 0


def relations(paths: np.ndarray) -> np.ndarray:
    """`sharing`, with each column counted among its own ancestors."""
    return sharing(paths | np.eye(paths.shape[1], paths.shape[2], dtype=bool))


class BeliefFit(RowsFit):
    """A fitted belief network. Only active units count: those with a path to a column.

    Hidden structure and the edges' directions are only partly identified, and are not causal.
    """

    @cached_property
    def _edges(self) -> np.ndarray:
        """(draw, parent, child), among the active units."""
        return (self._variable("edges") > 0) & self._active[:, None]

    @cached_property
    def _paths(self) -> np.ndarray:
        return ancestry(self._edges, self._visible)

    def _by_pair(self, draws: np.ndarray, rows: str, columns: str) -> pd.DataFrame:
        names = self.data.columns
        table = pd.DataFrame(draws.mean(0), names.rename(rows), names.rename(columns))
        return table.mask(np.eye(len(names), dtype=bool))

    def _structure(self) -> dict[str, np.ndarray]:
        """Numbers that describe each draw's graph."""
        hidden = self._active[:, self._visible :].sum(1)
        return {"hidden_units": hidden, "n_edges": self._edges.sum((1, 2))}

    def _links(self) -> dict[str, np.ndarray]:
        """What is reported of each pair of columns, by a form for its label."""
        return {"{} ~ {}": np.triu(relations(self._paths), 1)}

    @stored
    def quantities(self) -> xr.Dataset:
        """The graph's size, the process, each column's noise and the slowest links of columns."""
        posterior, stats = self.idata["posterior"].to_dataset(), self.idata["sample_stats"].dataset
        found = {name: self._by_draw(values) for name, values in self._structure().items()}
        found |= {str(name): values for name, values in posterior.items() if values.ndim == 2}
        sd = self._variable("scale") / np.sqrt(self._variable("precision"))
        found["sigma"] = self._by_draw(sd, column=plain_labels(self.data.columns))
        if "log_likelihood" in stats:
            found["log_likelihood"] = stats["log_likelihood"]
        doubtful = {
            form.format(*self.data.columns[pair]): self._by_draw(links[:, *pair]).values
            for form, links in self._links().items()
            for pair in np.argwhere(abs(links.mean(0) - 0.5) < 0.45)
        }
        if slowest := sorted(doubtful, key=lambda name: -slowness(doubtful[name]))[:_JUDGED_PAIRS]:
            found["link"] = self._by_draw(
                np.stack([doubtful[n] for n in slowest], -1), pair=slowest
            )
        return xr.Dataset(found)

    def longest_run(self) -> int:
        """See `Fit.longest_run`."""
        return (
            2 ** int(np.log2(np.clip(_SWEPT_CELLS / self.data.size, 2, 32)))
            if self.run.get("compiled")
            else 1
        )

    def truncation(self) -> Truncation | None:
        """It binds where a layer has two free slots or fewer."""
        if not (slots := self.options["truncation"]):
            return None
        used = self._active[:, self._visible :].reshape(len(self._active), -1, slots)
        fullest = used[np.arange(len(used)), used.sum(2).argmax(1)]
        return Truncation.of_slots(fullest)

    def counts(self) -> pd.Series:
        """The posterior probability of each number of hidden units."""
        counts = pd.Series(self._structure()["hidden_units"], name="hidden_units")
        return counts.value_counts(normalize=True).sort_index().rename("probability")

    def shared_ancestor(self) -> pd.DataFrame:
        """The probability that two columns have an ancestor in common, hidden or not."""
        return self._by_pair(sharing(self._paths), "column", "other")

    @cached_property
    def _typical(self) -> int:
        """Among the kept draws, the most usual in its size and in its columns' relations."""
        numbers = np.column_stack(list(self._structure().values()))
        numbers = (numbers - np.median(numbers, 0)) / np.maximum(numbers.std(0), 1e-9)
        columns = self._edges[:, : self._visible, : self._visible]
        hidden = sharing(self._edges[:, self._visible :, : self._visible])
        links = np.hstack([columns, hidden]).reshape(len(numbers), -1)
        distance = (numbers**2).sum(1) + ((links - links.mean(0)) ** 2).sum(1)
        return int(distance[list(self._beliefs)].argmin())

    def _names(self) -> list[Any]:
        """Of the typical draw's active units, in the order of their slots."""
        hidden = range(1, len(list(self._beliefs.values())[self._typical].bias) - self._visible + 1)
        mark = "h"
        while self.data.columns.astype(str).str.fullmatch(rf"{mark}\d+").any():
            mark += "h"
        return [*self.data.columns, *(f"{mark}{k}" for k in hidden)]

    def _bands(self) -> dict[str, list[Any]] | None:
        """Those names by layer, from the top down, if there are layers."""
        return None

    def graph(self) -> "nx.DiGraph":
        """One representative draw.

        Edges have a `weight`, and nodes a `bias`, an `sd` and whether they are `hidden`; all on the
        standardised scale.
        """
        import networkx as nx

        belief, names, graph = (
            list(self._beliefs.values())[self._typical],
            self._names(),
            nx.DiGraph(),
        )
        signs = belief.signs()
        belief = belief._replace(
            weights=signs[:, None] * belief.weights * signs, bias=signs * belief.bias
        )
        for k, name in enumerate(names):
            graph.add_node(name, hidden=k >= self._visible, bias=belief.bias[k], sd=belief.sd[k])
        for parent, child in np.argwhere(belief.weights):
            graph.add_edge(names[parent], names[child], weight=belief.weights[parent, child])
        return graph

    def hidden_values(self) -> pd.DataFrame:
        """Each row's outputs of the hidden units of `graph()`: one draw, not their mean."""
        position, belief = list(self._beliefs.items())[self._typical]
        shocks = self._kept("noise")[self._typical][:, self._active[position]] * belief.sd
        cells = (self.data - self._variable("centre")[position]) / self._variable("scale")[position]
        values = unit_values(belief.weights, belief.bias, shocks, cells.to_numpy(), belief.linear)
        values *= belief.signs()
        table = pd.DataFrame(
            values if belief.linear else np.tanh(values / 2), self.data.index, self._names()
        )
        return table.iloc[:, self._visible :]

    def plot(self, kind: str = "graph", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw a representative "graph", generated over real "data", or the "count" of units.

        The second takes up to five `columns`.
        """
        from bayeszoo.models.hidden._belief.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        law, numbers = self.counts(), self._structure()
        low, high = np.quantile(numbers["hidden_units"], BAND, method="nearest")
        lines = [
            f"Hidden units: most probably {law.idxmax()}, with probability {law.max():.2f}; 89% "
            f"interval {low} to {high}. On average {numbers['n_edges'].mean():.1f} edges.",
            "The graph describes the rows' density, and is no evidence of causes.",
        ]
        return lines, self.summary().iloc[:, :4]
