"""`sample`: our steps, with NUTS for the rest, on any PyMC model."""

import copy
import os
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep
from pymc.util import get_random_generator
from threadpoolctl import threadpool_limits

from bayeszoo.errors import FitWarning, InputError, check_count, unknown
from bayeszoo.inference.chains import Trace, Watch, join, run_chain, watching
from bayeszoo.inference.graph import Point, labelled, over_draws, point_function
from bayeszoo.inference.large import GROUP, LargeVariables
from bayeszoo.inference.nuts import Nuts, reproducibly
from bayeszoo.inference.starts import flaw_finder, initial_point, jittered
from bayeszoo.inference.steps import find_steps, with_flips
from bayeszoo.inference.steps.base import KernelStep

METHODS = ("auto", "nuts")
ARRAY_BYTES = 2 * 10**9
"""The most that the stored draws, or any other result, may take."""

_START_TRIES = 30

type InitialValues = Mapping[Any, Any] | Sequence[Mapping[Any, Any] | None] | None


@dataclass(frozen=True)
class Settings:
    """PyMC's sampling keywords, checked. None leaves a choice to the sampler."""

    draws: int | None = None
    tune: int | None = None
    chains: int = 4
    cores: int | None = None
    progressbar: bool = True

    def __post_init__(self) -> None:
        if self.chains is None:
            object.__setattr__(self, "chains", 4)
        for name, least in {"draws": 1, "tune": 0, "chains": 1, "cores": 1}.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)


def generator(random_seed: Any) -> np.random.Generator:
    """The generator that PyMC makes of a seed."""
    try:
        return get_random_generator(random_seed)
    except (TypeError, ValueError):
        message = f"Option 'random_seed' must be a whole number of at least 0, not {random_seed!r}."
        raise InputError(message) from None


class Sampler:
    """The samplers chosen for a model. A second `run` goes on from the first where they can."""

    def __init__(
        self,
        model: pm.Model,
        settings: Settings,
        method: str = "auto",
        initvals: InitialValues = None,
        checked: bool = False,
        large: Collection[str] = (),
        find: Callable[[pm.Model, Point], list[KernelStep]] = find_steps,
        correlated: bool = False,
        least_acceptance: float = 0.0,
    ) -> None:
        """`checked` says that the graph is one of ours, whose data and constants are valid.

        The variables named in `large` are kept apart from the posterior; see `LargeVariables`.
        `find` gives the steps for the method "auto". For `correlated`, see `Nuts`.
        """
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        if not model.free_RVs:
            raise InputError("Every variable of the model is fixed, so there is nothing to sample.")
        if method == "nuts" and model.discrete_value_vars:
            name = model.discrete_value_vars[0].name
            raise InputError(f"Method 'nuts' cannot sample {name!r}, which is discrete.")
        self.model, self.settings, self._correlated = model, settings, correlated
        self._least_acceptance = least_acceptance
        by_chain = initvals if isinstance(initvals, Sequence) else [initvals] * settings.chains
        if len(by_chain) != settings.chains:
            raise InputError(
                f"Option 'initvals' needs one entry for each of {settings.chains} chains."
            )
        self._given = [None if given is None else initial_point(model, given) for given in by_chain]
        self._point = self._given[0] or initial_point(model)
        self.steps = find(model, self._point) if method == "auto" else []
        self.compiled_throughout = sum(len(s.vars) for s in self.steps) == len(model.value_vars)
        alone = self.steps[0] if self.compiled_throughout and len(self.steps) == 1 else None
        self.draws = settings.draws or (alone.default_draws if alone else 1000)
        default_tune = alone.default_tune_steps if alone else 1000
        self.tune = default_tune if settings.tune is None else settings.tune
        self._large = LargeVariables(model, large, self._point, self.draws)
        self._recorded = [*model.free_RVs, *model.deterministics]
        self._recorded = [v for v in self._recorded if v not in self._large.variables]
        # nutpie holds every draw of the large variables too, until it is done.
        held = self._recorded + ([] if self.steps else self._large.variables)
        example = point_function(model, {v.name: v for v in held})(self._point)
        self.trace_bytes = sum(v.nbytes for v in example.values()) * self.draws * settings.chains
        if self.trace_bytes > ARRAY_BYTES:
            largest = max(example, key=lambda name: example[name].nbytes)
            raise InputError(
                f"The draws would take {self.trace_bytes / 1e9:.1f} GB, mostly for {largest!r} of "
                f"shape {example[largest].shape}, and the limit is {ARRAY_BYTES / 1e9:g} GB; ask "
                "for fewer draws or a smaller model."
            )
        # A kernel would not notice a density that is invalid throughout, so it is looked at here.
        terms = [*model.basic_RVs, *model.potentials]
        self._flaw = flaw_finder(model, [] if checked and alone else terms)
        self._engine: Any = alone
        self._ends: list[Point] = []
        self._copies: list[KernelStep] = []

    def compile(self) -> None:
        """Prepare whatever samples the variables that no kernel has, unless that is done."""
        self._engine = self._engine or self._new_engine()

    def _new_engine(self) -> Any:
        model = self.model
        if not self.steps and not model.discrete_value_vars:
            return Nuts(model, self._point, self._correlated)
        steps, others = assign_step_methods(model, with_flips(model, self.steps))
        with reproducibly():
            step = instantiate_steppers(model, list(steps), others, initial_point=self._point)
        return CompoundStep(step) if isinstance(step, list) else step

    def _chain_start(self, chain: int, seed: int) -> Point:
        """The chain's given start, or else a dispersed one at which the model has a density."""
        given, rng = self._given[chain], np.random.default_rng(seed)
        for attempt in range(0 if given else _START_TRIES):
            point = jittered(self._point, rng, rising=attempt % 2 == 1)
            for step in self.steps:
                point |= step.disperse(point, chain, rng)
            # Kernels can start anywhere, so for them one look is enough.
            if (chain and self.compiled_throughout) or not self._flaw(point):
                return point
        if flaw := self._flaw(given or self._point):
            raise InputError(f"The model has no density where its chains would start: {flaw}.")
        return given or self._point

    def _nuts_start(self, seeds: list[int]) -> Callable[[int], Point]:
        """nutpie asks for starts by seed, chain after chain, and again if it dislikes one."""
        starts = iter([self._chain_start(*chain) for chain in enumerate(seeds)])
        return lambda seed: (
            next(starts, None) or jittered(self._point, np.random.default_rng(seed), False)
        )

    def _run_steps(self, rngs: list[Any], seeds: list[int], thin: int, watch: Watch) -> list[Trace]:
        starts = self._ends or [self._chain_start(*chain) for chain in enumerate(seeds)]
        plan = (self.tune, self.draws, thin, watch)
        if not isinstance(self._engine, KernelStep):
            runs = []
            for rng, start in zip(rngs, starts, strict=True):
                self._engine.setup_chain(rng, self.tune, self.draws)
                with reproducibly():
                    runs.append(run_chain(self._engine, start, *plan, self._large))
            return self._ended(runs)
        self._copies = [copy.copy(self._engine) for _ in rngs]
        for step, rng in zip(self._copies, rngs, strict=True):
            step.setup_chain(rng, self.tune, self.draws)
        return self._side_by_side(starts, *plan)

    def _side_by_side(
        self, starts: list[Point], tune: int, draws: int, thin: int, watch: Watch
    ) -> list[Trace]:
        """Kernels release the GIL, so threads run them with nothing to pickle."""
        cores = self.settings.cores or os.cpu_count()
        with threadpool_limits(1), ThreadPoolExecutor(cores) as pool:
            jobs = [
                pool.submit(run_chain, step, start, tune, draws, thin, watch, self._large)
                for step, start in zip(self._copies, starts, strict=True)
            ]
            try:
                return self._ended([job.result() for job in jobs])
            except BaseException:
                watch.stop.set()
                raise

    def _ended(self, runs: list[tuple[Trace, Point]]) -> list[Trace]:
        self._ends = [end for _, end in runs]
        return [trace for trace, _ in runs]

    def restart(self, step: Any = None) -> None:
        """Make the next `run` start afresh; with `step`, if given, in place of those chosen."""
        self._ends, self._copies, self._engine = [], [], step or self._engine

    @property
    def can_double(self) -> bool:
        """Whether the last run's chains are still at hand."""
        return bool(self._copies)

    def double(self, thin: int) -> xr.DataTree:
        """Go on for as long again, without tuning; `thin` is twice that of the last run."""
        more = self.draws // 2
        with watching(self.settings.chains * more, self.settings.progressbar) as watch:
            later = self._side_by_side(self._ends, 0, more, thin, watch)
        kept = [trace.take(np.arange(trace.draws)[::-2][::-1]) for trace in self._traces]
        return self._finish([join([*both]) for both in zip(kept, later, strict=True)], thin)

    def run(self, rng: np.random.Generator, thin: int = 1) -> xr.DataTree:
        """Tune and draw, keeping one step in `thin`."""
        settings = self.settings
        rngs = rng.spawn(settings.chains)
        seeds = [int(chain.integers(2**30)) for chain in rngs]
        self.compile()
        with watching(settings.chains * (self.tune + self.draws), settings.progressbar) as watch:
            if isinstance(self._engine, Nuts):
                # A second try takes more care. So do correlated models, whose short trajectories
                # have steps to spare.
                accept = 0.95 if thin > 1 else 0.9 if self._correlated else 0.8
                accept = max(accept, self._least_acceptance)
                plan = (self.tune, self.draws, thin, settings.chains, seeds[0], accept, watch)
                traces = self._engine.run(self._nuts_start(seeds), *plan)
                traces = [self._set_apart(trace) for trace in traces if trace.draws]
            else:
                traces = self._run_steps(rngs, seeds, thin, watch)
        return self._finish(traces, thin)

    def _set_apart(self, trace: Trace) -> Trace:
        small, kept = self._large.split(trace.values, 0)
        return Trace(small, trace.stats, kept)

    def _finish(self, traces: list[Trace], thin: int) -> xr.DataTree:
        settings = self.settings
        self._traces = traces = _evened(traces)
        tree = self._assemble(traces)
        interrupted = len(traces) < settings.chains or traces[0].draws < self.draws
        tree["posterior"].attrs.update(
            sampler=self._description(),
            tuning_steps=self.tune,
            thin=thin,
            interrupted=int(interrupted),
        )
        return tree

    def _description(self) -> str:
        if isinstance(self._engine, Nuts):
            return "nuts"
        return " + ".join(step.name for step in getattr(self._engine, "methods", [self._engine]))

    def _assemble(self, traces: list[Trace]) -> xr.DataTree:
        model, shape = self.model, (len(traces), traces[0].draws)
        drawn = join(traces).values
        given = {v: drawn[v.name] for v in model.value_vars if v.name in drawn}
        wanted = [v for v in self._recorded if v not in self._large.derived]
        # What NUTS samples is small, but the arrays on the way to a deterministic may not be.
        batch = 0 if self.steps else 1000
        values = over_draws(model.replace_rvs_by_values(wanted), given, shape[0] * shape[1], batch)
        drawn |= {variable.name: value for variable, value in zip(wanted, values, strict=True)}
        posterior = {
            name: np.require(drawn[name], None, ["C", "W"]).reshape(*shape, *drawn[name].shape[1:])
            for name in (variable.name for variable in self._recorded)
        }
        stats = {
            name: np.stack([trace.stats[name] for trace in traces]) for name in traces[0].stats
        }
        stats.setdefault("diverging", np.zeros(shape, bool))
        parts = {"posterior": posterior, "sample_stats": stats}
        groups = {name: labelled(model, part, ("chain", "draw")) for name, part in parts.items()}
        if self._large.variables:
            groups[GROUP] = self._large.as_group([trace.large for trace in traces])
        return with_data(model, groups)


def with_data(model: pm.Model, groups: Mapping[str, xr.Dataset]) -> xr.DataTree:
    """A tree of `groups` and the model's observed and constant data."""
    observed = {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs}
    constant = {data.name: data for data in model.data_vars if data not in observed.values()}
    data = {
        name: labelled(model, point_function(model, variables)({}), ())
        for name, variables in {"observed_data": observed, "constant_data": constant}.items()
        if variables
    }
    return xr.DataTree.from_dict({**data, **groups})


def _evened(traces: list[Trace]) -> list[Trace]:
    """Chains of one length: after Ctrl-C, the length that keeps the most draws."""
    lengths = np.array([trace.draws for trace in traces])
    length = max(lengths, key=lambda n: n * (lengths >= n).sum(), default=0)
    if not length:
        raise KeyboardInterrupt
    return [
        trace.take(np.arange(length)) if trace.draws > length else trace
        for trace in traces
        if trace.draws >= length
    ]


def sample(
    model: pm.Model | None = None,
    draws: int | None = None,
    *,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    method: str = "auto",
    initvals: InitialValues = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Sample any PyMC model, with our steps where they are exact and NUTS elsewhere.

    The keywords are `pm.sample`'s. Chains start dispersed unless `initvals` is given, and
    `method="nuts"` leaves our steps out. Ctrl-C returns the draws so far, with a warning.
    """
    settings, rng = Settings(draws, tune, chains, cores, progressbar), generator(random_seed)
    if not isinstance(model, pm.Model | None):
        raise InputError(f"sample takes a PyMC model first, not a {type(model).__name__}.")
    tree = Sampler(pm.modelcontext(model), settings, method, initvals).run(rng)
    if tree["posterior"].attrs["interrupted"]:
        warnings.warn("Sampling was interrupted; these are the draws so far.", FitWarning, 2)
    if divergences := int(tree["sample_stats"]["diverging"].sum()):
        warnings.warn(f"{divergences} draws diverged, so they may be biased.", FitWarning, 2)
    return tree
