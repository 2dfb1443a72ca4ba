"""What a posterior over labels says, whether the graph has arcs or edges."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.errors import InputError, check_share
from bayeszoo.inference.kernels.context.tallies import Rows
from bayeszoo.inference.result import Fit
from bayeszoo.inference.steps.networks.ties import checked_rows
from bayeszoo.models.networks._context import statements
from bayeszoo.models.networks._context.statements import Label
from bayeszoo.models.networks._experiments import Experiments
from bayeszoo.models.networks._question import Nodes, States
from bayeszoo.models.networks._rows import guessed

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayeszoo.models._drawing import Arc

type Pair = tuple[int, int]

ANY = "*"
_LIKELY, _SHOWN, _ON_AN_ARC = 0.5, 5, 2


def pair(first: Any, second: Any) -> Pair:
    """Two nodes, rising."""
    return int(min(first, second)), int(max(first, second))


class LabelledFit(Fit):
    """A subclass gives the `_labels` of each pair of nodes that a draw joins, and the graph."""

    if TYPE_CHECKING:

        @cached_property
        def patterns(self) -> Experiments: ...
        @cached_property
        def _labels(self) -> dict[Pair, list[Label]]: ...
        def _drawn_arcs(self, least: float = 0.2) -> list["Arc"]: ...
        def consensus_graph(self, threshold: float = 0.5) -> Any: ...

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self.patterns.items, self.patterns.dtypes)

    @cached_property
    def _data(self) -> Rows:
        return checked_rows(*guessed(self.patterns), self._variable("ess").mean())

    def _context(self, option: str, given: States) -> np.ndarray:
        context = np.full(len(self.patterns.items), -1)
        for node, state in self._nodes.codes(option, given).items():
            context[node] = state
        return context

    def _statement(self, child: int, parent: int, context: np.ndarray) -> pd.Series:
        labels, nodes = self._labels.get(pair(child, parent), []), np.flatnonzero(context >= 0)
        forward = [label for label in labels if label.child == child]
        chance, directed = (statements.chances(x, context[None])[0] for x in (labels, forward))
        joined, (columns, counts, *_) = sum(label.share for label in labels), self._data
        inside = (columns[nodes] == context[nodes, None]).all(0)
        by_state = np.bincount(columns[parent], counts[child] * inside)
        names, states = self.patterns.items.tolist(), self._nodes.states
        given = {names[node]: states[node][context[node]] for node in nodes}
        found = {
            "probability": chance,
            "given_arc": min(chance / joined, 1.0) if joined else 0.0,
            "directed": directed,
            "rows": int(by_state.sum()),
            "prior_only": bool(np.count_nonzero(by_state) < 2),
            "child": names[child],
            "parent": names[parent],
            "context": given,
        }
        texts = f"{names[child]} independent of {names[parent]}", _spelt(given)
        return pd.Series(found, name=texts, dtype=object)

    def independences(self, least: float = 0.3) -> pd.DataFrame:
        """The contexts in which a direct dependence vanishes, likeliest first.

        `probability` is that the two columns are joined and the link is void in the context, and
        `given_arc` is the same given that they are joined. `directed` is the part of the first in
        which the arc leads from `parent` to `child`. `rows` counts the individuals in the context.
        If the parent never varies among those, the statement is `prior_only`.

        Parameters
        ----------
        least
            Leave out those that are less probable. So is a context that lies within another
            with 80% of its probability or more.
        """
        check_share("least", least)
        rows = []
        for ends, labels in self._labels.items():
            for context in statements.likely_contexts(labels, len(self.patterns.items), least):
                both = (self._statement(*way, context) for way in (ends, ends[::-1]))
                rows.append(max(both, key=lambda row: row.get("directed", 0)))
        index = pd.MultiIndex.from_tuples([row.name for row in rows], names=["statement", "given"])
        columns = self._statement(0, 0, self._context("given", None)).index
        table = pd.DataFrame([row.tolist() for row in rows], index, columns)
        return table.sort_values("probability", ascending=False, kind="stable")

    def independence(self, child: Any, parent: Any, given: States) -> pd.Series:
        """A row of `independences` for any statement. `given` maps other columns to states."""
        ends, context = self._nodes.places([child, parent]), self._context("given", given)
        if (context[ends] >= 0).any() or (context < 0).all():
            raise InputError(
                f"Option 'given' must hold one column or more, other than {child!r} and {parent!r}."
            )
        return self._statement(ends[0], ends[1], context)

    def _active(self, first: Any, second: Any, context: np.ndarray) -> float:
        """The probability that two columns are joined by a link that the context does not void."""
        labels = self._labels.get(pair(*self._nodes.places([first, second])), [])
        void = statements.chances(labels, context[None])[0]
        return float(np.clip(sum(label.share for label in labels) - void, 0, 1))

    def graph_in_context(self, given: States, threshold: float = 0.5) -> "nx.Graph":
        """The `consensus_graph`, without the links that are void where `given` holds.

        Each link that is left has the probability, over `threshold`, that it is `active` there.
        """
        context, graph = self._context("given", given), self.consensus_graph(threshold)
        for first, second, attributes in list(graph.edges(data=True)):
            attributes["active"] = self._active(first, second, context)
            if attributes["active"] <= threshold:
                graph.remove_edge(first, second)
        return graph

    def _reduced(self, child: int, parents: np.ndarray, firsts: np.ndarray) -> pd.DataFrame:
        """A child's posterior mean table, given its parents and each row's block."""
        (columns, counts, sizes, ess), states = self._data, self._nodes.states
        table = np.zeros((*sizes[parents], sizes[child]))
        np.add.at(table, tuple(columns[[*parents, child]]), counts[child])
        table, blocks = table.reshape(len(firsts), -1), pd.factorize(firsts)[0]
        configurations, labels, rows = np.argwhere(np.ones(sizes[parents])), [], []
        for block, (_, members) in enumerate(statements.alike(blocks[:, None])):
            rules = configurations[members]
            if len(members) > 1:
                widest = statements.covered((blocks == block).reshape(1, *sizes[parents]))[1]
                rules = statements.contexts_of(widest[0])
            pooled = table[members].sum(0)
            shapes = pooled + ess * len(members) / table.size
            for rule in rules:
                named = [[*states[node], ANY][s] for node, s in zip(parents, rule, strict=True)]
                labels.append((block + 1, int(pooled.sum()), *named))
                rows.append(shapes / shapes.sum())
        names = ["block", "rows", *self.patterns.items[parents]]
        index = pd.MultiIndex.from_frame(pd.DataFrame(labels, dtype=object), names=names)
        return pd.DataFrame(rows, index, self._nodes.index([child]))

    def _label_notes(self) -> list[str]:
        """For `findings`."""
        table = self.independences(_LIKELY)
        if table.empty:
            return [f"No link is void in any context with a probability of {_LIKELY} or more."]
        lines = [
            f"{' given '.join(texts)}: probability {row['probability']:.2f}, "
            + ("from the prior alone." if row["prior_only"] else f"on {row['rows']:,} individuals.")
            for texts, row in table.head(_SHOWN).to_dict("index").items()
        ]
        return lines + [f"`independences` has {len(table) - _SHOWN} more."] * (len(table) > _SHOWN)

    def _labelled_graph(
        self,
        ax: "Axes | None",
        least: float = 0.2,
        positions: Mapping[Any, tuple[float, float]] | None = None,
        given: States = None,
    ) -> "Figure":
        """The links with their likely labels; or as they are in one context."""
        from bayeszoo.models._drawing import draw_graph
        from bayeszoo.style import PALETTE, short

        check_share("least", least)
        if positions:
            self._nodes.places(list(positions))
        arcs, context, names = (
            self._drawn_arcs(least),
            self._context("given", given),
            self._nodes.names,
        )
        caption, colours = "width is probability; an orange link is void where its label holds", {}
        if (context >= 0).any():
            active = (arc._replace(width=self._active(*arc[:2], context)) for arc in arcs)
            arcs = [
                arc._replace(dashed=arc.width <= _LIKELY) for arc in active if arc.width >= least
            ]
            caption = f"width is probability, given {short(_spelt(dict(given)), 70)}"  # type: ignore[arg-type]
            colours = dict.fromkeys(names[context >= 0], "0.85")
        else:
            texts: dict[frozenset[Any], list[str]] = {}
            for row in self.independences(_LIKELY).itertuples():
                text = f"{short(_spelt(row.context), 40)} ({row.probability:.2f})"
                texts.setdefault(frozenset((row.child, row.parent)), []).append(text)
            for k, arc in enumerate(arcs):
                if own := texts.get(frozenset(arc[:2])):
                    own[_ON_AN_ARC:] = [f"and {len(own) - _ON_AN_ARC} more"] * (
                        len(own) > _ON_AN_ARC
                    )
                    arcs[k] = arc._replace(label="\n".join(own), colour=PALETTE[1])
        return draw_graph(ax, names, arcs, caption=caption, positions=positions, colours=colours)


def _spelt(context: Mapping[Any, Any]) -> str:
    return ", ".join(f"{name}={state}" for name, state in context.items())
