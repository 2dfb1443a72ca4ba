"""Questions to a posterior over networks, and single networks taken from it."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp, softmax

from bayeszoo.datasets.labels import number
from bayeszoo.errors import FitWarning, check_count, notify
from bayeszoo.inference.diagnostics import BAND
from bayeszoo.inference.sampling import generator
from bayeszoo.models.networks._bins import binned
from bayeszoo.models.networks._network import Network
from bayeszoo.models.networks._question import MOST_RESULT_CELLS, Nodes, Question, States
from bayeszoo.models.networks._stack import Networks
from bayeszoo.models.tables._individuals import count_draws, spaced
from bayeszoo.models.tables._table_fit import TableFit

_FEW_DRAWS, _FEW_SHARE = 100, 0.1  # effective ones, below both of which a query warns
_AVERAGED = 100  # draws of the data's gaps or of `ess`, for one graph's tables


class QueryFit(TableFit):
    """A fit whose draws are networks.

    A subclass gives `networks`, drawn from the `_shapes` at the `_pointwise_draws`.
    """

    if TYPE_CHECKING:

        @cached_property
        def networks(self) -> Networks: ...
        def _shapes(self, posterior: xr.Dataset) -> Networks: ...
        def _chosen_dag(self, which: Any) -> np.ndarray: ...

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(self.patterns.items, self.patterns.dtypes)

    @cached_property
    def _all_shapes(self) -> Networks:
        return self._shapes(self._pointwise_draws())

    @cached_property
    def mean_networks(self) -> Networks:
        """The `networks`, each with the posterior mean of its tables.

        A case's probability is linear in each table, so for one new case these are exact.
        """
        return self._all_shapes.normalised(None)

    @property
    def _forecaster(self) -> Self:
        """With the mean tables: drawn ones hardly ever foresee a row that has unseen cells."""
        fit = copy(self)
        fit.networks = self.mean_networks
        return fit

    def _in_terms(self, given: States) -> States:
        """With the numbers of discretized columns turned into their terms."""
        cuts = self.options.get("discretize")
        if not cuts or not isinstance(given, Mapping | pd.Series):
            return given
        labels = dict(given.items())
        for name in labels.keys() & cuts.keys():
            if (value := number(labels[name])) is not None:
                labels[name] = binned(pd.DataFrame({name: [value]}), cuts).iloc[0, 0]
        return labels

    def margin(self, columns: Any, given: Any = None) -> xr.DataArray:
        """See `TableFit.margin`. A column that was discretized may be `given` as a number."""
        return super().margin(columns, self._in_terms(given))

    def _given_case(self, question: Question) -> Networks:
        """The `networks`, with tables that have also learnt from the question's evidence.

        Weighting drawn tables by the evidence's probability gives the same law, but rare evidence
        then leaves a handful of draws. Here only the graphs are left to be weighted.
        """
        rng, counted = self._rng(2), np.ones(len(self._nodes.names), bool)
        counted[list(question.settings)] = False
        if not (question.rows[0, counted] >= 0).any():
            return self.networks
        cases = question.cut(self.mean_networks).completed(rng, question.rows)[0][:, 0]
        return self.networks.having_seen(rng, self._all_shapes, cases, counted)

    def query(self, targets: Any, evidence: States = None, *, do: States = None) -> pd.DataFrame:
        """For a new case, the joint probabilities of the states of one column or several.

        The mean is sum P(targets, evidence) / sum P(evidence) over the posterior, so that networks
        count by how well they foresaw the evidence. The sd and 89% interval are weighted alike.

        Parameters
        ----------
        evidence
            The states that were seen, by column.
        do
            States that are set from outside, which cuts the arcs into their columns. This assumes
            that no common cause is left out. Data that were only observed cannot orient every arc,
            so the answer mixes the directions that they leave open.
        """
        nodes, means = self._nodes, self.mean_networks
        evidence, do = self._in_terms(evidence), self._in_terms(do)
        question = nodes.question(nodes.places(targets), evidence, do)
        nodes.check_size(question, len(means))

        def joint(networks: Networks) -> np.ndarray:
            logs = question.cut(networks).log_joint(question.rows, question.targets)
            return logs.reshape(len(networks), -1)

        logs = joint(means)
        nodes.refuse_impossible(question, logs.max(keepdims=True), evidence)
        shares = softmax(logs)
        weights = shares.sum(1)
        if (effective := 1 / (weights @ weights)) < min(_FEW_DRAWS, _FEW_SHARE * len(weights)):
            notify(
                f"This evidence is so much likelier under a few graphs that only {effective:.0f} "
                f"of {len(weights):,} draws count; take the answer as rough.",
                FitWarning,
            )
        weights, drawn = weights[weights > 0], joint(self._given_case(question))[weights > 0]
        chances, mean = softmax(drawn, 1), shares.sum(0)
        low, high = np.quantile(chances, BAND, 0, weights=weights, method="inverted_cdf")
        sd = np.sqrt(weights @ (chances - mean) ** 2)
        columns = {"mean": mean, "sd": sd, "low": low, "high": high}
        return pd.DataFrame(columns, nodes.index(question.targets))

    def _network_on(self, dag: np.ndarray) -> Networks:
        """One graph with the posterior mean of its tables."""
        posterior = self._pointwise_draws()
        posterior = spaced(posterior, _AVERAGED if {"gaps", "ess"} & set(posterior) else 1)
        dims = "chain", "draw", "parent", "child"
        dags = np.broadcast_to(dag, (posterior.sizes["chain"], posterior.sizes["draw"], *dag.shape))
        means = self._shapes(posterior.assign(dag=(dims, dags))).normalised(None)
        cells = means.cells.reshape(count_draws(posterior), -1)
        return replace(means[:1], cells=logsumexp(cells, 0, 1 / len(cells)))

    def network(self, which: Any = "best") -> Network:
        """One graph, with the posterior mean of its tables, and so without the doubt about either.

        Parameters
        ----------
        which
            "best", "consensus", or a list of arcs.
        """
        return Network.of(self._network_on(self._chosen_dag(which)), self.patterns.dtypes)

    def to_bif(self, path: str | os.PathLike[str], which: Any = "best") -> None:
        """Write one `network` as a BIF file."""
        self.network(which).to_bif(path)

    def to_pyagrum(self, which: Any = "best") -> Any:
        """One `network` as a `pyagrum.BayesNet`."""
        return self.network(which).to_pyagrum()

    def simulate(self, rows: int, *, do: States = None, random_seed: Any = None) -> pd.DataFrame:
        """So many new cases from the posterior predictive law. See `query` for `do`."""
        nodes, means, rng = self._nodes, self.mean_networks, generator(random_seed)
        check_count("rows", rows, 1, 2 * MOST_RESULT_CELLS // len(nodes.names))
        chosen = means[rng.permutation(len(means))[:rows]]
        chosen = nodes.question([], None, self._in_terms(do)).cut(chosen)
        codes = chosen.simulate(rng, -(-rows // len(chosen))).reshape(-1, len(nodes.names))
        return nodes.patterns.table(codes[rng.permutation(len(codes))[:rows]])
