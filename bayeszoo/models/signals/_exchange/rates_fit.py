"""What can be asked of a rate law, whatever was measured."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.spectra import GAS
from bayeszoo.errors import InputError, check_positive, choose
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.result import Fit
from bayeszoo.models.signals._exchange.laws import RateLaw, barrier_for, coalescing_rate
from bayeszoo.models.signals._exchange.resolve import NARROW, check_kelvins, checked

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROOM = 298.15


def relative_errors(table: pd.DataFrame, outcome: str, sd: str | None) -> np.ndarray:
    """The stated errors of the logs."""
    return np.zeros(len(table)) if sd is None else (table[sd] / table[outcome]).to_numpy()


class RatesFit(Fit):
    """Energies are in kJ/mol and entropies in J/mol/K. Rates are from A to B, per second."""

    correlated = True
    _shown: ClassVar[tuple[str, ...]] = (
        *("barrier", "enthalpy", "entropy", "activation_energy", "barrier_298"),
    )

    @property
    def temperatures(self) -> np.ndarray:
        """Those that were fitted, from the coldest."""
        return np.unique(self.data[self.options["temperature"]])

    def _column(self, name: str) -> np.ndarray:
        return self._variable(name)[:, None]

    @property
    def _law(self) -> RateLaw:
        terms = self._column("barrier"), self._column("entropy")
        return RateLaw(self.options["law"], self.options["reference"], *terms)

    def _barrier_at(self, kelvin: Any) -> np.ndarray:
        return barrier_for(np.exp(self._law.log_rate(kelvin)), kelvin)

    def _share(self, kelvin: np.ndarray) -> Any:
        return 0.5

    def _derived(self) -> dict[str, np.ndarray]:
        law = self._law
        return {
            "barrier": law.barrier,
            "enthalpy": law.enthalpy,
            "entropy": law.entropy,
            "activation_energy": law.enthalpy + GAS * law.reference,
            "barrier_298": self._barrier_at(ROOM),
        }

    def quantities(self) -> xr.Dataset:
        """The activation parameters, followed by all that was sampled."""
        derived = {name: self._by_draw(values) for name, values in self._derived().items()}
        sampled = super().quantities().drop_vars([*derived, "rate_and_width"], errors="ignore")
        return xr.Dataset(derived | dict(sampled.items()))

    def kinetics(self, temperatures: Any = None) -> xr.Dataset:
        """Draws of the barrier, both rates and both lifetimes (s) at true `temperatures`.

        The coordinate `extrapolated` marks those outside the fitted range.
        """
        kelvin = self.temperatures if temperatures is None else check_kelvins(temperatures)
        rate, share = np.exp(self._law.log_rate(kelvin)), self._share(kelvin)
        found = {
            "barrier": self._barrier_at(kelvin),
            "rate": rate,
            "reverse_rate": rate * (1 - share) / share,
            "lifetime_A": 1 / rate,
            "lifetime_B": share / (1 - share) / rate,
            "population_B": np.broadcast_to(share, rate.shape),
        }
        outside = (kelvin < self.temperatures[0]) | (kelvin > self.temperatures[-1])
        return xr.Dataset(
            {name: self._by_draw(values, temperature=kelvin) for name, values in found.items()}
        ).assign_coords(extrapolated=("temperature", outside))

    def _coalescence(self, splitting: Any) -> np.ndarray:
        """By bisection, given the splitting as a function of the temperature."""
        law = self._law
        low, high = (np.full(law.barrier.shape, law.reference * factor) for factor in (0.25, 4))
        for _ in range(32):
            middle = (low + high) / 2
            needed = coalescing_rate(splitting(middle), self._share(middle))
            merged = law.log_rate(middle) > np.log(needed)
            low, high = np.where(merged, low, middle), np.where(merged, middle, high)
        return middle

    def coalescence(self, *, splitting: float) -> xr.DataArray:
        """Draws of the temperature at which equal lines, `splitting` Hz apart, merge."""
        check_positive("splitting", splitting)
        return self._by_draw(self._coalescence(lambda _: splitting)).rename("coalescence")

    def measured_rates(self) -> pd.DataFrame:
        """The rate behind each measurement, with an 89% interval, by the stated temperature."""
        options, values = self.options, self.data[self.options["outcome"]].to_numpy()
        rate = values if options["measured"] == "rates" else coalescing_rate(values)
        factor = np.exp(1.598 * relative_errors(self.data, options["outcome"], options["sd"]))
        found = {"rate": rate, "low": rate / factor, "high": rate * factor}
        return pd.DataFrame(found, pd.Index(self.data[options["temperature"]], name="temperature"))

    def inputs(self, rows: pd.DataFrame, outcomes: bool) -> dict[str, np.ndarray]:
        """See `Fit.inputs`. Predictions are of measurements with no stated error."""
        options: dict[str, Any] = self.options | ({} if outcomes else {"sd": None})
        rows = checked(rows, options, outcomes)
        return {
            "temperature": rows[options["temperature"]].to_numpy(),
            "stated_error": relative_errors(rows, options["outcome"], options["sd"]),
            "outcome": rows[options["outcome"]].to_numpy() if outcomes else np.ones(len(rows)),
        }

    def _criterion_inputs(self) -> tuple[Any, Any, xr.DataArray, int]:
        if self.units().size < 2:
            raise InputError(f"A fit of one {self.unit} has nothing to leave out.")
        return super()._criterion_inputs()

    def plot(self, kind: str = "eyring", *, ax: "Axes | None" = None) -> "Figure":
        """Draw the "eyring" plot of the rates against the law."""
        from bayeszoo.models.signals._exchange.plots import eyring

        return choose("plot", kind, {"eyring": eyring})(self, ax)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        barrier, (coldest, warmest) = self._variable("barrier"), self.temperatures[[0, -1]]
        low, high = band(barrier).values()
        lines = [
            f"The barrier at {self.options['reference']:g} K is {barrier.mean():.2f} kJ/mol (89% "
            f"interval {low:.2f} to {high:.2f}). The entropy is in J/mol/K."
        ]
        if not coldest <= ROOM <= warmest:
            lines.append(f"barrier_298 is extrapolated from {coldest:g} to {warmest:g} K.")
        if warmest - coldest < NARROW:
            lines.append("Over so few kelvins, the entropy and enthalpy lean on the prior.")
        return lines, self.summary(var_names=list(self._shown)).iloc[:, :4]
