"""One discrete Bayesian network, with its graph and tables fixed."""

import os
from collections.abc import Hashable, Mapping, Sequence
from graphlib import CycleError
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_table
from bayeszoo.datasets.labels import spelling
from bayeszoo.distributions.network_rows import parents_first
from bayeszoo.errors import InputError, check_count, notify, some
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.sampling import generator
from bayeszoo.models.networks import _files
from bayeszoo.models.networks._question import MOST_RESULT_CELLS, Nodes, States
from bayeszoo.models.networks._rules import arc_text
from bayeszoo.models.networks._stack import Networks
from bayeszoo.models.tables._levels import MOST_LEVELS, categories, label_places

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NODES = 5000

_SLACK, _FILE_SLACK = 1e-6, 2e-3  # in a row's sum; a file may be rounded to three decimals


def _nodes(states: Mapping[Any, pd.Index]) -> Nodes:
    """Checked."""
    if not 0 < len(states) <= MOST_NODES:
        raise InputError(f"A network has from 1 to {MOST_NODES:,} nodes, not {len(states):,}.")
    if len({*map(str, states)}) < len(states):
        raise InputError("Two nodes have names that are spelt alike.")
    dtypes = []
    for name, index in states.items():
        labels = index.tolist()
        distinct = len(labels) == len({*labels}) == len({*map(spelling, labels)})
        if not (distinct and 0 < len(labels) <= MOST_LEVELS) or index.to_flat_index().hasnans:
            raise InputError(
                f"Node {name!r} must have from 1 to {MOST_LEVELS:,} states, each once and none "
                f"missing, unlike [{some(labels, 12)}]."
            )
        dtypes.append(categories(*labels, ordered=getattr(index, "ordered", False)))
    return Nodes(pd.Index(list(states), tupleize_cols=False), dtypes)


def _row_text(nodes: Nodes, parents: Sequence[int], row: int) -> str:
    """The parents' states in a row of a table, for a message."""
    states = np.unravel_index(row, [len(nodes.states[parent]) for parent in parents] or 1)
    pairs = zip(parents, states, strict=False)
    given = ", ".join(f"{nodes.names[p]}={nodes.states[p][state]!r}" for p, state in pairs)
    return given and f" given {given}"


def _family(nodes: Nodes, name: Hashable, table: pd.DataFrame | pd.Series) -> _files.Family:
    """A labelled table, with its rows in order."""
    try:
        values = table.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise InputError(f"The table of {name!r} must hold only numbers.") from None
    if isinstance(table, pd.Series) or (len(table) == 1 and table.index.names == [None]):
        return [], values
    if None in table.index.names:
        raise InputError(f"The index of the table of {name!r} must be named after its parents.")
    parents, codes = nodes.places(list(table.index.names)), []
    for level, parent in enumerate(parents):
        labels, states = table.index.get_level_values(level).tolist(), nodes.states[parent]
        codes.append(label_places(labels, states))
        if min(codes[-1], default=0) < 0:
            raise InputError(
                f"The table of {name!r} has a row for {nodes.names[parent]}="
                f"{labels[np.argmin(codes[-1])]!r}, whose states are {some(states, 30)}."
            )
    shape = [len(nodes.states[parent]) for parent in parents]
    if np.prod(shape, dtype=float) > MOST_RESULT_CELLS:
        raise InputError(f"The table of {name!r} has too many parents.")
    rows = np.ravel_multi_index(np.array(codes, np.int64), shape)
    times = np.bincount(rows, minlength=np.prod(shape))
    for row in np.flatnonzero(times != 1)[:1].tolist():
        given = _row_text(nodes, parents, row)
        raise InputError(f"The table of {name!r} has {times[row]} rows{given}, and needs one.")
    return parents, values[rows.argsort()]


def _stacked(nodes: Nodes, families: Sequence[_files.Family], slack: float) -> Networks:
    """With each row checked, and scaled to sum to exactly 1."""
    dag, chances, rounded = np.zeros((len(families), len(families)), bool), [], []
    for child, (parents, values) in enumerate(families):
        shape = [len(nodes.states[node]) for node in (*parents, child)]
        rows, name = values.reshape(-1, shape[-1]), nodes.names[child]
        sums, proper = rows.sum(1), ((rows >= 0) & np.isfinite(rows)).all(1)
        for row in np.flatnonzero(~(proper & (np.abs(sums - 1) <= slack)))[:1].tolist():
            fault = f"sum to {sums[row]:.8g}, not 1"
            raise InputError(
                f"The probabilities of {name!r}{_row_text(nodes, parents, row)} "
                f"{fault if proper[row] else 'are not all there, or not all between 0 and 1'}."
            )
        rounded += [name] * bool(np.abs(sums - 1).max() > 100 * _SLACK)
        dag[parents, child] = True
        table = (rows / sums[:, None]).reshape(shape)
        chances.append(table.transpose(*np.argsort(parents), -1)[None])
    try:
        parents_first(dag)
    except CycleError as error:
        raise InputError(
            f"The graph has a cycle: {arc_text(nodes.names, error.args[1])}."
        ) from None
    if rounded:
        notify(f"Rounded probabilities of {some(rounded)} are scaled to sum to 1.")
    return Networks.of_tables(nodes.names, dag, chances)


class Network:
    """A discrete Bayesian network, to query, simulate, draw or save. Every answer is exact.

    Parameters
    ----------
    tables
        Each node's probabilities. Those of a node with no parents are a dict or Series by state.
        Any other node has a DataFrame with a column for each of its states, and a row for each
        combination of its parents' states, whose index levels are named after the parents.

    Attributes
    ----------
    stack
        The same network as arrays.
    """

    def __init__(self, tables: Mapping[Any, Any]) -> None:
        if not isinstance(tables, Mapping):
            raise InputError(
                "A network takes a dict of its nodes' tables; a file goes to from_bif."
            )
        labelled = {}
        for name, table in tables.items():
            labelled[name] = pd.Series(dict(table)) if isinstance(table, Mapping) else table
            if not isinstance(labelled[name], pd.Series | pd.DataFrame):
                raise InputError(f"The table of {name!r} must be a dict, Series or DataFrame.")
        self._nodes = nodes = _nodes({name: table.axes[-1] for name, table in labelled.items()})
        families = [_family(nodes, name, table) for name, table in labelled.items()]
        self.stack = _stacked(nodes, families, _SLACK)

    @classmethod
    def of(cls, stack: Networks, dtypes: Sequence[pd.CategoricalDtype]) -> Self:
        """The one network in a stack, with each node's states."""
        if len(stack) != 1 or stack.sizes.tolist() != [len(d.categories) for d in dtypes]:
            raise ValueError("The stack must hold one network, with these states.")
        network = object.__new__(cls)
        network.stack, network._nodes = Networks.joined([stack]), Nodes(stack.names, list(dtypes))
        return network

    @classmethod
    def _of_parts(cls, states: Mapping[Any, list[Any]], families: list[_files.Family]) -> Self:
        nodes = _nodes({name: pd.Index(s, tupleize_cols=False) for name, s in states.items()})
        return cls.of(_stacked(nodes, families, _FILE_SLACK), nodes.dtypes)

    @classmethod
    def from_bif(cls, path: str | os.PathLike[str]) -> Self:
        """Read a BIF file, or by its suffix XMLBIF or Hugin's NET; any may be gzipped."""
        return cls._of_parts(*_files.read(path))

    @classmethod
    def from_pyagrum(cls, network: Any) -> Self:
        """A copy of a `pyagrum.BayesNet`."""
        return cls._of_parts(*_files.parts(network))

    @property
    def nodes(self) -> pd.Index:
        """Their names, in the order in which they were declared."""
        return self._nodes.names

    @property
    def dtypes(self) -> list[pd.CategoricalDtype]:
        """Of the nodes' columns in a table."""
        return list(self._nodes.dtypes)

    @property
    def states(self) -> dict[Hashable, pd.Index]:
        """By node."""
        return {name: d.categories for name, d in zip(self.nodes, self.dtypes, strict=True)}

    @property
    def dag(self) -> pd.DataFrame:
        """Whether there is an arc, with parents as rows and children as columns."""
        names = self.nodes
        return pd.DataFrame(self.stack.dag(0), names.rename("parent"), names.rename("child"))

    @property
    def arcs(self) -> list[tuple[Hashable, Hashable]]:
        """Pairs of a parent and its child."""
        names = self.nodes.tolist()
        return [(names[parent], names[child]) for parent, child in np.argwhere(self.stack.dag(0))]

    def table(self, node: Hashable) -> pd.DataFrame | pd.Series:
        """A node's probabilities, in the form that `Network` takes."""
        child = self._nodes.place(node)
        chances, states = np.exp(self.stack.table(0, child)), self._nodes.index([child])
        if not (parents := self.stack.family(0, child).tolist()):
            return pd.Series(chances, states, name="probability")
        return pd.DataFrame(chances.reshape(-1, len(states)), self._nodes.index(parents), states)

    def query(
        self, targets: Any, evidence: States | pd.DataFrame = None, *, do: States = None
    ) -> pd.Series | pd.DataFrame:
        """The joint probabilities of the states of one node or several.

        Parameters
        ----------
        evidence
            The states that were seen, by node. A table, which may have gaps, gives a row of
            probabilities for each of its rows.
        do
            States that are set from outside, which cuts the arcs into their nodes. This is the
            effect of an action only if the arcs are causes, and no common cause is left out.
        """
        question = self._nodes.question(self._nodes.places(targets), evidence, do, several=True)
        self._nodes.check_size(question)
        logs = question.cut(self.stack).log_joint(question.rows, question.targets)[0]
        index = self._nodes.index(question.targets)
        logs = logs.reshape(len(logs), len(index))
        self._nodes.refuse_impossible(question, top := logs.max(1), evidence)
        chances = np.exp(logs - top[:, None])
        chances /= chances.sum(1, keepdims=True)
        if isinstance(evidence, pd.DataFrame):
            return pd.DataFrame(chances, evidence.index, index)
        return pd.Series(chances[0], index, name="probability")

    def probability(self, states: States, evidence: States = None, *, do: States = None) -> float:
        """The probability that some nodes have these `states`. See `query` for the rest."""
        asked = self._nodes.codes("states", states)
        question = self._nodes.question(list(asked), evidence, do)
        rows = question.rows.repeat(2, 0)
        rows[1, list(asked)] = list(asked.values())
        logs = question.cut(self.stack).log_probabilities(rows)[0]
        self._nodes.refuse_impossible(question, logs[:1], evidence)
        return min(1.0, float(np.exp(logs[1] - logs[0])))

    def most_probable(
        self, evidence: States = None, targets: Any = None, *, do: States = None
    ) -> pd.Series:
        """The jointly likeliest states of `targets`, with the other unknown nodes summed out.

        By default the targets are all the unknown nodes, which gives the most probable explanation.
        See `query` for the rest.
        """
        nodes = [] if targets is None else self._nodes.places(targets)
        question = self._nodes.question(nodes, evidence, do)
        nodes = nodes or np.flatnonzero(question.rows[0] < 0).tolist()
        states, logs = question.cut(self.stack).most_probable(question.rows, nodes)
        self._nodes.refuse_impossible(question, logs[0], evidence)
        labels = [self._nodes.states[n][v] for n, v in zip(nodes, states[0, 0], strict=True)]
        return pd.Series(labels, self.nodes[nodes], object, "state")

    def score(self, rows: Any) -> pd.Series:
        """Each row's log probability, with its gaps summed out; -inf if it cannot occur."""
        names = [name for name in self.nodes if isinstance(name, str)]
        table = as_table(rows, names, names)
        codes, place, _ = distinct_rows(self._nodes.patterns.like(table))
        return pd.Series(self.stack.log_probabilities(codes)[0, place], table.index, name="score")

    def simulate(self, rows: int, *, do: States = None, random_seed: Any = None) -> pd.DataFrame:
        """So many independent cases, as Categoricals. See `query` for `do`."""
        check_count("rows", rows, 1, 5 * MOST_RESULT_CELLS // len(self.nodes))
        stack = self._nodes.question([], None, do).cut(self.stack)
        return self._nodes.patterns.table(stack.simulate(generator(random_seed), rows)[0])

    def to_bif(self, path: str | os.PathLike[str]) -> None:
        """Write a BIF file. Names that it cannot hold are respelt, and `from_bif` restores them."""
        _files.write(Path(path), self.stack, self._nodes.states)

    def to_pyagrum(self) -> Any:
        """A `pyagrum.BayesNet`, in which all names and states are text."""
        states = [[*map(str, labels)] for labels in self._nodes.states]
        return _files.to_pyagrum(self.stack, [*map(str, self.nodes)], states)

    def to_networkx(self) -> "nx.DiGraph":
        """The graph, in which each node has the attribute "states"."""
        import networkx as nx

        graph = nx.DiGraph()
        for name, states in self.states.items():
            graph.add_node(name, states=states.tolist())
        graph.add_edges_from(self.arcs)
        return graph

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the graph, with parents above their children."""
        from bayeszoo.models._drawing import Arc, draw_graph

        arcs = [Arc(parent, child, 0.4) for parent, child in self.arcs]
        return draw_graph(ax, self.nodes.tolist(), arcs, caption=self._size())

    def _size(self) -> str:
        free = (self.stack.table_sizes // self.stack.sizes * (self.stack.sizes - 1)).sum()
        return f"nodes: {len(self.nodes):,}, arcs: {len(self.arcs):,}, parameters: {free:,}"

    def __repr__(self) -> str:
        return f"Network({self._size()})"


from_bif = Network.from_bif
