"""What can be asked of a fitted plant."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bayeszoo.datasets.plants import Step
from bayeszoo.errors import FitWarning, InputError, check_count, choose, notify, unknown
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.result import stored
from bayeszoo.inference.sampling import generator
from bayeszoo.models.dynamics._control import loop
from bayeszoo.models.dynamics._control.controller import (
    Action,
    Controller,
    Inverse,
    finite,
    sure_of_sign,
)
from bayeszoo.models.dynamics._control.log import Transitions
from bayeszoo.models.dynamics._control.plant import Plant
from bayeszoo.models.dynamics._control.plant_fit import PlantFit, run_free

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DRAWS = 400
_POOL, _LEAST_ESS = 1000, 100  # of the draws that an update weighs
_SAMPLE = 200  # transitions, for an average over the log
_MOST_STEPS = 1_000_000
_CHOICES = ("limits", "penalty", "horizon", "cautious", "since", "draws")


class ControlFit(PlantFit):
    """A plant's posterior, and the control laws that follow from it."""

    @property
    def _typical(self) -> np.ndarray:
        points = self.transitions.points
        return points[:, :: -(-points.shape[1] // _SAMPLE)]

    @stored
    def quantities(self) -> xr.Dataset:
        """The noise, the mean gain, the fields' sizes, and the plant at three logged transitions.

        Amplitudes and lengths are in sds of the log, and the rest in the user's units.
        """
        plant, seen = self.plant, self.transitions
        found = self.idata["posterior"].to_dataset()
        found = found.drop_vars(["g_z", "h_z", "g_weight", "h_function"], errors="ignore")
        own = {"gain": plant.slope(self._typical[None]).mean(1)}
        own |= {"s0": plant.s0, "s1": plant.s1} if plant.frame.affine else {}
        probes = np.argsort(seen.points[0])[len(seen.rows) * np.array([1, 5, 9]) // 10]
        points, rows = (
            seen.points[None, :, probes],
            plain_labels(self.data.index[seen.rows[probes]]),
        )
        rows = rows if len(set(rows)) == len(rows) else seen.rows[probes]
        first = xr.Dataset({name: self._by_draw(values) for name, values in own.items()})
        return first.assign(found).assign(
            next_mean=self._by_draw(plant.mean(points), row=rows),
            next_sd=self._by_draw(np.sqrt(plant.variance(points)), row=rows),
        )

    def _updated(self, new: Transitions, draws: int) -> tuple[Plant, float]:
        """Importance weights move the graph's variables, and the weights of f and g are redrawn."""
        head = new.take(slice(len(self.transitions.rows)))
        if all(map(np.array_equal, head[:2], self.transitions[:2])):
            raise InputError(
                "Option 'since' repeats the fitted log, which would count twice; give only the "
                "later rows, after the `lead` rows that supply their state."
            )
        pool, rng, both = self.plant.thinned(_POOL), self._rng(3), self.transitions.then(new)
        before, after = (pool.conditioned(own, rng)[0] for own in (self.transitions, both))
        chances = softmax(after - before)
        if (ess := 1 / (chances @ chances)) < _LEAST_ESS * len(pool) / _POOL:
            message = f"The new rows leave an effective {ess:.0f} of {len(pool):,} draws; refit."
            notify(message, FitWarning)
        plant = pool.take(np.searchsorted(chances.cumsum(), (np.arange(draws) + 0.5) / draws))
        return plant.weighted(plant.conditioned(both, rng)[1]), ess

    def controller(
        self,
        *,
        limits: Any = None,
        penalty: float = 0.0,
        horizon: int = 1,
        cautious: bool = True,
        since: Any = None,
        draws: int | None = None,
    ) -> Controller:
        """The law that minimises E (output - reference)^2 + penalty input^2 over a horizon.

        Parameters
        ----------
        limits
            The lowest and the highest input; by default those of the log.
        horizon
            The steps to plan for. Beyond one, the inputs are optimised over simulated paths.
        cautious
            The expectation is over the noise and the posterior. If False, the posterior mean is
            taken for the plant and the noise is ignored: certainty equivalence.
        since
            All that has been logged since the fit, to learn from without a refit. See `.ess`.
        draws
            How many posterior draws the law averages over; by default 400, or 200 for a radial
            surface, each of whose draws has its own functions to evaluate at every input tried.
        """
        if draws is None:
            costly = self.options["basis"] == "radial" and not self.options["affine"]
            draws = DRAWS // 2 if costly else DRAWS
        check_count("draws", draws, 2, 100_000)
        plant, logged = self.plant.thinned(draws), self.transitions.points
        ess = float(len(plant))
        if since is not None:
            new = self._log(since)[1]
            (plant, ess), logged = self._updated(new, draws), np.hstack([logged, new.points])
        choices = {"limits": limits, "penalty": penalty, "horizon": horizon, "cautious": cautious}
        return Controller(plant, logged, self.options["delay"], self._rng(2), ess=ess, **choices)

    @cached_property
    def _latest(self) -> dict[str, Controller]:
        return {}

    def _law(self, choices: dict[str, Any]) -> Controller:
        """`controller`, kept for as long as the choices stay the same."""
        for name in choices.keys() - _CHOICES:
            raise unknown("controller option", name, _CHOICES)
        if "since" in choices:
            return self.controller(**choices)
        if (
            key := repr({n: np.asarray(v).tolist() for n, v in choices.items()})
        ) not in self._latest:
            self._latest.clear()
            self._latest[key] = self.controller(**choices)
        return self._latest[key]

    def act(self, state: Any, reference: Any, *, inputs: Any = (), **choices: Any) -> Action:
        """The input to apply now; see `Controller.act`. The `choices` go to `controller`."""
        return self._law(choices).act(state, reference, inputs=inputs)

    def inverse(self, state: Any, reference: float, *, inputs: Any = (), **choices: Any) -> Inverse:
        """The density of the inputs that give the `reference`; see `Controller.inverse`."""
        return self._law(choices).inverse(state, reference, inputs=inputs)

    def closed_loop(
        self,
        reference: Any,
        *,
        plant: Step | None = None,
        state: Any = None,
        inputs: Any = None,
        runs: int = 20,
        random_seed: Any = None,
        **choices: Any,
    ) -> loop.ClosedLoop:
        """Track a `reference`, one value a step, by the cautious law and by certainty equivalence.

        Parameters
        ----------
        plant
            `plant(outputs, inputs, rng)` gives the next output from those so far, the latest last.
            By default each run has its own posterior draw, which favours the cautious law.
        state, inputs
            The outputs and inputs before the start; by default steady at the log's means.
        **choices
            For `controller`.
        """
        references, rng = finite("reference", reference, 1), generator(random_seed)
        check_count("runs", runs, 1, max(1, _MOST_STEPS // len(references)))
        if not (plant is None or callable(plant)):
            raise InputError("Option 'plant' must be a function of (outputs, inputs, rng).")
        laws = {n: self._law(choices | {"cautious": own}) for n, own in loop.LAWS.items()}
        law, centre = laws["cautious"], self.plant.frame.centre[:, 0]
        start = (
            finite(name, np.full(self.options["lead"], usual) if given is None else given, count)
            for name, given, usual, count in zip(
                ("state", "inputs"), (state, inputs), centre[[0, -1]], law.remembers, strict=True
            )
        )
        pool = self.plant if choices.get("since") is None else law.plant
        drawn = (pool.take([i]) for i in rng.integers(len(pool), size=runs))
        plants = [plant or loop.drawn_step(law, own) for own in drawn]
        paths = loop.simulate(laws, plants, (next(start), next(start)), references, rng)
        return loop.ClosedLoop(paths, self.options["outcome"])

    def free_run(self, rows: Any = None) -> pd.DataFrame:
        """Each episode simulated from its first state and its inputs: the median and 89% band.

        Beside them are the `observed` output and its mean `one_step` ahead.
        """
        (table, seen), plant = self._log(rows), self.plant.thinned(DRAWS)
        paths = run_free(plant, seen, self._rng(4))
        found = {"observed": seen.outputs, "one_step": plant.mean(seen.points[None]).mean(0)}
        found |= {"median": np.median(paths, 0)} | band(paths)
        return pd.DataFrame(found, table.index[seen.rows])

    def errors(self, rows: Any = None) -> pd.Series:
        """The RMSE one step ahead and in a `free_run`, and the share inside that run's band."""
        run = self.free_run(rows)
        misses = run[["one_step", "median"]].sub(run["observed"], axis=0)
        found = ((misses**2).mean() ** 0.5).rename({"median": "free_run"})
        found["free_run_coverage"] = run["observed"].between(run["low"], run["high"]).mean()
        return found

    def plot(self, kind: str = "plant", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the "plant", or its "drift", "gain" or "noise"; the "inverse"; or the "free_run"."""
        from bayeszoo.models.dynamics._control.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        errors, plant = self.errors(), self.plant.thinned(DRAWS)
        lines = [
            f"On its {len(self.transitions.rows):,} transitions the RMSE of "
            f"{self.options['outcome']!r} is {errors['one_step']:.3g} one step ahead, and "
            f"{errors['free_run']:.3g} in a free run."
        ]
        if not plant.frame.affine:
            lines.append("The plant is not taken to be affine, so `gain` is only a mean slope.")
        elif (unsure := 1 - sure_of_sign(plant.slope(self._typical[None])).mean()) > 0.05:
            lines.append(
                f"The gain's sign is uncertain in {unsure:.0%} of the logged states, where a "
                "cautious law may stall; log more, or give the option 'gain'."
            )
        if (growth := plant.inverse_growth(self._typical)) > 1:
            lines.append(
                f"The plant is not minimum-phase: to hold its output, inputs must grow "
                f"{growth:.2g} times a step. Check the 'delay', or use a 'penalty' and a 'horizon'."
            )
        table = self.summary().iloc[:, :4]
        return lines, table[~table.index.str.startswith("next_")]
