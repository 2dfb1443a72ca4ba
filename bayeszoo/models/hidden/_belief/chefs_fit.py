"""What can be asked of a fitted network of chefs."""

from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo.datasets.columns import as_list
from bayeszoo.inference import units
from bayeszoo.models.hidden._belief.fit import BeliefFit, ancestry, relations

_PRIOR_DRAWS = 4000


class ChefsFit(BeliefFit):
    """A belief network whose columns may be each other's parents."""

    def _links(self) -> dict[str, np.ndarray]:
        return super()._links() | {"{} -> {}": self._edges[:, : self._visible, : self._visible]}

    def edges(self) -> pd.DataFrame:
        """The probability of each edge between columns."""
        return self._by_pair(self._edges[:, : self._visible, : self._visible], "parent", "child")

    def ancestors(self) -> pd.DataFrame:
        """The probability of a path from one column to another, through any units."""
        return self._by_pair(self._paths[:, : self._visible], "ancestor", "descendant")

    def precedes(self) -> pd.DataFrame:
        """The probability that one column has the higher reputation."""
        rank = self._variable("reputation")[:, : self._visible].copy()
        for option, pin in {"inputs": 1, "outputs": 0}.items():
            rank[:, self.data.columns.isin(as_list(self.options[option]))] = pin
        return self._by_pair(rank[:, :, None] > rank[:, None], "earlier", "later")

    @cached_property
    def _prior_relations(self) -> np.ndarray:
        edges = pm.draw(self.model["edges"], _PRIOR_DRAWS, self._rng(1), **units.FORWARD)
        return relations(ancestry(edges, self._visible))

    def independence(self) -> pd.DataFrame:
        """For each pair of columns: the `probability` that no path or common ancestor joins them.

        `bayes_factor` is the odds of that over its `prior` odds. Where no draw, or every draw, has
        the pair apart, it counts half a draw on the other side and is only a `bound`.
        """
        pairs, names = np.triu_indices(self._visible, 1), self.data.columns
        apart = [~draws[:, *pairs] for draws in (relations(self._paths), self._prior_relations)]
        posterior, prior = (draws.mean(0) for draws in apart)
        odds, prior_odds = (
            np.maximum(draws.sum(0), 0.5) / np.maximum((~draws).sum(0), 0.5) for draws in apart
        )
        factor = np.where(prior % 1 > 0, odds / prior_odds, np.nan)
        index = pd.MultiIndex.from_arrays(
            [names[side] for side in pairs], names=["column", "other"]
        )
        table = {"probability": posterior, "prior": prior, "bayes_factor": factor}
        return pd.DataFrame(table | {"bound": posterior % 1 == 0}, index)
