"""A fitted classifier: decisions, probabilities, blankets, and how well it does."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.columns import column
from bayeszoo.datasets.labels import distinct
from bayeszoo.errors import FitWarning, InputError, check_count, check_share, notify, some
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.units import check_size
from bayeszoo.models.networks import _decision
from bayeszoo.models.networks._conditional import ConditionalFit
from bayeszoo.models.networks._fit import NetworkFit
from bayeszoo.models.networks._multidim.graphs import SEARCHES, class_positions
from bayeszoo.models.networks._stack import Networks
from bayeszoo.models.tables._counts import counts
from bayeszoo.models.tables._individuals import spaced
from bayeszoo.models.tables._levels import UNKNOWN, label_places
from bayeszoo.models.tables._table_fit import _axis

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.figure import Figure

_MOST_LABELINGS = 100
_WIDE = 50  # columns


class MultiDimFit(ConditionalFit, NetworkFit):
    """A posterior over networks, which predicts and is judged by the classes given the features.

    New `rows` need only the features. By default they are the fitted rows.
    """

    multimodal = True

    def longest_run(self) -> int:
        """See `Fit.longest_run`. On a wide table, a long run hardly changes the predictions."""
        return 4 if len(self.patterns.items) > _WIDE else super().longest_run()

    @cached_property
    def targets(self) -> list[int]:
        """The classes' positions among the items."""
        return class_positions(self.patterns, self.options)

    @property
    def classes(self) -> dict[Any, pd.Index]:
        """Each class's labels."""
        return {self.patterns.items[k]: self.patterns.outcomes[k] for k in self.targets}

    def _mixture_at(self, posterior: xr.Dataset) -> tuple[Networks, np.ndarray]:
        """The draws' graphs with their mean tables, which predict one row exactly; and shares."""
        networks = self._shapes(posterior).normalised(None)
        if "ess" in posterior or (self.patterns.codes < 0).any():  # then equal graphs differ
            return networks, np.ones(len(networks))
        _, place, shares = distinct_rows(networks.parents.reshape(len(networks), -1))
        return networks[np.unique(place, return_index=True)[1]], shares

    @cached_property
    def _deciding_draws(self) -> xr.Dataset:
        draws = int(np.clip(10_000 // len(self.patterns.items), 100, 1000))
        return spaced(self._pointwise_draws(), draws)

    @cached_property
    def _mixture(self) -> tuple[Networks, np.ndarray]:
        return self._mixture_at(self._deciding_draws)

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """See `Fit.new_rows`. A feature's state that was not fitted becomes a missing cell."""
        features, patterns = self.options["covariates"], self.patterns
        if isinstance(rows, np.ndarray | list) and np.shape(rows)[1:] == (len(features),):
            rows = pd.DataFrame(rows, columns=features)
        table, unseen = super().new_rows(rows), []
        for name in (name for name in features if name not in (self.options["discretize"] or ())):
            places, found = distinct(cells := column(table, name))
            known = patterns.outcomes[patterns.items.get_loc(name)]
            if (new := np.flatnonzero(np.equal(label_places(found, known.tolist()), UNKNOWN))).size:
                table[name] = cells.astype(object).mask(np.isin(places, new))
                unseen += [f"{name}={found[k]}" for k in new]
        if unseen:
            notify(f"States that were not fitted are taken to be missing: {some(unseen)}.")
        return table

    def _asked(self, rows: Any) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """The rows' distinct features as codes, each row's place among them, and its label."""
        table = (self.data if rows is None else self.new_rows(rows)).copy(deep=False)
        for name in self.classes:
            table[name] = np.nan
        return *distinct_rows(self.patterns.like(table))[:2], table.index

    def _labelled(self, codes: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """(row, class) codes as Categoricals."""
        columns = {
            self.patterns.items[k]: pd.Categorical.from_codes(own, dtype=self.patterns.dtypes[k])
            for k, own in zip(self.targets, codes.T, strict=True)
        }
        return pd.DataFrame(columns, index)

    def classify(self, rows: Any = None, decision: _decision.Decision = "joint") -> pd.DataFrame:
        """A label for each row and class. Missing features are summed out.

        If there are too many labelings and graphs to try them all, the joint decision is the best
        of the graphs' own and their neighbours, and the table's corner says "approximate".

        Parameters
        ----------
        decision
            "joint" is the likeliest labeling, which gets the most rows wholly right. "marginal" is
            each class's likeliest label, which gets the most cells right.
        """
        (codes, place, index), (networks, shares) = self._asked(rows), self._mixture
        decided = _decision.decide(networks, codes, self.targets, decision, shares)
        table = self._labelled(decided[place], index)
        return self._marked(table, codes) if decision == "joint" and len(networks) > 1 else table

    def _marked(self, table: pd.DataFrame, codes: np.ndarray) -> pd.DataFrame:
        exact = _decision.is_listed(self._mixture[0], self.targets, codes)
        return table if exact else table.rename_axis(columns="approximate")

    def probabilities(self, rows: Any = None) -> pd.DataFrame:
        """Each row's probability of each label, in columns by class and label."""
        (codes, place, index), (networks, shares) = self._asked(rows), self._mixture
        tables = _decision.class_probabilities(networks, codes, self.targets, shares)
        pairs = [(name, label) for name, labels in self.classes.items() for label in labels]
        columns = pd.MultiIndex.from_tuples(pairs, names=["class", "label"])
        return pd.DataFrame(np.hstack(tables)[place], index, columns)

    def labelings(self, rows: Any = None, top: int = 3) -> pd.DataFrame:
        """Each row's `top` joint labelings, with their probabilities, by row and rank.

        If the table's corner says "approximate", as for `classify`, a likelier one may be missing.
        """
        check_count("top", top, 1, _MOST_LABELINGS)
        (codes, place, index), (networks, shares) = self._asked(rows), self._mixture
        states, logs = _decision.labelings(networks, codes, self.targets, top, shares)
        logs -= _decision.log_features(networks, codes, self.targets, shares)[:, None]
        ranks = range(1, logs.shape[1] + 1)
        index = pd.MultiIndex.from_product([index.to_flat_index(), ranks], names=["row", "rank"])
        table = self._labelled(states[place].reshape(len(index), -1), index)
        table.insert(table.shape[1], "probability", np.exp(logs[place]).ravel(), True)
        return self._marked(table, codes)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Under each of about 1,000 draws, the classes drawn given each row's features.

        For one answer a row, see `classify`.
        """
        codes, place, index = self._asked(rows)
        labels = {self.unit: plain_labels(index)}
        if rows is None:
            place, labels = place[self._rows_of_individuals()], dict(self.units().coords)  # type: ignore[arg-type]
        posterior = spaced(self._pointwise_draws(), 1000)
        check_size("The predictions", posterior, len(place) * len(self.targets))
        networks, dims = self._networks_at(posterior), ("chain", "draw", self.unit)
        drawn = _decision.draw_classes(generator(random_seed), networks, codes[place], self.targets)
        drawn = drawn.reshape(posterior.sizes["chain"], -1, *drawn.shape[1:])
        variables = {
            _axis(name): (dims, known.to_numpy()[drawn[..., k]])
            for k, (name, known) in enumerate(self.classes.items())
        }
        return xr.Dataset(variables, {dim: posterior[dim] for dim in dims[:2]} | labels)

    @property
    def _forecaster(self) -> Self:
        return self

    def _log_terms(self, posterior: xr.Dataset, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        networks = self._networks_at(posterior)
        joint = networks.log_probabilities(codes)
        features = _decision.each_log_features(networks, codes, self.targets)
        return np.where((codes[:, self.targets] < 0).all(1), 0, joint - features), joint

    def _blocks(self, posterior: xr.Dataset, codes: np.ndarray) -> Iterator[np.ndarray]:
        """The mixture's own terms, which are free of the noise in the tables' draws."""
        networks, shares = self._mixture
        both, features = (
            _decision.log_features(networks, codes, hidden, shares) for hidden in ([], self.targets)
        )
        yield (both - features)[None, None]

    def _judged(self, rows: Any) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        """The rows, their (row, class) true codes, and how many individuals each stands for."""
        table, weights = self.data if rows is None else self.new_rows(rows), self.options["weights"]
        truth = self.patterns.like(table)[:, self.targets]
        repeats = counts(table, weights if weights in table.columns else None)
        if not repeats @ (truth >= 0).all(1):
            raise InputError("None of the rows has all its classes, so there is nothing to judge.")
        return table, truth, repeats

    def _decided(self, table: pd.DataFrame, decision: _decision.Decision) -> np.ndarray:
        return np.column_stack([own.cat.codes for _, own in self.classify(table, decision).items()])

    def accuracy(self, rows: Any = None, decision: _decision.Decision = "joint") -> pd.Series:
        """The shares that `classify` gets right: of labels ("mean"), and of whole rows ("global").

        Only known labels, and rows that have them all, count. On the fitted rows both are too high.
        """
        table, truth, repeats = self._judged(rows)
        right, known = self._decided(table, decision) == truth, truth >= 0
        shares = {
            "mean": repeats @ right.sum(1) / (repeats @ known.sum(1)),
            "global": repeats @ right.all(1) / (repeats @ known.all(1)),
        }
        return pd.Series(shares, name="accuracy")

    def confusion(
        self, rows: Any = None, decision: _decision.Decision = "joint"
    ) -> dict[Any, pd.DataFrame]:
        """For each class, the individuals counted by their true label and the decided one."""
        table, truth, repeats = self._judged(rows)
        decided, tables = self._decided(table, decision), {}
        for k, (name, labels) in enumerate(self.classes.items()):
            cells = np.zeros((len(labels) + 1, len(labels)), np.int64)  # the last row is unlabelled
            np.add.at(cells, (truth[:, k], decided[:, k]), repeats)
            tables[name] = pd.DataFrame(cells[:-1], labels.rename("true"), labels.rename("decided"))
        return tables

    def blankets(self, least: float = 0.5) -> pd.DataFrame:
        """By class, the columns that are in its Markov blanket with at least this probability.

        Beside it are the probabilities of being its parent, its child, and a child's other parent.
        """
        if least != 0:
            check_share("least", least)
        dags, names, tables = self.dags, self.patterns.items.rename("member"), {}
        for name, k in zip(self.classes, self.targets, strict=True):
            ever = dags[:, k].any(0)
            spouse = (dags[:, :, ever] & dags[:, None, k, ever]).any(-1)
            roles = {"parent": dags[:, :, k], "child": dags[:, k], "spouse": spouse}
            roles = {"probability": np.any(list(roles.values()), axis=0)} | roles
            table = pd.DataFrame({role: flags.mean(0) for role, flags in roles.items()}, names)
            table = table[(table["probability"] >= least) & (names != name)]
            tables[name] = table.sort_values("probability", ascending=False, kind="stable")
        return pd.concat(tables, names=["class"])

    def _criterion(self, ordinary: Any, by_joint: Any) -> "ELPDData":
        criterion = super()._criterion(ordinary, by_joint)
        if search := SEARCHES.get(self.options["structure"]):
            criterion.warning = True
            notify(
                f"{search} chose the graph on these rows, so LOO and WAIC are optimistic; k-fold "
                "repeats the search: fit.kfold(), or ic='kfold' in compare.",
                FitWarning,
            )
        return criterion

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Refit, and repeat any search, without each of `folds` shares of the individuals."""
        options = self.options | ({"dag": None} if self.options["structure"] in SEARCHES else {})
        fit = type(self)(replace(self.recipe, options=options), self.model, self.idata, self.run)
        return ConditionalFit.kfold(fit, folds, random_seed=random_seed, executor=executor)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """How the graph was found, and the size of each class's blanket."""
        from bayeszoo.models.networks._multidim.notes import findings

        return findings(self)

    def _plots(self) -> dict[str, Callable[..., "Figure"]]:
        from bayeszoo.models.networks._multidim.plots import PLOTS

        return super()._plots() | PLOTS
