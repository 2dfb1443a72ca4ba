"""What can be asked of a fit of spectra."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.errors import InputError, check_positive, choose
from bayeszoo.inference import units
from bayeszoo.inference.comparison import fingerprints, kfold_by
from bayeszoo.inference.criteria import log_predictive
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.exchange import curves, noise_of, ramp_over
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.kernels.exchange.spectra import LOG_NOISE, LOG_RATE, PHASE
from bayeszoo.inference.result import Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.signals._exchange import own
from bayeszoo.models.signals._exchange.laws import Lines, RateLaw
from bayeszoo.models.signals._exchange.rates_fit import RatesFit
from bayeszoo.models.signals._exchange.resolve import checked, windowed
from bayeszoo.models.signals._exchange.survey import (
    Spectra,
    Survey,
    hertz,
    log_noise_of,
    scales_of,
    sketched,
)

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NOISE_SD = 1.0
"""Of a spectrum's log noise, about that of its least-squares residuals."""

_SHARED = (
    *("barrier", "entropy", "thermometer", "temperature_sd", "wander", "shim_sd", "phase_sd"),
    *("rho", *Lines._fields[2:]),
)


class SpectraFit(RatesFit):
    """Site A has the higher shift. Splittings, centres and widths are in Hz."""

    _shown = (*RatesFit._shown, "coalescence", "coalescence_barrier", "splitting", "population_B")

    @property
    def unit(self) -> str:
        """See `Fit.unit`."""
        return "spectrum"

    @cached_property
    def _spectra(self) -> Spectra:
        return Spectra.of(self.data, self.options)

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(self._spectra, self.options)

    def _values(self, variables: list[Any], posterior: xr.Dataset) -> list[np.ndarray]:
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        return over_draws(variables, named_draws(self.model, posterior), count)

    def _shared(self, posterior: xr.Dataset) -> dict[str, np.ndarray]:
        if gone := [name for name in _SHARED if name not in self.model.named_vars]:
            raise InputError(f"The priors given leave the model without its {gone[0]!r}.")
        values = self._values([self.model[name] for name in _SHARED], posterior)
        return dict(zip(_SHARED, values, strict=True))

    def _lines_of(self, shared: Mapping[str, np.ndarray]) -> Lines:
        terms = (shared[name] for name in Lines._fields[2:])
        return Lines(self.options["reference"], self.temperatures[0], *terms)

    @cached_property
    def _lines(self) -> Lines:
        shared = self._shared(self.idata["posterior"].to_dataset())
        return self._lines_of({name: values[:, None] for name, values in shared.items()})

    def _share(self, kelvin: Any) -> np.ndarray:
        return self._lines.share(kelvin)

    @cached_property
    def _merging(self) -> np.ndarray:
        return self._coalescence(self._lines.apart)

    def _derived(self) -> dict[str, np.ndarray]:
        return super()._derived() | {
            "coalescence": self._merging,
            "coalescence_barrier": self._barrier_at(self._merging),
            "splitting": self._lines.splitting,
            "population_B": self._share(self.options["reference"]),
        }

    def coalescence(
        self, frequency: float | None = None, *, splitting: float | None = None
    ) -> xr.DataArray:
        """Draws of the temperature at which the lines merge, but for their natural width.

        It is for this spectrometer, for one of `frequency` MHz, or for lines `splitting` Hz apart.
        """
        if splitting is not None:
            if frequency is not None:
                raise InputError("Give a `frequency` or a `splitting`, not both.")
            return super().coalescence(splitting=splitting)
        ratio = 1.0
        if frequency is not None:
            check_positive("frequency", frequency)
            if self.options["frequency"] is None:
                raise InputError("Another field needs this one's: fit with `frequency` in MHz.")
            ratio = frequency / self.options["frequency"]
        kelvin = self._coalescence(lambda kelvin: ratio * self._lines.apart(kelvin))
        return self._by_draw(kelvin).rename("coalescence")

    @cached_property
    def _theta(self) -> np.ndarray:
        """The kernel's parameters by (draw, spectrum, parameter)."""
        node = self.model["intensity"].owner
        return self._values(node.op.dist_params(node)[:1], self.idata["posterior"].to_dataset())[0]

    def measured_rates(self) -> pd.DataFrame:
        """Each spectrum's own rate, with an 89% interval. The law pulls on the vaguer ones."""
        rate = np.exp(self._theta[..., LOG_RATE])
        index = pd.Index(self.temperatures, name="temperature")
        return pd.DataFrame({"rate": rate.mean(0)} | band(rate), index)

    def _expected(
        self, shared: Mapping[str, np.ndarray], spectra: Spectra, i: int, log_noise: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """By draw, the prior mean of a spectrum's parameters, and the sds of its own."""
        options, stated, lines = self.options, spectra.temperature[i], self._lines_of(shared)
        law = RateLaw(options["law"], options["reference"], shared["barrier"], shared["entropy"])
        kelvin = stated + shared["thermometer"]
        log_width = lines.log_width(stated) + np.log(spectra.reference_width[i])
        mean = [law.log_rate(kelvin), lines.middle(stated), log_width, 0.0, log_noise]
        mean += [lines.apart(stated), lines.share(stated), shared["rho"]]
        sd = [shared["temperature_sd"] * law.steepness(kelvin), shared["wander"], shared["shim_sd"]]
        sd += [shared["phase_sd"], NOISE_SD]
        return np.stack(np.broadcast_arrays(*mean), 1), np.stack(np.broadcast_arrays(*sd), 1)

    def _linear(self, i: int, rng: np.random.Generator | None) -> np.ndarray:
        """By draw, a fitted spectrum's amplitude and baseline: drawn, or else their means."""
        theta, scales = self._theta[:, i], self._survey.scales[i]
        _, _, mean, cov = own.evaluated(theta, *self._spectra.one(i), scales)
        if rng is None:
            return mean
        return mean + np.matvec(np.linalg.cholesky(cov), rng.standard_normal(mean.shape))

    def fitted(self) -> pd.DataFrame:
        """The data, with the posterior mean `curve` and the `residual` at each point."""
        spectra, curve = self._spectra, np.empty(len(self.data))
        some = slice(None, None, max(1, len(self._theta) // 200))
        for i, span in enumerate(spectra.spans):
            v, y = spectra.one(i)
            theta = self._theta[some, i]
            linear = own.evaluated(theta, v, y, self._survey.scales[i])[2]
            curve[spectra.rows[slice(*span)]] = curves(theta, linear, v, ramp_over(v)).mean(0)
        return self.data.assign(curve=curve, residual=self.data[self.options["outcome"]] - curve)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of the intensity at each row's temperature and shift.

        A fitted temperature repeats its spectrum with new noise. Any other is a new spectrum, with
        the amplitude and noise of the nearest fitted one, and no baseline or error of phase.
        """
        options, rng = self.options, generator(random_seed)
        table = self.data if rows is None else checked(self.new_rows(rows), options, False)
        posterior, spectra = self.idata["posterior"].to_dataset(), Spectra.of(table, options)
        units.check_size("The predictions", posterior, 4 * len(table))
        shared, drawn = self._shared(posterior), np.empty((len(self._theta), len(table)))
        for i, stated in enumerate(spectra.temperature):
            near, v = int(np.argmin(np.abs(self.temperatures - stated))), spectra.one(i)[0]
            theta, linear = self._theta[:, near], self._linear(near, rng)
            if stated != self.temperatures[near]:
                mean, sd = self._expected(shared, spectra, i, 0.0)
                mean[:, :PHASE] += sd[:, :PHASE] * rng.standard_normal((len(sd), PHASE))
                mean[:, LOG_NOISE] = theta[:, LOG_NOISE]
                theta, linear = mean, linear * [1, 0, 0]
            ends = self._spectra.one(near)[0][[0, -1]]
            clean = curves(theta, linear, v, 2 * (v - ends[0]) / np.ptp(ends) - 1)
            drawn[:, spectra.rows[slice(*spectra.spans[i])]] = clean + noise_of(theta, len(v), rng)
        found = self._by_draw(drawn, point=plain_labels(table.index)).assign_coords(
            spectrum=("point", table[options["temperature"]].to_numpy()),
            shift=("point", table[options["shift"]].to_numpy()),
        )
        return found.to_dataset(name="intensity")

    def _integrated(self, posterior: xr.Dataset, spectra: Spectra) -> Iterator[np.ndarray]:
        shared = self._shared(posterior)
        for i, stated in enumerate(spectra.temperature):
            v, y = spectra.one(i)
            if spectra is self._spectra:
                sketch = self._survey.sketches[i]
            else:
                width = self.options["width"] * spectra.reference_width[i]
                shape = self._lines.apart(stated).mean(), self._lines.share(stated).mean()
                sketch = sketched(v, y, width, *shape)
            guess = np.array([*sketch.terms[:PHASE], 0.0, log_noise_of(sketch)])
            mean, sd = self._expected(shared, spectra, i, guess[LOG_NOISE])
            terms = own.log_marginal(v, y, scales_of(sketch), mean, sd, guess)
            yield terms.reshape(posterior.sizes["chain"], -1, 1)

    @cached_property
    def _fitted_terms(self) -> list[np.ndarray]:
        return list(self._integrated(self.idata["posterior"].to_dataset(), self._spectra))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """Each spectrum's log density from the coldest, with all that is its own integrated out."""
        if rows is not None:
            table = windowed(checked(rows, self.options), self.options)
            return Pointwise(self._integrated(posterior, Spectra.of(table, self.options)))
        if posterior.equals(self.idata["posterior"].to_dataset()):
            return Pointwise(iter(self._fitted_terms))
        return Pointwise(self._integrated(posterior, self._spectra))

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each spectrum in `rows`, as a new one, from the coldest."""
        rows = checked(self.new_rows(rows), self.options)
        blocks, _ = self.pointwise(self.idata["posterior"].to_dataset(), rows)
        index = pd.Index(np.unique(rows[self.options["temperature"]]), name=self.unit)
        return pd.Series(log_predictive(blocks), index, name="score")

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        kelvin = self.temperatures
        return xr.DataArray(np.arange(len(kelvin)), {self.unit: kelvin}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        spectra = self._spectra
        kelvin = np.repeat(spectra.temperature, np.diff(spectra.spans)[:, 0])
        return "each spectrum", fingerprints(np.array([kelvin, spectra.intensity]))

    def kfold(
        self, folds: int | None = None, *, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """Refit without each of `folds` shares of the spectra; by default one each, up to ten."""
        place = np.searchsorted(self.temperatures, self.data[self.options["temperature"]])
        folds = min(10, len(self.temperatures)) if folds is None else folds
        return kfold_by(self, self.units(), place, SpectraFit.score, folds, random_seed, executor)

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """Spectra have no order in time."""
        raise InputError("Spectra have no future to leave out; use `loo` or `kfold`.")

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many spectra, evenly spread over the same temperatures."""
        kelvin = table[name := options["temperature"]]
        known = np.unique(kelvin)
        copies = [
            table[kelvin == known[np.argmin(np.abs(known - stated))]].assign(**{name: stated})
            for stated in np.linspace(known[0], max(known[-1], known[0] + 1), rows)
        ]
        return pd.concat(copies, ignore_index=True)

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        values = drawn["intensity"][np.argsort(Spectra.of(table, options).rows)]
        return table.assign(**{options["outcome"]: values})

    def plot(self, kind: str = "spectra", *, ax: "Axes | None" = None) -> "Figure":
        """Draw the stacked "spectra" with their fits, their "residuals", or the "eyring" plot."""
        from bayeszoo.models.signals._exchange.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        lines, table = super().findings()
        apart = self._variable("splitting").mean()
        ppm = f" ({apart / hertz(self.options):.3g} ppm)" * (self.options["axis"] == "ppm")
        lines.insert(
            1,
            f"The lines lie {apart:.1f} Hz{ppm} apart and merge at {self._merging.mean():.1f} K. "
            "The barrier is that from A, the line of higher shift, to B.",
        )
        if not self._survey.resolved:
            lines.insert(
                2,
                "No spectrum shows both lines, so the barrier leans on what is assumed of the "
                "splitting and the populations.",
            )
        return lines, table
