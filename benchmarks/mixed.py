"""The mixed-type tables of the GLFM authors, with some of their cells hidden."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import bayeszoo as bz

TABLES = ("prostate", "german_credit", "biodegradation", "counties", "wine_quality")

_SPREAD = 0.001
_NOT_MEASURED = ["county", "msa", "pmsa"]
_RETYPED = {"biodegradation": {"x40": "count", "x41": "count"}}  # whole numbers, mostly 0
_ORDERS = {
    "pf": [
        "normal activity",
        "in bed less than half daytime",
        "in bed more than half daytime",
        "confined to bed",
    ]
}


class Case(NamedTuple):
    """A table, whose ordinal and categorical columns have the category dtype."""

    truth: pd.DataFrame
    types: dict[str, str]
    hidden: np.ndarray  # (row, column) bool

    @property
    def shown(self):
        return self.truth.mask(self.hidden)

    def codes(self, table):
        """A table like this one as (row, column) floats, with each label as its position."""
        columns = [
            pd.Series(truth.cat.categories.get_indexer(table[name])).replace(-1, np.nan)
            if truth.dtype == "category"
            else table[name]
            for name, truth in self.truth.items()
        ]
        return np.column_stack([column.to_numpy(float) for column in columns])

    def levels(self):
        """By position, how many levels each categorical column has."""
        return {
            j: len(self.truth[name].cat.categories)
            for j, (name, kind) in enumerate(self.types.items())
            if kind == "categorical"
        }

    def bins(self, j, whole=False):
        """A column's distinct values, and the edges halfway between them.

        With `whole`, the edges are for a model that rounds down: the first count of the next bin.
        """
        values = self.truth.iloc[:, j].dropna()
        distinct = np.unique(values.cat.codes if values.dtype == "category" else values) * 1.0
        halfway = (distinct[1:] + distinct[:-1]) / 2
        return distinct, np.floor(halfway) + 1 if whole else halfway

    def score(self, probabilities):
        """The mean log probability of the hidden cells' `bins`, from a (row, column) array.

        Bins make densities, point masses and transforms comparable. A small share of every
        forecast is spread evenly over them, so that no cell scores minus infinity.
        """
        even = 1 / self.truth.nunique().to_numpy()
        return np.log(((1 - _SPREAD) * probabilities + _SPREAD * even)[self.hidden]).mean()

    def fit(self, **options):
        """`glfm` on the cells that are shown."""
        common = {"cores": 1, "random_seed": 1, "progressbar": False}
        # A column's only zeros may all be hidden, so their limit is declared.
        columns = {name: self.truth[name] for name, k in self.types.items() if k == "positive"}
        limits = {name: x[x > 0].min() / 2 for name, x in columns.items() if (x == 0).any()}
        return bz.fit("glfm", self.shown, types=self.types, limits=limits, **common | options)


def load(folder, table, share):
    """`folder` holds `<table>.csv.gz`, and `column_types.csv.gz` with table, column and type."""
    truth = pd.read_csv(folder / f"{table}.csv.gz").drop(columns=_NOT_MEASURED, errors="ignore")
    given = pd.read_csv(folder / "column_types.csv.gz", index_col=["table", "column"])["type"]
    types = {name: given[table, name] for name in truth} | _RETYPED.get(table, {})
    for name, kind in types.items():
        if kind in ("ordinal", "categorical"):
            truth[name] = pd.Categorical(truth[name], _ORDERS.get(name), kind == "ordinal")
    hidden = np.random.default_rng(0).random(truth.shape) < share
    return Case(truth, types, hidden & truth.notna().to_numpy())
