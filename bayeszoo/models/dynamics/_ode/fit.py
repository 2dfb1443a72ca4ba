"""What can be asked of calibrated equations."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.linalg import eigh

from bayeszoo.errors import InputError, check_count, check_positive, check_share, choose
from bayeszoo.inference import units
from bayeszoo.inference.sampling import generator
from bayeszoo.models.dynamics._ode import design, tracking
from bayeszoo.models.dynamics._ode.base import FEW_DRAWS, ReadingsFit
from bayeszoo.models.dynamics._ode.draws import reporting
from bayeszoo.models.dynamics._ode.equations import MOST_FILTERED
from bayeszoo.models.dynamics._ode.optimum import Formula, Optimum, Process, optimise
from bayeszoo.models.dynamics._ode.problem import Guess, chosen
from bayeszoo.models.dynamics._ode.record import Record
from bayeszoo.models.dynamics._ode.resolve import check_gaussian
from bayeszoo.models.dynamics._ode.runs import checked_times, one_run, place_of
from bayeszoo.models.dynamics._ode.walks import logged_states

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_GRID = 201
_POORLY_KNOWN = 0.6  # of the prior's sd
_TRACKED_DRAWS = {"kalman": 200, "ensemble": 12}


def _spelt(weights: pd.Series, positive: Mapping[str, bool]) -> str:
    """A combination such as "log k1 - 0.9 log k2"."""
    text = "".join(
        f" {'-' if weight < 0 else '+'} {f'{abs(weight):.2g} '.removeprefix('1 ')}"
        f"{'log ' * positive[str(name)]}{name}"
        for name, weight in weights.items()
    )
    return text[3:] if text.startswith(" +") else f"-{text[3:]}"


class OdeFit(ReadingsFit):
    """A new experiment has constant covariates, and takes its doses at the start."""

    @property
    def failed_solves(self) -> int:
        """How many solves failed while sampling, tuning included. Each was a rejected proposal."""
        return self.run["failed_solves"]

    def trajectories(
        self,
        times: Any = None,
        *,
        experiment: Any = None,
        settings: Mapping[str, float] | None = None,
        draws: int = FEW_DRAWS,
    ) -> xr.DataArray:
        """Draws of the states and observed quantities, without noise in readings or in states.

        Parameters
        ----------
        times
            By default a grid from the start to the last reading.
        experiment, settings
            A fitted experiment's label, or a new one's covariates and doses by column.
        """
        check_count("draws", draws, 1)
        problem, posterior = self.problem, self._posterior(draws)
        if times is None:
            times = np.linspace(problem.start, problem.record.time.max(), _GRID)
        times, names = checked_times(problem, times), problem.names
        units.check_size("The trajectories", posterior, len(times) * len(names))
        record, run = one_run(problem, experiment, settings or {})
        record = record.asking(run, times[:, None], np.arange(len(names)))
        with reporting(problem.equations.solver, "their trajectories end in NaN"):
            levels = self._draws(posterior, len(record.labels)).levels(problem, record)
        coords = {"chain": posterior["chain"], "draw": posterior["draw"]}
        labels: dict[str, Any] = coords | {"time": times, "variable": names}
        shape = [len(own) for own in labels.values()]
        return xr.DataArray(levels.reshape(shape), labels, list(labels), "level")

    def _prior_of(self, name: str) -> Guess:
        if name not in self.recipe.priors:
            return self.problem.guesses[name]
        drawn = pm.draw(self.model[name], FEW_DRAWS, random_seed=self._rng(2), **units.FORWARD)
        positive = min(drawn.min(), self._variable(name).min()) > 0
        return Guess(np.median(drawn), (np.log(drawn) if positive else drawn).std(), positive)

    @cached_property
    def _combinations(self) -> pd.DataFrame:
        free = [rv.name for rv in self.model.free_RVs]
        names = [name for name in self.problem.equations.parameters if name in free]
        if not names:
            return pd.DataFrame({"sd_left": []})
        _, sd, positive = Guess.stacked([self._prior_of(name) for name in names])
        after, positive = np.array([self._variable(name) for name in names]), positive > 0
        after[positive] = np.log(after[positive])
        shares, vectors = eigh(np.atleast_2d(np.cov(after / sd[:, None])))
        rows, logs = [], dict(zip(names, positive.tolist(), strict=True))
        for vector in vectors.T[::-1]:
            largest = np.argmax(abs(vector))
            weights = pd.Series(vector / sd * sd[largest] / vector[largest], names)
            rows.append((_spelt(weights[abs(vector) > 0.2 * abs(vector[largest])], logs), weights))
        table = pd.DataFrame([row for _, row in rows], pd.Index([text for text, _ in rows]))
        table.insert(0, "sd_left", np.sqrt(np.maximum(shares[::-1], 0)), allow_duplicates=True)
        return table.rename_axis("combination")

    def combinations(self) -> pd.DataFrame:
        """Uncorrelated sums of the parameters, or of their logs, the least identified first.

        `sd_left` is the posterior sd over the prior's, and the other columns are the weights.
        """
        return self._combinations.copy()

    def _need_no_diffusion(self, verb: str) -> None:
        if self.problem.noisy:
            raise InputError(f"{verb} takes the equations as exact, so fit without process noise.")

    def design(
        self,
        candidates: Any,
        size: int | None = None,
        *,
        criterion: str = "variance",
        repeats: bool = False,
    ) -> pd.DataFrame:
        """The `candidates` ranked by what they would teach, or a batch of so many, with a `score`.

        Parameters
        ----------
        candidates
            Rows of times, at each of which all the outcomes or the row's variable would be read.
            With the column of experiments they are as the rows for `predict`. Without it, each
            distinct setting of the covariates and doses is a new and typical experiment.
        size
            Each pick of a batch is the best one given those before it.
        criterion
            "variance", of the levels over that of the noise; or expected "information", in nats.
        repeats
            Whether a batch may take a candidate again.
        """
        problem, table = self.problem, self.new_rows(candidates)
        kind = choose("criterion", criterion, design.CRITERIA)
        self._need_no_diffusion("design")
        if size is not None:
            check_count("size", size, 1, None if repeats else len(table))
        record = design.candidates_of(problem, table)
        if len(record.row) > design.MOST_READINGS:
            raise InputError(
                f"The candidates are {len(record.row):,} readings, and the limit is "
                f"{design.MOST_READINGS:,}."
            )
        draws = self._draws(self._posterior(FEW_DRAWS), len(record.labels), typical=True)
        with reporting(problem.system, "the candidates that need them have no score"):
            level, sd = draws.forecasts(problem, record)
        usable = np.isin(np.arange(len(table)), record.row)
        usable[record.row[~np.isfinite(level).all(0)]] = False
        if usable.sum() < (1 if repeats else size or 1):
            raise InputError(f"Only {usable.sum()} of the candidates can be solved in every draw.")
        judge = kind(problem, record, np.nan_to_num(level), sd, self._rng(3))
        places, scores = design.picks(judge, usable, size, repeats)
        return table.iloc[places].assign(score=scores)

    def optimize(
        self,
        objective: Formula,
        bounds: Mapping[str, Any],
        *,
        minimize: bool = False,
        quantile: float | None = None,
        constraint: Formula | None = None,
        chance: float = 0.95,
        experiment: Any = None,
        draws: int = FEW_DRAWS,
    ) -> Optimum:
        """The time, covariates and doses that maximise the posterior mean of an `objective`.

        Parameters
        ----------
        objective
            Text in the states, observed quantities, parameters and settings, such as "B - 0.01*t";
            or a function of a dict of their draws. It is judged at the chosen time.
        bounds
            By column, (low, high) or a fixed value. Any covariate or dose makes a new experiment.
        quantile
            Of the objective, in place of its mean: 0.1 is cautious, unless one is to `minimize`.
        constraint, chance
            An inequality such as "C < 0.2", or a function that must not be negative; and the
            posterior probability with which it must hold.
        experiment
            A fitted one, in which only the time is to be chosen.
        """
        self._need_no_diffusion("optimize")
        check_share("chance", chance)
        check_count("draws", draws, 1)
        if quantile is not None:
            check_share("quantile", quantile)
        problem, posterior = self.problem, self._posterior(draws)
        process, runs = Process(problem, bounds, experiment), len(problem.record.labels) + 1
        both = self._draws(posterior, runs), self._draws(posterior, runs, typical=True).mean()
        sign = -1 if minimize else 1
        with reporting(problem.equations.solver, "they count as the worst outcome"):
            return optimise(process, *both, objective, constraint, sign, quantile, chance)

    def _diffusion(self, given: Any, fitted: np.ndarray) -> tuple[list[str], np.ndarray]:
        """The noisy states, and their sds by draw."""
        problem, states = self.problem, list(self.problem.equations.states)
        if given is None and not problem.noisy:
            raise InputError(
                "A fit without process noise has nothing to track; give track a 'process_sd', or "
                "fit with process_noise=True."
            )
        if given is None:
            return problem.noisy, fitted
        if problem.noisy:
            raise InputError("This fit has learnt its 'process_sd', so track takes no other.")
        sds = given if isinstance(given, Mapping) else dict.fromkeys(states, given)
        for sd in sds.values() or [given]:
            check_positive("process_sd", sd)
        noisy = chosen("state", list(sds), states)
        return noisy, np.tile([float(sds[name]) for name in noisy], (len(fitted), 1))

    def track(
        self,
        rows: Any = None,
        *,
        times: Any = None,
        experiment: Any = None,
        filter: str | None = None,
        smooth: bool | None = None,
        process_sd: float | Mapping[str, float] | None = None,
        members: int = 30,
        draws: int | None = None,
        random_seed: Any = 0,
    ) -> xr.Dataset:
        """The states' `mean`, `sd`, `low` and `high` (89%) by time, given the readings.

        A filter runs under each of some posterior draws, from the start, through the fitted
        readings and any later `rows`. Those do not update the parameters.

        Parameters
        ----------
        times
            Further ones at which the states are wanted, future ones included.
        experiment
            Which one, if there are several and the `rows` do not say.
        filter
            "kalman", the default for up to 8 states, or the hybrid variational "ensemble".
        smooth
            Whether each time uses later readings too. The default for "kalman", which alone can.
        process_sd
            For a fit without process noise: the diffusion per root of time, for all or by state.
        members, draws
            Of each draw's ensemble, and of the posterior: by default 200, or 12 for "ensemble".
        """
        problem, equations = self.problem, self.problem.equations
        check_gaussian(self.options)
        small = len(equations.states) <= MOST_FILTERED and not equations.black_box
        filter = filter or ("kalman" if small else "ensemble")
        usual = choose("filter", filter, _TRACKED_DRAWS)
        check_count("draws", draws := usual if draws is None else draws, 1)
        check_count("members", members, 2, 2000)
        if smooth and filter == "ensemble":
            raise InputError("Only the filter 'kalman' can smooth.")
        record, run = self._tracked(rows, experiment)
        if times is not None:
            record = record.then(record.asking(run, checked_times(problem, times), 0, sd=1.0))
        posterior, stops = self._posterior(draws), problem.stops(record)
        moments, own = np.unique(stops[:, 0]), self._draws(posterior, len(record.labels))
        n = len(equations.states)
        units.check_size("The track", posterior, len(moments) * n * (n * n if small else 8))
        noisy, diffusion = self._diffusion(process_sd, own.process_sd)
        sd = np.broadcast_to(problem.sds(record, own.noise_sd), (len(diffusion), len(record.row)))
        task = tracking.Task(problem, record, own.theta(problem, [run])[:, 0], noisy, diffusion, sd)
        system = (
            equations.filter(noisy, [], problem.logs) if filter == "kalman" else equations.solver
        )
        with reporting(system, "other draws took their place"), np.errstate(all="ignore"):
            if filter == "kalman":
                found = tracking.kalman(task, smooth is not False)
            else:
                found = tracking.ensemble(task, members, generator(random_seed))
        summary = tracking.mixed(*found, logged_states(problem, noisy))
        coords = {"time": moments, "state": list(equations.states)}
        return xr.Dataset({name: (list(coords), x) for name, x in summary.items()}, coords)

    def _tracked(self, rows: Any, experiment: Any) -> tuple[Record, int]:
        """One experiment's fitted and later readings, and its place."""
        record = self.problem.record
        runs = np.arange(len(record.labels))
        if rows is not None:
            later = self._record(self.new_rows(rows), blank=False)
            self._check_later(later)
            record, runs = self._after_the_fitted(later, readings=True), np.unique(later.run)
        if experiment is not None:
            runs = runs[[place_of(experiment, [record.labels[run] for run in runs])]]
        if len(runs) > 1:
            raise InputError(f"Name the 'experiment' to track, such as {record.labels[runs[0]]!r}.")
        return record.only(record.run == runs[0]), int(runs[0])

    def plot(self, kind: str = "fit", *, ax: "Axes | None" = None, **options: Any) -> "Figure":
        """Draw the "fit" to the readings, the parameters in "pairs", or a "track" of the states."""
        from bayeszoo.models.dynamics._ode.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, ax, **options)

    def _failures(self) -> str:
        search, solves = self.run["search"], self.run["solves"]
        text = f"{self.failed_solves:,}" if self.failed_solves else "None"
        text += f" of the sampler's {solves:,} solves failed"
        if search["failed_solves"]:
            text += f" (and {search['failed_solves']:,} in the search for a start)"
        if not self.failed_solves:
            return f"{text}."
        stats = self.idata["sample_stats"]
        if "no_density" in stats:
            since = f"{float(stats['no_density'].mean()):.2%} of the proposals had no density"
        else:
            since = f"{int(stats['diverging'].sum()):,} draws diverged, as one does at a failure"
        return f"{text}. Each was rejected; after tuning, {since}."

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        search, lines = self.run["search"], [self._failures()]
        if search["peaks"] > 1:
            lines.append(
                f"The posterior has {search['peaks']} separate peaks of like height, and chains "
                "began at each; if they disagree, choose between them by ranges in 'parameters'."
            )
        elif search["reached"] == 1:
            lines.append(
                f"Only one of {search['climbs']} climbs reached the peak at which the chains "
                "began, so there may be a higher one; narrow the ranges in 'parameters'."
            )
        left = self._combinations.iloc[:, 0]
        if len(poor := left[left > _POORLY_KNOWN]):
            listed = "; ".join(f"{name} ({share:.0%})" for name, share in poor.head(3).items())
            lines.append(f"These keep most of the prior's sd, so the data say little: {listed}.")
        return lines, self.summary().iloc[:, :4]
