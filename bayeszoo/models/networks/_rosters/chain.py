"""The posterior of the chain over rules: what a fit knows of strings, and nothing of rosters."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOO

from bayeszoo.datasets.columns import column, first_row
from bayeszoo.datasets.labels import codes, spelling
from bayeszoo.errors import InputError, some
from bayeszoo.inference import criteria, units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.rosters.rules import RULES
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.conjugate import Tables

if TYPE_CHECKING:
    from bayeszoo.inference.recipe import Recipe

_TABLES = ("first", "transition")


def shapes_of(model: pm.Model) -> np.ndarray:
    """The (row, rule) Dirichlet shapes given the strings in the graph; with none, the prior's."""
    shapes = Tables(model, initial_point(model)).posterior(recheck=False)
    if shapes.keys() != {*_TABLES}:
        raise InputError(
            "The search learns by counting, so 'first' and 'transition' must keep Dirichlet priors "
            "and 'concentration' must be a number."
        )
    return np.vstack([shapes[name].reshape(-1, len(RULES)) for name in _TABLES])


def hold(model: pm.Model, strings: np.ndarray) -> None:
    """Make these the graph's observations."""
    model.set_data("strings", strings.astype(np.int32), {"string": np.arange(len(strings))})


def _rows(strings: np.ndarray) -> np.ndarray:
    """The row of the chain from which each rule was drawn."""
    later = 1 + len(RULES) * np.arange(strings.shape[1] - 1) + strings[:, :-1]
    return np.pad(later, [(0, 0), (1, 0)])


def _chances(posterior: xr.Dataset) -> np.ndarray:
    """(chain, draw, row, rule)."""
    tables = [posterior[name].values for name in _TABLES]
    return np.concatenate([t.reshape(*t.shape[:2], -1, len(RULES)) for t in tables], axis=2)


class ChainFit(Fit):
    """The last generation's posterior. Its units are the promising strings that it counted."""

    def __init__(
        self, recipe: "Recipe", model: pm.Model, idata: xr.DataTree, run: Mapping[str, Any]
    ) -> None:
        super().__init__(recipe, model, idata, run)
        self._strings = np.asarray(idata["constant_data"]["strings"], np.int64)
        self._nurses = pd.Index(self.data["nurse"], name="nurse")
        hold(model, self._strings)

    def _allow(self, verb: str = "") -> None:
        if not len(self._strings):
            raise InputError(f"Solver {self.options['solver']!r} learns no rules; 'boa' does.")

    def quantities(self) -> xr.Dataset:
        """Each nurse's chance of each rule, whatever the rules before it."""
        first, transition = (self._variable(name) for name in _TABLES)
        chances = [first]
        for table in transition.swapaxes(0, 1):
            chances.append(np.einsum("dp,dpr->dr", chances[-1], table))
        coords = {"nurse": plain_labels(self._nurses), "rule": list(RULES)}
        return self._by_draw(np.stack(chances, 1), **coords).to_dataset(name="rule_probability")

    def rule_probabilities(self) -> pd.DataFrame:
        """By nurse, the posterior mean chance of each rule."""
        self._allow()
        return self.quantities()["rule_probability"].mean(("chain", "draw")).to_pandas()

    def strings(self) -> pd.DataFrame:
        """The last promising strings: a rule for each nurse. `score` takes such a table."""
        self._allow()
        table = pd.DataFrame(np.array(RULES)[self._strings], columns=self._nurses)
        return table.rename_axis("string")

    def _coded(self, rows: pd.DataFrame) -> np.ndarray:
        rows = rows.rename(columns=spelling)
        strings = np.column_stack([codes(rows, nurse, RULES) for nurse in self._nurses])
        for i in np.flatnonzero((strings < 0).any(0)):
            cells = column(rows, self._nurses[i])
            raise InputError(
                f"Column {cells.name!r} must hold the rules {some(RULES)}, but "
                f"{first_row(strings[:, i] < 0, cells)}."
            )
        return strings

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each string's log probability under the chain."""
        strings = self._strings if rows is None else self._coded(rows)
        # A rule that was never counted can have a chance that underflows.
        logs = np.log(np.maximum(_chances(posterior), np.finfo(float).tiny))
        pairs = zip(_rows(strings).T, strings.T, strict=True)
        return Pointwise(iter([np.asarray(sum(logs[:, :, row, rule] for row, rule in pairs))]))

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """A fresh string under each draw for each of the `rows`, as places in `RULES`."""
        self._allow()
        labels = range(len(self._strings)) if rows is None else self.new_rows(rows).index
        posterior, rng = self.idata["posterior"].to_dataset(), generator(random_seed)
        units.check_size("The predictions", posterior, len(labels) * len(self._nurses))
        below = _chances(posterior).cumsum(-1)[..., :-1]
        below = below.reshape(-1, *below.shape[2:])
        strings = np.zeros((len(below), len(labels), len(self._nurses)), np.int8)
        draw, row = np.ogrid[: len(below), : len(labels)][0], np.zeros(len(labels), int)
        for nurse in range(len(self._nurses)):
            rule = (below[draw, row] <= rng.random((len(below), len(labels), 1))).sum(-1)
            strings[..., nurse], row = rule, 1 + len(RULES) * nurse + rule
        coords = {"string": plain_labels(labels), "nurse": plain_labels(self._nurses)}
        return self._by_draw(strings, **coords).to_dataset(name="rule")

    def loo(self) -> ELPDData:
        """Exact leave-one-out over the strings, by counting. Each Pareto k is given as 0.

        It only describes the last generation: selected strings are not independent data.
        """
        labels, shapes, rows = self.units(), shapes_of(self.model), _rows(self._strings)
        own, total = shapes[rows, self._strings], shapes.sum(1)[rows]
        left_out, fitted = (np.log((own - n) / (total - n)).sum(1) for n in (1, 0))
        k = labels.copy(data=np.zeros(labels.size)).rename("pareto_k")
        sizes = self.idata["posterior"].sizes
        draws = sizes["chain"] * sizes["draw"]
        return criteria.estimate(
            ELPDDataLOO, left_out, fitted, labels, draws, good_k=0.7, pareto_k=k
        )

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> ELPDData:
        """Refused: a refit would search again, and select other strings."""
        raise InputError(f"{self.name} has no k-fold, as a refit selects other strings; use loo.")
