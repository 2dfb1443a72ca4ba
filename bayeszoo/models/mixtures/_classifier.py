"""Classification by one mixture a class."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayeszoo.datasets.columns import as_list, as_table, column
from bayeszoo.errors import InputError
from bayeszoo.inference.fitting import fit
from bayeszoo.inference.sampling import generator
from bayeszoo.models.mixtures._table import resolve


class MixtureClassifier:
    """Bayes' rule over one Pitman-Yor mixture for each class. The formulation is ours.

    The classes' own probabilities have a uniform Dirichlet prior.

    Parameters
    ----------
    outcome
        The column of class labels.
    columns
        The measurements; by default every other numeric column.
    **options
        Passed to `bayeszoo.fit` for each class.

    Attributes
    ----------
    fits
        Each class's mixture.
    """

    def __init__(
        self,
        data: Any,
        *,
        outcome: Hashable,
        columns: Any = None,
        random_seed: Any = None,
        **options: Any,
    ) -> None:
        table = as_table(data, [outcome, *as_list(columns)])
        classes = column(table, outcome)
        if classes.isna().any():
            raise InputError(f"Column {outcome!r} has no class in row {classes.isna().idxmax()!r}.")
        # One rounding for all classes, so that their densities are comparable.
        asked = {"columns": columns, "resolution": options.pop("resolution", None)}
        table, shared = resolve(table.drop(columns=[outcome]), asked)
        # A class is itself a cluster of the whole table, so the priors are scaled to the whole.
        scaling = {"centre": table.mean(), "scale": table.std(ddof=0)}
        priors = {name: values.to_numpy().squeeze() for name, values in scaling.items()}
        options["priors"] = priors | dict(options.get("priors") or {})
        groups = dict(list(table.groupby(classes.to_numpy())))
        self.fits = {}
        for (label, rows), rng in zip(
            groups.items(), generator(random_seed).spawn(len(groups)), strict=True
        ):
            try:
                self.fits[label] = fit(
                    "pitman_yor_mixture", rows, random_seed=rng, **shared, **options
                )
            except InputError as error:
                raise InputError(f"In class {label!r}: {error}") from None

    def probabilities(self, rows: Any) -> pd.DataFrame:
        """The probability of each class, for each of `rows`."""
        joint = pd.DataFrame(
            {c: f.score(rows) + np.log(len(f.data) + 1) for c, f in self.fits.items()}
        )
        return pd.DataFrame(softmax(joint, axis=1), joint.index, joint.columns)

    def predict(self, rows: Any) -> pd.Series:
        """The most probable class of each of `rows`."""
        return self.probabilities(rows).idxmax(axis=1).rename("class")
