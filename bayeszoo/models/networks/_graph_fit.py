"""What a posterior over graphs says: of each pair of columns, and of the graph as a whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import as_list
from bayeszoo.distributions.dag import FORBIDDEN, FREE, OUTSIDER, REQUIRED
from bayeszoo.errors import (
    FitWarning,
    InputError,
    check_count,
    check_positive,
    check_share,
    choose,
    notify,
)
from bayeszoo.inference.diagnostics import Diagnosis
from bayeszoo.inference.graph import INTERPRETED
from bayeszoo.inference.kernels.structure.prior import prior_graphs
from bayeszoo.inference.kernels.structure.relations import ancestors, blankets, compelled
from bayeszoo.inference.result import stored
from bayeszoo.inference.steps import forms
from bayeszoo.models.networks._consensus import consensus
from bayeszoo.models.networks._rows import targets
from bayeszoo.models.networks._rules import arc_list, arc_matrix, refuse_cycle
from bayeszoo.models.tables._table_fit import TableFit

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayeszoo.models._drawing import Arc

MAX_RANGE = 0.1
"""Of an arc's probability, between the chains."""

_JUDGED_ARCS, _BATCHES = 5, 5  # the batches are of each chain
_PRIOR_CELLS = 30_000_000
_SETTLED = 0.8  # of the graphs that join a pair, the share that must compel an arrow to draw it
_JOINS = {"skeleton": "--", "blanket": "--"}


@dataclass(frozen=True, repr=False)
class GraphDiagnosis(Diagnosis):
    """A `Diagnosis` that also compares the chains on every arc. They differ most on `arc`."""

    arc: str
    arc_range: float

    @property
    def mixed(self) -> bool:
        """See `Diagnosis.mixed`."""
        return super().mixed and self.arc_range <= MAX_RANGE

    @property
    def problems(self) -> list[str]:
        """See `Diagnosis.problems`."""
        apart = (
            f"The chains differ by {self.arc_range:.2f} on the probability of {self.arc}, above "
            f"{MAX_RANGE}. Fit again with more draws, or narrow the graphs with 'tiers'."
        )
        return super().problems + [apart] * (self.arc_range > MAX_RANGE)


def _groups(graphs: np.ndarray) -> np.ndarray:
    """A number for each graph, which equal graphs share."""
    packed = np.packbits(graphs.reshape(len(graphs), -1), axis=1)
    return pd.factorize(np.array([row.tobytes() for row in packed], object))[0]


class GraphFit(TableFit):
    """A fit with a variable 'dag', (parent, child), on the table's items."""

    _judged_edges = "directed"  # the kind of edge on which the chains must agree

    @cached_property
    def dags(self) -> np.ndarray:
        """(draw, parent, child) flags, with the chains laid end to end."""
        return np.array(self._variable("dag"), bool, order="C")

    @cached_property
    def _graph_prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The log weights and rules of the `DAG`, also if `priors` fixed the graph."""
        if (dag := self.model["dag"]) not in self.model.free_RVs:
            return np.zeros(len(self.dags[0])), np.where(self.dags[0], REQUIRED, FORBIDDEN)
        log_weights, rules = (term.eval(mode=INTERPRETED) for term in forms.parameters(dag)[:2])
        return log_weights, rules

    @cached_property
    def _oriented(self) -> np.ndarray:
        """(parent, child): whether the arc, if it is there, cannot turn within its class."""
        rules, sets = self._graph_prior[1], targets(self.patterns).astype(float)
        parted = sets.T @ (1 - sets) > 0  # some experiment set the one and not the other
        return np.ascontiguousarray(
            (rules == REQUIRED) | (rules.T == FORBIDDEN) | parted | parted.T
        )

    @cached_property
    def _prior_dags(self) -> np.ndarray:
        log_weights, rules = self._graph_prior
        weights = np.append(np.exp(log_weights - log_weights.max()), 0)
        required, free, outsider = (
            np.equal(rules, r, order="C") for r in (REQUIRED, FREE, OUTSIDER)
        )
        draws = int(np.clip(_PRIOR_CELLS // rules.size, 200, 50_000))
        arcs = np.ones(rules.shape)
        if (dag := self.model["dag"]) in self.model.free_RVs:
            arcs *= np.exp(forms.parameters(dag)[2].eval(mode=INTERPRETED))
        given = weights, required, free | outsider, outsider, arcs
        dags = prior_graphs(self._rng(11), *given, draws)
        return dags[draws // 20 :]

    def _relation(self, kind: str, dags: np.ndarray) -> np.ndarray:
        """(graph, node, node): whether each pair is so related."""
        relations: dict[str, Callable[[], np.ndarray]] = {
            "directed": lambda: dags,
            "skeleton": lambda: dags | dags.mT,
            "compelled": lambda: compelled(dags, self._oriented),
            "blanket": lambda: blankets(dags),
            "ancestor": lambda: ancestors(dags),
        }
        return choose("kind of edge", kind, relations)()

    def _shares(self, kind: str = "directed", batches: int = 1) -> np.ndarray:
        """(chain, batch, node, node): the share of each batch's graphs with the relation."""
        chains = np.split(self.dags, self.idata["posterior"].sizes["chain"])
        parts = [np.array_split(chain, min(batches, len(chain))) for chain in chains]
        return np.array([[self._relation(kind, p).mean(0) for p in chain] for chain in parts])

    def _chances(self, kind: str = "directed") -> np.ndarray:
        return self._relation(kind, self.dags).mean(0)

    def _arc_name(self, parent: int, child: int, join: str = "->") -> str:
        return f"{self.patterns.items[parent]} {join} {self.patterns.items[child]}"

    def _square(self, values: np.ndarray, rows: str, columns: str) -> pd.DataFrame:
        names = self.patterns.items
        return pd.DataFrame(values, names.rename(rows), names.rename(columns))

    def edge_probabilities(self, kind: str = "directed") -> pd.DataFrame:
        """The posterior probability of each arc, as a table of parents by children.

        Parameters
        ----------
        kind
            "directed": of the arc. "skeleton": of an arc in either direction. "compelled": of an
            arc that is in every equivalent graph too, so that its direction is no accident.
        """
        return self._square(self._chances(kind), "parent", "child")

    def blanket_probabilities(self) -> pd.DataFrame:
        """The probability that one column is in another's Markov blanket."""
        return self._square(self._chances("blanket"), "column", "member")

    def ancestor_probabilities(self) -> pd.DataFrame:
        """The probability that a path of arcs leads from one column to another."""
        return self._square(self._chances("ancestor"), "ancestor", "descendant")

    def _pairs_table(self, kind: str, chosen: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
        """The chosen pairs' entries in some matrices. A symmetric kind has each pair once."""
        ends = np.nonzero(np.triu(chosen, 1) if kind in _JOINS else chosen)
        names = ["first", "second"] if kind in _JOINS else ["parent", "child"]
        index = pd.MultiIndex.from_arrays([self.patterns.items[end] for end in ends], names=names)
        return pd.DataFrame({name: matrix[ends] for name, matrix in columns.items()}, index)

    def arcs(self, kind: str = "directed", least: float = 0.0) -> pd.DataFrame:
        """A row for each arc, likeliest first, with its `probability` and its `prior` one.

        `mcse` is the Monte Carlo error, from batch means, and `range` is that between the chains.

        Parameters
        ----------
        kind
            As for `edge_probabilities`, or "blanket" or "ancestor".
        least
            Leave out those that are less probable.
        """
        if least != 0:
            check_share("least", least)
        chances, shares = self._chances(kind), self._shares(kind, _BATCHES)
        table = self._pairs_table(
            kind,
            (chances >= least) & ~np.eye(len(chances), dtype=bool),
            probability=chances,
            mcse=shares.std((0, 1)) / np.sqrt(max(1, shares[..., 0, 0].size - 1)),
            range=np.ptp(self._shares(kind)[:, 0], axis=0),
            prior=self._relation(kind, self._prior_dags).mean(0),
        )
        return table.sort_values("probability", ascending=False, kind="stable")

    def sensitivity(
        self, ess: Sequence[float] = (0.1, 1, 10), kind: str = "directed"
    ) -> pd.DataFrame:
        """Refit with each `ess`: a column of probabilities for each, the most changed arc first."""
        from bayeszoo.inference.comparison import refitted

        if not (values := as_list(ess)):
            raise InputError("Option 'ess' must list one number or more.")
        for value in values:
            check_positive("ess", value)
        own, found = self._chances(kind), {}
        priors = {name: prior for name, prior in self.recipe.priors.items() if name != "ess"}
        for value in values:
            if value == self.options["ess"] and "ess" not in self.recipe.priors:
                found[value] = own
                continue
            recipe = replace(self.recipe, options=self.options | {"ess": value}, priors=priors)
            edited = type(self)(recipe, self.model, self.idata, self.run)
            refit = refitted(edited, self.data, self._rng(12))
            if not refit.diagnose().ok:
                notify(f"The refit with ess={value} is {refit.diagnose()}", FitWarning)
            found[value] = refit._chances(kind)
        columns = {str(k): matrix for k, matrix in enumerate(found.values())}
        table = self._pairs_table(kind, ~np.eye(len(own), dtype=bool), **columns)
        table.columns = pd.Index(list(found), name="ess")
        return table.iloc[np.lexsort((-table.mean(axis=1), -np.ptp(table, axis=1).round(2)))]

    @cached_property
    def _merits(self) -> np.ndarray:
        """By draw, what ranks its graph: the log score, or its count if that varies with others."""
        stats: Any = self.idata.children.get("sample_stats", {})
        varies = (self.patterns.codes < 0).any() or {"ess", "kappa"} & set(self.idata["posterior"])
        if "log_score" in stats and not varies:
            return np.asarray(stats["log_score"]).ravel().round(6)
        groups, leanings = _groups(self.dags), self._chances() - 0.5
        typical = np.einsum("gpc,pc->g", self.dags, leanings) / leanings.size  # to break ties
        return np.bincount(groups)[groups] + typical

    @cached_property
    def _consensus(self) -> np.ndarray:
        return consensus(self.dags, self._oriented, 0.5)

    def _chosen_dag(self, which: Any) -> np.ndarray:
        """(parent, child) flags of the "best" graph, of the "consensus", or of some arcs."""
        if isinstance(which, str) and "->" not in which:
            best = {"best": lambda: self.dags[self._merits.argmax()]}
            return choose("graph", which, best | {"consensus": lambda: self._consensus})().copy()
        dag = arc_matrix(self.patterns.items, "graph", which)
        refuse_cycle(self.patterns.items, "graph", dag)
        return dag

    def to_networkx(self, graph: Any = "consensus", *, cpdag: bool = False) -> "nx.DiGraph":
        """The "consensus" graph, the "best" one, or one with the arcs that are listed.

        Each arc has the three kinds of `edge_probabilities` as its attributes.

        Parameters
        ----------
        cpdag
            Give its equivalence class instead: an arc that may turn is there in both directions.
        """
        import networkx as nx

        dag, names = self._chosen_dag(graph), self.patterns.items.tolist()
        if cpdag:
            dag |= (dag & ~compelled(dag[None], self._oriented)[0]).T
        chances = {kind: self._chances(kind) for kind in ("directed", "skeleton", "compelled")}
        result: nx.DiGraph = nx.empty_graph(names, nx.DiGraph)
        for a, b in np.argwhere(dag):
            result.add_edge(names[a], names[b], **{k: float(p[a, b]) for k, p in chances.items()})
        return result

    def best_graph(self) -> "nx.DiGraph":
        """The most probable graph that was drawn. Those equivalent to it are just as probable."""
        return self.to_networkx("best")

    def consensus_graph(self, threshold: float = 0.5) -> "nx.DiGraph":
        """An acyclic graph on the pairs that are joined with a probability over `threshold`."""
        check_share("threshold", threshold)
        dag = consensus(self.dags, self._oriented, threshold)
        return self.to_networkx(arc_list(self.patterns.items, dag))

    def equivalence_classes(self, top: int = 5) -> pd.DataFrame:
        """The likeliest sets of graphs that no data of this kind can tell apart.

        `graphs` counts the members that were drawn, and `dag` is one of them, as the option of
        that name takes it. In `arcs`, "a -- b" points either way.
        """
        check_count("top", top, 1)
        dags, firm, rows = self.dags, self._relation("compelled", self.dags), []
        groups = _groups(dags | (dags & ~firm).mT)
        order = np.argsort(-self._merits, stable=True)  # which decides between equal shares
        for group, count in pd.Series(groups[order]).value_counts().head(top).items():
            members = np.flatnonzero(groups == group)
            dag, own = dags[members[0]], firm[members[0]]
            arcs = [self._arc_name(*arc) for arc in np.argwhere(own)]
            arcs += [
                self._arc_name(a, b, "--")
                for a, b in np.argwhere(np.triu((dag | dag.T) & ~(own | own.T)))
            ]
            member, graphs = arc_list(self.patterns.items, dag), _groups(dags[members]).max() + 1
            rows.append((count / len(dags), graphs, ", ".join(arcs), member))
        index = pd.RangeIndex(1, len(rows) + 1, name="class")
        return pd.DataFrame(rows, index, ["probability", "graphs", "arcs", "dag"])

    @stored
    def quantities(self) -> xr.Dataset:
        """The log score, the number of arcs, and the arcs that vary most along the run."""
        stats: Any = self.idata.children.get("sample_stats", {})
        found = {"n_arcs": self._by_draw(self.dags.sum((1, 2)))}
        if "log_score" in stats:  # equivalent graphs' scores differ by rounding
            found["log_score"] = self._by_draw(np.asarray(stats["log_score"]).round(6))
        if "ess" in self.idata["posterior"]:
            found["ess"] = self._by_draw(self._variable("ess"))
        spread = self._shares(self._judged_edges, _BATCHES).var((0, 1))
        spread = np.triu(spread) if self._judged_edges in _JOINS else spread
        worst = np.argsort(-spread, axis=None, stable=True)[: min(_JUDGED_ARCS, (spread > 0).sum())]
        if len(worst):
            parents, children = np.unravel_index(worst, spread.shape)
            join, edges = (
                _JOINS.get(self._judged_edges, "->"),
                self._relation(self._judged_edges, self.dags),
            )
            labels = [self._arc_name(a, b, join) for a, b in zip(parents, children, strict=True)]
            found["has_arc"] = self._by_draw(edges[:, parents, children], arc=labels)
        return xr.Dataset(found)

    @cached_property
    def _diagnosis(self) -> GraphDiagnosis:
        ranges = np.ptp(self._shares(self._judged_edges)[:, 0], axis=0)
        arc = self._arc_name(
            *divmod(int(ranges.argmax()), len(ranges)), _JOINS.get(self._judged_edges, "->")
        )
        return GraphDiagnosis(**vars(super()._diagnosis), arc=arc, arc_range=float(ranges.max()))

    def _links(self, least: float) -> pd.DataFrame:
        """The pairs joined with that probability, likeliest first, each in its likelier direction.

        The index has their positions. A pair is `settled` if that direction is mostly compelled.
        """
        arcs, firm = self._chances(), self._chances("compelled")
        joined, lead = arcs + arcs.T, firm + arcs
        forward = (lead > lead.T) | np.triu(lead == lead.T, 1)
        ends = np.nonzero(forward & (joined >= least) & (joined > 0))
        columns = {"skeleton": joined[ends], "directed": arcs[ends], "compelled": firm[ends]}
        table = pd.DataFrame(columns, pd.MultiIndex.from_arrays(ends))
        table["settled"] = table["compelled"] >= _SETTLED * table["skeleton"]
        return table.sort_values("skeleton", ascending=False, kind="stable")

    def _drawn_arcs(self, least: float = 0.2) -> list["Arc"]:
        """The `_links`, for `draw_graph`."""
        from bayeszoo.models._drawing import Arc

        links, names = self._links(least), self.patterns.items.tolist()
        return [
            Arc(names[a], names[b], p, settled, dashed=p <= 0.5)
            for (a, b), p, settled in zip(
                links.index, links["skeleton"], links["settled"], strict=True
            )
        ]

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """How much of the graph is known, what limited the search, and the likeliest links."""
        from bayeszoo.models.networks._graph_notes import graph_findings

        return graph_findings(self)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        """Functions of the fit and the axes, by kind. The first is the default."""
        from bayeszoo.models.networks._graph_plots import PLOTS

        return dict(PLOTS)

    def plot(
        self, kind: str | None = None, *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw the "graph", or the "arcs" as a heat map; or check the "chains" or the "ess".

        The graph takes `least`, a probability, and the nodes' `positions`. The other three take
        `edges`, a kind of `edge_probabilities`; and "ess", which refits, the values as `ess`.
        "association" is as for any table.
        """
        plots = self._plots()
        return choose("plot", kind or next(iter(plots)), plots)(self, ax, **options)
