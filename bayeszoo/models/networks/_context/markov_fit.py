"""A pseudo-posterior over undirected graphs with labelled edges."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.distributions.dag import FORBIDDEN, FREE
from bayeszoo.distributions.pseudo_rows import MOST_CONTEXTS, induced_blocks, void_contexts
from bayeszoo.errors import check_share, choose, some
from bayeszoo.inference.diagnostics import slowness
from bayeszoo.inference.kernels.context.labels import complete
from bayeszoo.inference.result import stored
from bayeszoo.inference.steps import forms
from bayeszoo.models.networks._context.labelled_fit import LabelledFit, Pair, pair
from bayeszoo.models.networks._context.statements import Label, alike
from bayeszoo.models.networks._experiments import Experiments
from bayeszoo.models.networks._graph_notes import cut_notes

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayeszoo.models._drawing import Arc

_JUDGED, _DOUBTFUL, _SURE = 5, 0.1, 0.9
_NO_LAW = (
    "kind='markov' is a pseudo-posterior, whose score is not the probability of any data; use "
    "kind='dag' to predict, query, impute, simulate or export, or to compare by LOO"
)


def _commonest(keys: np.ndarray) -> np.ndarray:
    """The places of the row that occurs most."""
    return max((places for _, places in alike(keys)), key=len)


class MarkovFit(LabelledFit):
    """Each column's table given its neighbours is scored apart, so there is no joint law."""

    refuses: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("predict", "pointwise", "simulate"), _NO_LAW
    )

    multimodal = True

    def _lawless(self, *given: Any, **named: Any) -> None:
        """Refused, as there is no joint law."""
        self._allow("predict")

    query = margin = cramers_v = impute = simulate = network = to_bif = to_pyagrum = _lawless

    @cached_property
    def patterns(self) -> Experiments:
        """The distinct rows, with their counts and labels."""
        return Experiments.of(self.data, self.options)

    def longest_run(self) -> int:
        """See `Fit.longest_run`. A sweep's cost hardly depends on the rows."""
        return 16 if len(self.patterns.items) <= 12 else 4

    @cached_property
    def edges(self) -> np.ndarray:
        """(draw, node, node) flags, with the chains laid end to end."""
        return self._variable("edges") != 0

    @cached_property
    def _entries(self) -> np.ndarray:
        """(draw, node, node): the labels, with the entries that the drawn ones imply."""
        labels, sizes = np.array(self._variable("labels"), np.int64, order="C"), self.patterns.sizes
        height = round(np.exp((self.edges @ np.log(sizes)).max()))
        edges = np.ascontiguousarray(self.edges)
        complete(edges, labels, np.array(sizes, np.int64), height, MOST_CONTEXTS)
        return labels

    @cached_property
    def _labels(self) -> dict[Pair, list[Label]]:
        found: dict[Pair, list[Label]] = {}
        edges, labels, sizes = self.edges, self._entries, self.patterns.sizes
        for i, j in np.argwhere(np.triu(edges.any(0))).tolist():
            joined = np.flatnonzero(edges[:, i, j])
            for common, draws in alike(edges[joined, i] & edges[joined, j]):
                others = np.flatnonzero(common & (sizes[common].prod() <= MOST_CONTEXTS))
                void = void_contexts(labels[joined[draws], i, j], sizes[others].prod())
                label = Label.of(
                    i, others, void.reshape(-1, *sizes[others]), joined[draws], len(edges)
                )
                found.setdefault(pair(i, j), []).append(label)
        return found

    def edge_probabilities(self) -> pd.DataFrame:
        """The pseudo-posterior probability that each two columns are joined."""
        names = self.patterns.items
        return pd.DataFrame(self.edges.mean(0), names.rename("first"), names.rename("second"))

    def _links(self, least: float) -> list[tuple[Any, Any, float]]:
        """The pairs that are joined with more than that probability, likeliest first."""
        chances, names = np.triu(self.edges.mean(0)), self.patterns.items.tolist()
        links = [
            (names[i], names[j], float(chances[i, j])) for i, j in np.argwhere(chances > least)
        ]
        return sorted(links, key=lambda link: -link[2])

    def consensus_graph(self, threshold: float = 0.5) -> "nx.Graph":
        """The edges whose `probability` is over `threshold`."""
        import networkx as nx

        check_share("threshold", threshold)
        graph: nx.Graph = nx.empty_graph(self.patterns.items.tolist())
        graph.add_weighted_edges_from(self._links(threshold), "probability")
        return graph

    def _statement(self, child: int, parent: int, context: np.ndarray) -> pd.Series:
        """An edge has no direction, and the data speak of it if either end varies."""
        row, other = (
            super()._statement(child, parent, context),
            super()._statement(parent, child, context),
        )
        row["prior_only"] &= other["prior_only"]
        return row.drop("directed")

    def reduced_table(self, column: Any) -> pd.DataFrame:
        """A column's probabilities given its commonest neighbours, under their commonest labels.

        See `ContextFit.reduced_table`.
        """
        node, edges, labels = self._nodes.place(column), self.edges, self._entries
        draws = _commonest(edges[:, node])
        neighbours = np.flatnonzero(edges[draws[0], node])
        among = edges[np.ix_(draws, neighbours, neighbours)].reshape(len(draws), -1)
        draw = draws[_commonest(np.hstack([labels[draws, node], among]))[0]]
        blocks = induced_blocks(edges[draw], labels[draw], self.patterns.sizes, node)
        return self._reduced(node, neighbours, blocks)

    def _slowest(self, flags: Mapping[str, np.ndarray], dim: str) -> xr.DataArray:
        """Of some flags by draw, those that mix worst."""
        chains = self.idata["posterior"].sizes["chain"]
        values = np.stack(list(flags.values()), -1).reshape(chains, -1, len(flags))
        worst = np.argsort(-slowness(values), stable=True)[:_JUDGED]
        return self._by_draw(values[..., worst], **{dim: np.array(list(flags))[worst]})

    def _void_flags(self) -> dict[str, np.ndarray]:
        """For each of the `independences`, the draws in which it holds."""
        flags = {}
        for row in self.independences().itertuples():
            context, holds = self._context("given", row.context), np.zeros(len(self.edges), bool)
            for label in self._labels[pair(*self._nodes.places([row.child, row.parent]))]:
                holds[label.draws] = label.inside[:, *context[label.others]]
            flags[" given ".join(row.Index)] = holds
        return flags

    @stored
    def quantities(self) -> xr.Dataset:
        """The log score, the numbers of edges and of labels' entries, and the slowest of both."""
        entries = np.bitwise_count(self._entries).sum((1, 2), dtype=int)
        found = {"n_edges": self.edges.sum((1, 2)) // 2, "n_entries": entries // 2}
        found |= {n: self._variable(n) for n in ("ess", "kappa") if n in self.idata["posterior"]}
        if "log_score" in (stats := self.idata["sample_stats"]):
            found["log_score"] = np.asarray(stats["log_score"]).round(6)
        judged = {name: self._by_draw(values) for name, values in found.items()}
        names, pairs = self.patterns.items, np.argwhere(np.triu(self.edges.any(0)))
        joined = {f"{names[i]} -- {names[j]}": self.edges[:, i, j] for i, j in pairs}
        kinds = ("has_edge", "edge", joined), ("holds", "statement", self._void_flags())
        for name, dim, flags in kinds:
            if varying := {text: flag for text, flag in flags.items() if not flag.all()}:
                judged[name] = self._slowest(varying, dim)
        return xr.Dataset(judged)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """That this is a pseudo-posterior, what limited it, and the likeliest edges and labels."""
        prior = forms.parameters(self.model["edges"])
        (log_weights, rules), links = (
            (t.eval(mode="FAST_COMPILE") for t in prior),
            self._links(_DOUBTFUL),
        )
        most, sure = len(log_weights) - 1, sum(chance > _SURE for *_, chance in links)
        lines = [
            "This is a PSEUDO-POSTERIOR: each column is scored given its neighbours, so the "
            "probabilities are only a guide. It cannot predict, or be compared by LOO.",
            f"{self.patterns.counts.sum():,} individuals and {len(rules)} columns. Pairs that are "
            f"joined: {sure} with a probability over {_SURE}, and {len(links) - sure} more over "
            f"{_DOUBTFUL}.",
            *cut_notes(self),
        ]
        full = (self.edges.sum(1) == most).mean(0) > _SURE
        if (full := full & ((rules != FORBIDDEN).sum(0) > most) & (rules == FREE).any(0)).any():
            lines.append(
                f"The limit on neighbours, {most}, is nearly always reached by "
                f"{some(self.patterns.items[full])}; see whether max_parents={most + 1} finds more."
            )
        table = pd.DataFrame({"pseudo-probability": {f"{a} -- {b}": p for a, b, p in links}})
        return lines + self._label_notes(), table.round(2) if links else self.summary().iloc[:, :4]

    def _drawn_arcs(self, least: float = 0.2) -> list["Arc"]:
        from bayeszoo.models._drawing import Arc

        return [Arc(a, b, p, directed=False, dashed=p <= 0.5) for a, b, p in self._links(least)]

    def _heat_map(self, ax: "Axes | None") -> "Figure":
        from bayeszoo.models.tables._table_plots import item_matrix

        return item_matrix(self.edges.mean(0), self.patterns.items, "probability", ax, 1)

    def plot(self, kind: str = "graph", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the labelled "graph", or the "edges" as a heat map.

        The graph takes `least`, the nodes' `positions`, and a context as `given`.
        """
        plots: dict[str, Any] = {"graph": self._labelled_graph, "edges": self._heat_map}
        figure = choose("plot", kind, plots)(ax, **options)
        (ax or figure.axes[0]).set_title("pseudo-posterior", size="medium")
        return figure
