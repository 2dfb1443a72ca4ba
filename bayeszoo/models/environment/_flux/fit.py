"""What can be asked of a fit of heat fluxes."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.clock import clock
from bayeszoo.datasets.energy import LATENT_HEAT, Air
from bayeszoo.errors import InputError, choose
from bayeszoo.inference import units
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import Fit
from bayeszoo.models.environment._flux.grid import Terms
from bayeszoo.models.environment._flux.resolve import TERMS, TOWER_TERMS
from bayeszoo.models.environment._flux.rows_fit import RowsFit
from bayeszoo.models.environment._flux.weather import DIM, TOWER, Station, days_of, flags

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEAST_LATENT = 10.0  # W/m2, under which a Bowen ratio is noise
_CONFLICT = 3.0  # prior sds
_PRIOR_DRAWS, _CHUNK = 1000, 2000
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


class FluxFit(RowsFit):
    """Fluxes are in W/m2 and positive upwards. Only rows flagged "ok" use their own Ts."""

    def quantities(self) -> xr.Dataset:
        """The site's terms, the days' shifts of log gs, and the fitted rows' mean fluxes."""
        return super().quantities().drop_vars("daily_z", errors="ignore")

    def _table(self, rows: Any) -> pd.DataFrame:
        return self.data if rows is None else self.new_rows(rows, surface=False)

    def _conductances(self, table: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        """ga and gs by (draw, row), given whatever the rows can tell."""
        draws, used = self._positions(self._pointwise_draws()), self._used(table)
        daily = self._daily(draws, table)
        found = np.array(self._unseen(Air.of(table), self._terms(draws), daily, rng))
        if used.any():
            blocks = self._integrated(draws, table[used], rng)
            found[..., used] = np.exp(np.concatenate([block[1:] for block in blocks], -1))
        return found

    def fluxes(self, rows: Any = None) -> xr.Dataset:
        """Draws of H, LE, their ratios and both conductances, for the fitted or other `rows`.

        The evaporative fraction is NaN at night, and the Bowen ratio where LE is near 0.
        """
        table, posterior = self._table(rows), self._pointwise_draws()
        units.check_size("The fluxes, unlike their `estimates`,", posterior, 8 * len(table))
        air, (ga, gs) = Air.of(table), self._conductances(table, self._rng(2))
        sensible = air.available - (latent := air.latent(ga, gs))
        found = {
            "H": sensible,
            "LE": latent,
            "evaporative_fraction": latent / np.where(air.available > DIM, air.available, np.nan),
            "bowen": sensible / np.where(abs(latent) > _LEAST_LATENT, latent, np.nan),
            "ga": ga,
            "gs": gs,
        }
        coords: dict[str, Any] = {"chain": posterior["chain"], "draw": posterior["draw"]}
        coords |= {"row": plain_labels(table.index)}
        shape, dims = [len(labels) for labels in coords.values()], list(coords)
        return xr.Dataset(
            {name: (dims, values.reshape(shape)) for name, values in found.items()}, coords
        ).assign_coords(
            time=("row", pd.DatetimeIndex(table[self.options["time"]]).tz_localize(None)),
            flag=("row", flags(table, self.options["outcome"])),
        )

    @cached_property
    def _prior(self) -> Terms:
        """Draws of the site's terms from the graph's priors."""
        names = [n for n in (*TERMS, *TOWER_TERMS) if self.model.named_vars.get(n) is not None]
        graphs = [self.model[name] for name in names]
        drawn = pm.draw(graphs, _PRIOR_DRAWS, random_seed=self._rng(3), **units.FORWARD)
        zeros = dict.fromkeys(TERMS, np.zeros((_PRIOR_DRAWS, 1)))
        return zeros | {name: x[:, None] for name, x in zip(names, drawn, strict=True)}

    def _before(self, air: Air, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draws of ga and gs from the priors alone."""
        daily = self._prior["daily_sd"] * rng.standard_normal((_PRIOR_DRAWS, len(air.wind)))
        return self._unseen(air, self._prior, daily, rng)

    def _estimates(self, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        air, outcome = Air.of(table), self.options["outcome"]
        latent = air.latent(*self._conductances(table, rng))
        found = {"time": table[self.options["time"]], "flag": flags(table, outcome)}
        for name, flux in {"H": air.available - latent, "LE": latent}.items():
            found |= {name: flux.mean(0)} | {f"{name}_{end}": x for end, x in band(flux).items()}
        warmth = table[outcome].to_numpy() - air.temperature
        found["H_temperature_only"] = air.capacity * self._site.aerodynamic(air) * warmth
        found["H_prior_only"] = air.available - air.latent(*self._before(air, rng)).mean(0)
        return pd.DataFrame(found, table.index)

    def estimates(self, rows: Any = None) -> pd.DataFrame:
        """Each row's flag, and its mean H and LE with 89% intervals, beside two simpler estimates.

        They are rho cp ga0 (Ts - Ta), and the mean of H under the priors, which ignores Ts.
        """
        table, rng = self._table(rows), self._rng(2)
        starts = range(0, len(table), _CHUNK)
        return pd.concat([self._estimates(table.iloc[at : at + _CHUNK], rng) for at in starts])

    def evapotranspiration(self, rows: Any = None, *, partial: bool = False) -> xr.DataArray:
        """Draws of each day's total in mm. A day with a gap is NaN, unless `partial` sums the rest.

        Its coordinates give the share of the day that is `covered`, and that is `informed` by Ts.
        """
        table = self._table(rows)
        moments = table[self.options["time"]]
        if len(table) < 2 or (step := clock(moments)).unit not in _SECONDS:
            raise InputError("Daily totals need a regular series with several rows a day.")
        seconds, days = step.length * _SECONDS[step.unit], days_of(moments)
        latent = self.fluxes(rows)["LE"].assign_coords(day=("row", days))
        total = latent.groupby("day").sum() * seconds / LATENT_HEAT
        counted = pd.DataFrame(
            {"covered": latent["flag"] != "no weather", "informed": latent["flag"] == "ok"}
        )
        counts = counted.groupby(days).sum()
        # A day on which the clocks change is an hour longer or shorter.
        edges = (counts.index + pd.Timedelta(days=n) for n in (0, 1))
        start, end = (
            edge.tz_localize(moments.dt.tz, np.ones(len(edge), bool), "shift_forward")
            for edge in edges
        )
        shares = counts.div((end - start).total_seconds() / seconds, axis=0)
        total = total.assign_coords({name: ("day", x.to_numpy()) for name, x in shares.items()})
        total = total.where(total["covered"] > (0 if partial else 0.999))
        return total.transpose("chain", "draw", "day").rename("evapotranspiration")

    def _moved(self) -> pd.DataFrame:
        names = [rv.name for rv in self.model.free_RVs if rv.name in self._prior]
        pairs = [(self._prior[name], self._all_terms[name]) for name in names]
        moments = [[a.mean(), a.std(), b.mean(), b.std()] for a, b in pairs]
        return pd.DataFrame(moments, names, ["prior_mean", "prior_sd", "mean", "sd"], float)

    def contraction(self) -> pd.DataFrame:
        """What the data taught of each site term, and of a typical row's log conductances.

        `contraction` is the share of the prior variance that went, and `shift` is in prior sds.
        """
        table, rng, found = self.data[self._used(self.data)], self._rng(2), self._moved()
        before, after = np.log(self._before(Air.of(table), rng)), self._conductances(table, rng)
        for name, *both in zip(("log ga", "log gs"), before, np.log(after), strict=True):
            found.loc[name] = [y for x in both for y in (x.mean(), np.sqrt(x.var(0).mean()))]
        found["contraction"] = 1 - (found["sd"] / found["prior_sd"]) ** 2
        return found.assign(shift=(found["mean"] - found["prior_mean"]) / found["prior_sd"])

    def against_tower(self, rows: Any) -> pd.DataFrame:
        """The error of each estimate of H, on the "ok" `rows` that have a tower's H and LE.

        The tower's fluxes are first scaled by one factor, so that they sum to the available energy.
        """
        station = Station(Fit.new_rows(self, rows), self.options["names"])
        sensible, latent, table = station["H"], station["LE"], self.new_rows(rows)
        kept = (flags(table, self.options["outcome"]) == "ok") & ~np.isnan(sensible + latent)
        if not kept.any():
            raise InputError("No dry daytime row has a surface temperature, 'H' and 'LE'.")
        closure = (sensible + latent)[kept].sum() / Air.of(table[kept]).available.sum()
        blind = table[kept].drop(columns=TOWER, errors="ignore")  # also if the tower was fitted
        truth, found = sensible[kept] / closure, self.estimates(blind)
        names = {"H_temperature_only": "temperature only", "H_prior_only": "prior only"}
        errors = found[[*names, "H"]].rename(columns=names | {"H": "posterior"}).sub(truth, axis=0)
        inside = (found["H_low"] <= truth) & (truth <= found["H_high"])
        scores = {"rmse": np.sqrt((errors**2).mean()), "bias": errors.mean()}
        scores["coverage"] = pd.Series({"posterior": inside.mean()})
        return pd.DataFrame(scores, errors.columns).assign(rows=kept.sum(), closure=closure)

    def plot(self, kind: str = "cycle", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the mean daily "cycle", the whole "series", or the "daily" evapotranspiration."""
        from bayeszoo.models.environment._flux.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        counts = pd.Series(flags(self.data, self.options["outcome"])).value_counts()
        others = ", ".join(f"{flag} {count:,}" for flag, count in counts.drop("ok").items())
        lines = [f"{counts['ok']:,} rows use their surface temperature. Fluxes are in W/m2."]
        if others:
            lines.append(f"The others are flagged ({others}), and do not use it.")
        moved = self._moved().filter(["ca", "cs", "bias", "light", "dryness"], axis=0)
        far = abs(moved["mean"] - moved["prior_mean"]) > _CONFLICT * moved["prior_sd"]
        if far.any():
            lines.append(
                f"The data pull {' and '.join(moved.index[far])} over {_CONFLICT:g} sds from the "
                "prior, so the equations suit this site badly and the fluxes may be far off; "
                "compare with terms='fixed'."
            )
        table = self.summary().iloc[:, :4]
        return lines, table[~table.index.str.startswith("daily[")]
