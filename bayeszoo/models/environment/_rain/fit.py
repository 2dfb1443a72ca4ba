"""What can be asked of a fit of a radiometer."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, column
from bayeszoo.errors import (
    FitWarning,
    InputError,
    check_count,
    check_positive,
    check_share,
    choose,
    notify,
)
from bayeszoo.inference import comparison, units
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.psis import log_mean_exp
from bayeszoo.inference.result import stored
from bayeszoo.models._partition import evenly
from bayeszoo.models.environment._rain.laws import Block, Laws
from bayeszoo.models.environment._rain.masses import Masses
from bayeszoo.models.environment._rain.pixels import Pixels
from bayeszoo.models.environment._rain.pixels_fit import PixelsFit
from bayeszoo.models.environment._rain.resolve import MOST_ROWS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DRAWS = 50
_RARE, _SATURATED = 0.001, 0.1
_RATES = [0.1, 1.0, 10.0]


class RainFit(PixelsFit):
    """Rates are in mm/h. A retrieval uses a pixel's channels, and never its radar rate."""

    @stored
    def quantities(self) -> xr.Dataset:
        """The curves and the noise. A mixture shows as the chance that rain exceeds some rates."""
        found = self.idata["posterior"].to_dataset()
        found = found.drop_vars(["nu_excess", "vine", "correlation_root"], errors="ignore")
        laws, names = self.laws(self._positions(found)), self.options["columns"]
        if self.options["components"] > 1:
            _, weights, m, s = (x[..., None] for x in laws.climate)
            found = found.drop_dims(["component", "stick"], errors="ignore")
            heavier = (weights * ndtr((m - np.log(_RATES)) / s)).sum(1)
            found["heavier"] = self._by_draw(heavier, rate=_RATES)
        if "correlation_root" in self.idata["posterior"]:
            first, second = np.triu_indices(len(names), 1)
            pairs = self.idata["posterior"]["pair"].values
            found["correlation"] = self._by_draw(laws.correlation[:, first, second], pair=pairs)
        return found.drop_vars("channel_2", errors="ignore")

    def some_laws(self, draws: int = DRAWS) -> Laws:
        """The parameters at so many draws, evenly spaced."""
        check_count("draws", draws, 1)
        return self.laws(evenly(comparison.draw_count(self), draws))

    @cached_property
    def _known_limits(self) -> dict[bytes, tuple[float, float]]:
        return {}

    def _limits(self, seen: np.ndarray) -> tuple[float, float]:
        """For these channels: the saturation rate, and the log evidence that pixels rarely miss."""
        if (key := seen.tobytes()) not in self._known_limits:
            laws = self.some_laws(10)
            channels = np.concatenate(laws.drawn(np.ones(1000), self._rng(1))[1])
            ones, channels[:, ~seen] = np.ones(len(channels)), np.nan
            usual = Pixels(pd.RangeIndex(len(ones)), ones > 0, channels, np.nan * ones, ones)
            rare = np.quantile(log_mean_exp(laws.log_evidence(usual).T), _RARE)
            saturation = self.some_laws().saturation(seen)
            self._known_limits[key] = (saturation, rare) if seen.any() else (np.inf, -np.inf)
        return self._known_limits[key]

    def saturation(self) -> pd.Series:
        """By channel and for all: the rate past which a doubling moves them by under 2 sds."""
        names, laws = self.options["columns"], self.some_laws()
        sets = np.vstack([np.eye(len(names)), np.ones(len(names))]) > 0
        return pd.Series(
            [laws.saturation(seen) for seen in sets], [*names, "all"], name="saturation"
        )

    def _posteriors(self, pixels: Pixels, laws: Laws) -> Iterator[tuple[np.ndarray, Block, Masses]]:
        """Blocks of the ocean's pixels, each with its positions among all."""
        ocean, coarse = np.flatnonzero(pixels.ocean), 0
        for block in laws.blocks(pixels.take(ocean)):
            masses = Masses(block.masses, laws.logs, pixels.depth[at := ocean[block.at]])
            coarse += masses.unresolved().sum()
            yield at, block, masses
        if coarse:
            message = f"The posteriors of {coarse:,} pixels are narrower than the grid of rates"
            notify(f"{message}; fit again with nodes={min(4 * len(laws.logs), 2000)}.", FitWarning)

    def retrieve(
        self,
        rows: Any = None,
        *,
        quantiles: Sequence[float] = (0.05, 0.95),
        thresholds: Sequence[float] = (1, 10),
        draws: int = DRAWS,
    ) -> pd.DataFrame:
        """A summary of each pixel's posterior, averaged over so many `draws` of the parameters.

        `chance` is that of any rain, `q5` and so on are the `quantiles`, and `over_1` and so on
        the chances of exceeding the `thresholds`. `mode` is the peak of the density of log R given
        rain, and `linear_mode` of that of R. `information` is in bits. `flag` is "ok", "masked",
        "no channels", "unusual" (very low `log_evidence`) or "saturated".
        """
        shares, rates = _checked(quantiles, thresholds)
        pixels, laws = self.pixels(self.table(rows)), self.some_laws(draws)
        if len(pixels.rain) > MOST_ROWS:
            raise InputError(f"At most {MOST_ROWS:,} pixels can be retrieved in one call.")
        names = ["chance", "mean", "median", "mode", "linear_mode"]
        names += [f"q{100 * q:g}" for q in shares] + [f"over_{rate:g}" for rate in rates]
        names += ["information", "log_evidence"]
        found = np.full((len(pixels.rain), len(names)), np.nan)
        flag, (priors, place) = np.full(len(found), "masked", object), laws.priors(pixels)
        for at, block, own in self._posteriors(pixels, laws):
            evidence, (saturation, rare) = (
                log_mean_exp(block.log_density.T),
                self._limits(block.seen),
            )
            summaries = [1 - own.masses[:, 0], own.mean(), own.quantile(0.5)]
            summaries += [own.mode(False), own.mode(True), *map(own.quantile, shares)]
            summaries += [1 - own.up_to(rate) for rate in rates]
            summaries += [own.information(priors[place[at]]), evidence]
            found[at] = np.transpose(summaries)
            saturated = 1 - own.up_to(saturation / own.depth) > _SATURATED
            usual = "ok" if block.seen.any() else "no channels"
            flag[at] = np.select([evidence < rare, saturated], ["unusual", "saturated"], usual)
        return pd.DataFrame(found, pixels.labels, names).assign(flag=flag)

    def density(self, rows: Any = None, *, draws: int = DRAWS) -> xr.Dataset:
        """Each pixel's chance of being `dry`, and the `density` of log R at each node's `rain`.

        The two make 1 together. Divide by `rain` for a density per mm/h.
        """
        pixels, laws = self.pixels(self.table(rows)), self.some_laws(draws)
        one = self.idata["posterior"].to_dataset().isel(chain=[0], draw=[0])
        units.check_size("The densities", one, 2 * len(pixels.rain) * len(laws.logs))
        found, rain = np.full((len(pixels.rain), len(laws.logs) + 1), np.nan), np.exp(laws.logs)
        for at, _, own in self._posteriors(pixels, laws):
            found[at] = own.masses
        found[:, 1:] /= laws.logs[1] - laws.logs[0]
        dims, coords = ("pixel", "node"), {"rain": ("node", rain)}
        if self.options["freezing_height"] is not None:
            coords = {"rain": (dims, rain / pixels.depth[:, None])}  # type: ignore[dict-item]
        return xr.Dataset(
            {"dry": ("pixel", found[:, 0]), "density": (dims, found[:, 1:])}, coords
        ).assign_coords(pixel=plain_labels(pixels.labels))

    def pit(self, rows: Any = None, *, draws: int = DRAWS) -> pd.Series:
        """Where each radar rate falls in its retrieval, from 0 to 1: uniform if calibrated."""
        pixels, rng = self.pixels(self.table(rows)), self._rng(2)
        if not pixels.labelled.any():
            raise InputError(
                f"The rows have no radar rates in a column {self.options['outcome']!r}."
            )
        found, error = np.full(len(pixels.rain), np.nan), self.options["radar_error"]
        for at, _, own in self._posteriors(pixels, self.some_laws(draws)):
            found[at] = own.rank(pixels.rain[at], error, rng.random(len(at)))
        return pd.Series(found, pixels.labels, name="pit").where(pixels.labelled)

    def totals(self, rows: Any = None, *, pixel_area: float = 25.0) -> pd.DataFrame:
        """By overpass: its ocean pixels, their mean rate, and their rain in m3/s, for km2 pixels.

        They add up posterior means. Medians or modes would fall short.
        """
        check_positive("pixel_area", pixel_area)
        table, group = self.table(rows), self.options["group"]
        member, names = np.zeros(len(table), int), pd.Index(["all"])
        if group is not None and group in table:
            member, names = labels.identifiers(column(table, group))
        means = self.retrieve(table)["mean"].groupby(member)
        flow = means.sum(min_count=1) * pixel_area * 1000 / 3600
        found = pd.DataFrame({"pixels": means.count(), "mean": means.mean(), "flow": flow})
        return found.set_axis(names.rename(group))

    def plot(
        self, kind: str = "posterior", *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw some pixels' "posterior", the "curves", a "map", the "pit" or the "bias".

        All but the curves take `rows`.
        """
        from bayeszoo.models.environment._rain.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        pixels, table = self.pixels(self.data), self.summary().iloc[:, :4]
        lines = [
            f"{pixels.labelled.sum():,} pixels have a radar rate, and {np.sum(pixels.rain > 0):,} "
            f"of them rain, at up to {np.nanmax(pixels.rain):.3g} mm/h. The channels saturate "
            f"past about {self.saturation()['all']:.0f} mm/h."
        ]
        if rest := np.sum(~pixels.fitted(self.options)):
            lines.append(f"{rest:,} other pixels are not fitted; `retrieve` covers them.")
        return lines, table[~table.index.str.match("noise_|correlation")]


def _checked(quantiles: Any, thresholds: Any) -> tuple[list[Any], list[Any]]:
    for share in as_list(quantiles):
        check_share("quantiles", share)
    for rate in as_list(thresholds):
        check_positive("thresholds", rate)
    return list(dict.fromkeys(as_list(quantiles))), list(dict.fromkeys(as_list(thresholds)))
