"""A fit of selection, as a law of one clone's counts with its own strengths integrated out."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import gammaln, logsumexp, xlogy

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import first_row
from bayeszoo.errors import InputError, some
from bayeszoo.inference import units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.quadrature import log_marginal
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.genetics._selection.mutations import COUNTS, SHARES
from bayeszoo.models.genetics._selection.resolve import groups_of, resolve
from bayeszoo.models.tables._individuals import spaced
from bayeszoo.models.tables._table_fit import pick

_BLOCK = 50_000  # draws times clones


def log_likelihood(table: pd.DataFrame, strength: np.ndarray) -> np.ndarray:
    """Of the clones' counts, under (..., clone, region) strengths."""
    counts, shares = table[COUNTS].to_numpy(), table[SHARES].to_numpy()
    constant = gammaln(counts.sum(1) + 1) + (xlogy(counts, shares) - gammaln(counts + 1)).sum(1)
    return constant + _log_tilt(counts, shares, strength)


def _log_tilt(counts: np.ndarray, shares: np.ndarray, strength: np.ndarray) -> np.ndarray:
    cdr, fwr = strength[..., 0], strength[..., 1]
    total = shares[:, 0] * np.exp(cdr) + shares[:, 2] * np.exp(fwr) + shares[:, 1::2].sum(1)
    return counts[:, 0] * cdr + counts[:, 2] * fwr - counts.sum(1) * np.log(total)


def chances(shares: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """(..., clone, class)."""
    odds = shares * np.exp(np.insert(strength, [1, 2], 0, axis=-1))
    return odds / odds.sum(-1, keepdims=True)


def _integrated(table: pd.DataFrame, centre: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """(draw, clone), over each clone's two normal effects."""
    counts, shares = table[COUNTS].to_numpy(), table[SHARES].to_numpy()
    total = counts.sum(1)[:, None]

    def derivatives(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = chances(shares, centre + tau * z)[..., ::2]
        spread = (np.eye(2) * tau[..., None] - (tau * p)[..., None, :]) * (total * tau * p)[
            ..., None
        ]
        return tau * (counts[:, ::2] - total * p), spread

    tilt = log_marginal(
        lambda z: _log_tilt(counts, shares, centre + tau * z), derivatives, 0 * centre, np.ones(1)
    )
    return log_likelihood(table, np.zeros((len(table), 2))) + tilt


class ClonesFit(Fit):
    """The hooks of `antigen_selection`. New rows are sequences or counts, like the fitted ones."""

    large = ("z",)

    @cached_property
    def _groups(self) -> pd.Index:
        return pd.Index(self.model.coords["group"], name="group")

    @property
    def _mixed(self) -> bool:
        return self.options["clones"] == "dp"

    def _tau(self) -> np.ndarray:
        return (
            self._variable("tau")
            if "tau" in self.model.named_vars
            else 0 * self._variable("mu")[:, 0]
        )

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """A row for each clone, under the fitted targeting."""
        return resolve(super().new_rows(rows), self.options)[0]

    def _centres(self, draws: np.ndarray, table: pd.DataFrame) -> np.ndarray:
        """(draw, clone, region): the strengths of its group and donor. A new donor's is drawn."""
        names = groups_of(table, self.options["group"])
        if ((member := self._groups.get_indexer(names)) < 0).any():
            raise InputError(
                f"The fitted groups are {some(self._groups)}, but {first_row(member < 0, names)}."
            )
        centres = self._variable("mu")[draws][:, member]
        if "donor_z" in self.model.named_vars:
            z, donor = self._variable("donor_z"), self.options["donor"]
            z = np.hstack([z, self._rng(1).standard_normal((len(z), 1, 2))])[draws]
            own = labels.codes(table, donor, labels.levels(self.data, donor))
            centres = centres + self._variable("donor_sd")[draws, None] * z[:, own]
        return centres

    def _by_component(
        self, draws: np.ndarray, table: pd.DataFrame
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each clone's strengths and its log joint density, by (draw, component, clone)."""
        strength = (
            self._centres(draws, table)[:, None] + self._variable("offsets")[draws][:, :, None]
        )
        with np.errstate(divide="ignore"):
            return strength, np.log(self._variable("weights")[draws])[..., None] + log_likelihood(
                table, strength
            )

    def _pointwise_draws(self) -> xr.Dataset:
        return spaced(self.idata["posterior"].to_dataset(), 1000)

    def thinned(self, cells: int) -> xr.Dataset:
        """A thousand draws or so, since each takes a quadrature."""
        return self._pointwise_draws()

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """See `Fit.pointwise`."""
        table, draws = self.data if rows is None else rows, self._positions(posterior)
        size = max(1, _BLOCK // len(draws))

        def blocks() -> Iterator[np.ndarray]:
            for own in (table.iloc[first : first + size] for first in range(0, len(table), size)):
                if self._mixed:
                    logs = logsumexp(self._by_component(draws, own)[1], axis=1)
                else:
                    logs = _integrated(own, self._centres(draws, own), self._tau()[draws, None])
                yield logs.reshape(posterior.sizes["chain"], -1, len(own))

        return Pointwise(blocks())

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        return "each clone's counts", super().scored()[1]

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of the counts `y` of new clones with these totals and expected shares."""
        table, rng = self.data if rows is None else self.new_rows(rows), generator(random_seed)
        units.check_size(
            "The predictions", posterior := self.idata["posterior"].to_dataset(), 12 * len(table)
        )
        strength = self._centres(draws := self._positions(posterior), table)
        if self._mixed:
            component = pick(rng, self._variable("weights")[:, None].repeat(len(table), 1))
            strength = strength + self._variable("offsets")[draws[:, None], component]
        else:
            strength = strength + self._tau()[:, None] * rng.standard_normal(strength.shape)
        drawn = rng.multinomial(
            table[COUNTS].sum(axis=1), chances(table[SHARES].to_numpy(), strength)
        )
        return xr.Dataset(
            {"y": self._by_draw(drawn, **{"clone": plain_labels(table.index), "class": COUNTS})}
        )

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """Counts, without the places of the real mutations."""
        table = table.drop(columns=["replaced", "silent"], errors="ignore")
        table[COUNTS] = drawn["y"]
        return table
