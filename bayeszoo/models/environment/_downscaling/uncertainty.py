"""The fit of the mode "uncertainty": where the numerical model itself is to be trusted."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats
from scipy.spatial.distance import cdist

from bayeszoo.datasets.columns import as_table
from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.spacetime.filtering import matern
from bayeszoo.inference.spacetime.paths import kriging, root
from bayeszoo.models.environment._downscaling import plots, tables
from bayeszoo.models.environment._downscaling.nowcast import MOST_JOINT
from bayeszoo.models.environment._downscaling.rows import labelled, without
from bayeszoo.models.environment._downscaling.stations import StationFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FIELDS = ("bias", "log_variance")

_NUGGET = 1e-6  # of a field's variance; it keeps close places apart
_NODES = np.linspace(-7, 7, 113)


def covariance(distance: np.ndarray, sd: Any, length: Any) -> Any:
    """Of a field at the places, for the graph."""
    return sd**2 * (matern(distance, length) + _NUGGET * np.eye(len(distance)))


def guesses(errors: np.ndarray, place: np.ndarray, noise: float) -> list[tuple[Any, Any]]:
    """For both fields, what each place's own readings say, and with what precision."""
    count = np.bincount(place)
    mean = np.bincount(place, errors) / count
    total = (np.bincount(place, (errors - mean[place]) ** 2) + max(errors.var(), noise**2)) / count
    share = np.maximum(1 - noise**2 / total, 0.05)
    precision = (count - 1) / 2 * share**2
    # The noise's prior blurs the model's own share, however many the readings.
    precision /= 1 + precision * (0.2 * (1 - share) / share) ** 2
    return [(mean, count / np.maximum(total, noise**2)), (np.log(share * total), precision)]


def _log_marginal(errors: np.ndarray, laws: list[np.ndarray], noise: np.ndarray) -> np.ndarray:
    """By draw, of one place's errors, given the (mean, sd) of its bias and of its log variance."""
    if not (count := len(errors)):
        return np.zeros(len(noise))
    (mean, sd), (centre, width) = (own[..., None] for own in laws)

    def integrand(v: np.ndarray) -> np.ndarray:
        total = np.exp(v) + noise[:, None] ** 2
        terms = -(count - 1) / 2 * np.log(2 * np.pi * total) - count * errors.var() / (2 * total)
        terms += stats.norm.logpdf(errors.mean(), mean, np.sqrt(sd**2 + total / count))
        return terms - np.log(count) / 2 + stats.norm.logpdf(v, centre, width)

    # Long records make the integrand a narrow peak, which the nodes close in on.
    middle, scale = centre, 4 * width
    for _ in range(5):
        weights = special.softmax(integrand(nodes := middle + scale * _NODES), 1)
        middle = (weights * nodes).sum(1, keepdims=True)
        spread = np.sqrt((weights * (nodes - middle) ** 2).sum(1, keepdims=True))
        scale = np.maximum(2 * spread, scale / 6)
    spacing = scale[:, 0] * (_NODES[1] - _NODES[0])
    return special.logsumexp(integrand(middle + scale * _NODES), 1) + np.log(spacing)


class UncertaintyFit(StationFit):
    """The numerical model's bias and the sd of its own error, as fields."""

    def _of(self, posterior: xr.Dataset, name: str) -> np.ndarray:
        return self._variable(name)[self._positions(posterior)]

    @property
    def _places(self) -> np.ndarray:
        return np.unique(self.sample.points, axis=0)

    def _given(
        self, posterior: xr.Dataset, name: str, points: np.ndarray, known: Any, joint: bool = False
    ) -> Any:
        """By draw, a field's mean and sd (or root) at `points`, from the `known` fitted places."""
        places = self._places[known]
        among, cross = cdist(places, places), cdist(places, points)
        parts = (self._of(posterior, name + end) for end in ("", "_mean", "_sd", "_range"))
        for values, usual, sd, length in zip(*parts, strict=True):
            links = matern(cross, length) + _NUGGET * (cross == 0)
            mean, explained = kriging(covariance(among, 1, length), links, values[known] - usual)
            if joint:
                spread = root(
                    covariance(cdist(points, points), 1, length) - explained.T @ explained
                )
            else:
                spread = np.sqrt((1 + _NUGGET - (explained**2).sum(0)).clip(1e-12))
            yield usual + mean, sd * spread

    def _errors(self, table: pd.DataFrame) -> np.ndarray:
        return (table[self.design.outcome] - table[self.design.forecast]).dropna().to_numpy()

    def site_terms(self, posterior: xr.Dataset, new: pd.DataFrame) -> np.ndarray:
        """A site's two values are integrated out, given the fields at the other places."""
        design, noise, found = self.design, self._of(posterior, "noise_sd"), []
        for _, own in new.groupby(design.site, sort=False):
            point, others = design.points(own)[:1], without(design, self.data, own)
            elsewhere = cdist(self._places, point)[:, 0] > 0
            laws = [
                np.array(list(self._given(posterior, name, point, elsewhere)))[..., 0].T
                for name in FIELDS
            ]
            beside = self._errors(others[(design.points(others) == point).all(1)])
            both = np.append(beside, self._errors(own))
            found.append(_log_marginal(both, laws, noise) - _log_marginal(beside, laws, noise))
        return np.column_stack(found)

    def _moments(self, table: pd.DataFrame, rng: np.random.Generator) -> tuple[Any, Any]:
        """By (draw, row), the mean and sd of readings, given drawn fields."""
        posterior = self.thinned()
        units.check_size("The predictions", posterior, len(table))
        points, place = np.unique(self.design.points(table), axis=0, return_inverse=True)
        if len(points) > MOST_JOINT:
            raise InputError(f"These rows have over {MOST_JOINT} places; `map` has no such limit.")
        laws = (self._given(posterior, name, points, slice(None), joint=True) for name in FIELDS)
        bias, v = (
            np.array([mean + spread @ rng.standard_normal(len(mean)) for mean, spread in law])
            for law in laws
        )
        sd = np.sqrt(np.exp(v) + self._of(posterior, "noise_sd")[:, None] ** 2)
        return table[self.design.forecast].to_numpy() + bias[:, place], sd[:, place]

    def predict(self, rows: Any = None, *, grid: Any = None, random_seed: Any = None) -> xr.Dataset:
        """Draws of readings from the numerical model's values alone, at any places."""
        table = self.data if rows is None else self._read(rows, False, grid)
        rng = generator(random_seed)
        draws = rng.normal(*self._moments(table, rng))
        return labelled(self.design, self.thinned(), table, draws).to_dataset()

    def one_step(self, later: pd.DataFrame) -> np.ndarray:
        """See `Fit.one_step`. Given the fields, readings are independent."""
        return stats.norm.logpdf(later[self.design.outcome], *self._moments(later, self._rng(1)))

    def map(self, grid: Any = None, *, random_seed: Any = None) -> pd.DataFrame:
        """By place of the `grid`, or by site: the model's `uncertainty`, and its `bias`.

        The uncertainty is the sd of the numerical model's own error, with an 89% interval. It is
        not that of a fused map. The bias is what a monitor reads above the model, on average.
        """
        options, posterior, rng = self.options, self.thinned(), generator(random_seed)
        names = [options["x"], options["y"]]
        table = self.data.set_index(self.design.site) if grid is None else as_table(grid, names)
        if not len(table):
            raise InputError("The grid has no rows.")
        table = tables.located(table, options)
        table = table[~(table.index.duplicated() if grid is None else table.duplicated())]
        units.check_size("The map", posterior, len(table))
        laws = (self._given(posterior, n, self.design.points(table), slice(None)) for n in FIELDS)
        bias, v = (np.array([mean + sd * rng.normal() for mean, sd in law]) for law in laws)
        found = {"uncertainty": np.exp(v / 2).mean(0), **band(np.exp(v / 2))}
        return table.assign(**found, bias=bias.mean(0), bias_sd=bias.std(0, ddof=1))

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        sd, table = self.map(random_seed=self._rng(2))["uncertainty"], self.summary().iloc[:, :4]
        (least, most) = sd.index[[sd.argmin(), sd.argmax()]].tolist()
        sentence = (
            f"The sd of the error of {self.design.forecast!r} runs from {sd.min():.3g} at site "
            f"{least!r} to {sd.max():.3g} at site {most!r}."
        )
        return [sentence], table[~table.index.str.endswith("]")]

    def plot(self, grid: Any = None, *, ax: "Axes | None" = None) -> "Figure":
        """The map of the numerical model's uncertainty, over the `grid` or around the sites."""
        return plots.uncertainty(self, grid, ax)
