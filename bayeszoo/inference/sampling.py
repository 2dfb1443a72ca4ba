"""`sample`: our steps, with NUTS for the rest, on any PyMC model."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep
from pymc.util import get_random_generator
from threadpoolctl import threadpool_limits

from bayeszoo.errors import FitWarning, InputError, check_count, unknown
from bayeszoo.inference import flags, workers
from bayeszoo.inference.chains import Trace, Watch, join, watching
from bayeszoo.inference.diagnostics import Optimisation
from bayeszoo.inference.engines import Ended, Engine, Kernel, Leg, Steps
from bayeszoo.inference.graph import Point, labelled, point_function, reproducibly
from bayeszoo.inference.nuts import Nuts
from bayeszoo.inference.record import Record
from bayeszoo.inference.starts import flaw_finder, initial_point, jittered
from bayeszoo.inference.steps import find_steps, with_flips
from bayeszoo.inference.steps.base import KernelStep

METHODS = ("auto", "nuts")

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
    executor: Any = None

    def __post_init__(self) -> None:
        if self.chains is None:
            object.__setattr__(self, "chains", 4)
        for name, least in {"draws": 1, "tune": 0, "chains": 1, "cores": 1}.items():
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        workers.checked(self.executor)

    def for_worker(self) -> "Settings":
        """Those of a job for the executor, which has one thread unless `cores` is set."""
        return replace(self, cores=self.cores or 1, progressbar=False, executor=None)


def generator(random_seed: Any) -> np.random.Generator:
    """The generator that PyMC makes of a seed."""
    try:
        return get_random_generator(random_seed)
    except (TypeError, ValueError):
        message = f"Option 'random_seed' must be a whole number of at least 0, not {random_seed!r}."
        raise InputError(message) from None


class Sampler:
    """The samplers chosen for a model. A second `run` goes on from the first where they can.

    Attributes
    ----------
    again
        What makes a worker this sampler anew. An executor needs it.
    counter, counts
        See `Fit.counter`; and the sums of what it has counted, wherever the chains ran.
    """

    again: Callable[[], "Sampler"]
    counter: Callable[[pm.Model], Callable[[], Mapping[str, int]] | None] | None = None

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
        self.model, self.settings, self.counts = model, settings, Counter[str]()
        self._for_nuts = correlated, least_acceptance, checked
        by_chain = initvals if isinstance(initvals, Sequence) else [initvals] * settings.chains
        if len(by_chain) != settings.chains:
            raise InputError(
                f"Option 'initvals' needs one entry for each of {settings.chains} chains."
            )
        self._given = [None if given is None else initial_point(model, given) for given in by_chain]
        self._point = self._given[0] or initial_point(model)
        self.steps = find(model, self._point) if method == "auto" else []
        self._by_nuts = not self.steps and not model.discrete_value_vars
        self.compiled_throughout = sum(len(s.vars) for s in self.steps) == len(model.value_vars)
        alone = self.steps[0] if self.compiled_throughout and len(self.steps) == 1 else None
        self.draws = settings.draws or (alone.default_draws if alone else 1000)
        default_tune = alone.default_tune_steps if alone else 1000
        self.tune = default_tune if settings.tune is None else settings.tune
        shape = settings.chains, self.draws
        self._record = Record(model, self._point, large, shape, holds_large=not self.steps)
        self.trace_bytes = self._record.bytes
        # A kernel would not notice a density that is invalid throughout, so it is looked at here.
        terms = [*model.basic_RVs, *model.potentials]
        self._flaw = flaw_finder(model, [] if checked and alone else terms)
        self._engine: Engine | None = alone and Kernel(alone)
        self._ended: list[Ended] = []

    def compile(self) -> Engine:
        """Prepare whatever samples the variables that no kernel has, unless that is done."""
        self._engine = self._engine or self._new_engine()
        return self._engine

    def _new_engine(self) -> Engine:
        if self._by_nuts:
            return Nuts(self.model, self._point, *self._for_nuts)
        model = self.model
        steps, others = assign_step_methods(model, with_flips(model, self.steps))
        with reproducibly():
            step = instantiate_steppers(model, list(steps), others, initial_point=self._point)
        return Steps(CompoundStep(step) if isinstance(step, list) else step)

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

    def restart(self, step: Any = None) -> None:
        """Make the next `run` start afresh; with `step`, if given, in place of those chosen."""
        self._ended, self._engine = [], Steps(step) if step else self._engine

    @property
    def ends(self) -> list[Point]:
        """Where the last run's chains are."""
        return [ended.point for ended in self._ended]

    def run(self, rng: np.random.Generator, thin: int = 1) -> xr.DataTree:
        """Tune and draw, keeping one step in `thin`."""
        rngs = rng.spawn(self.settings.chains)
        seeds = [int(chain.integers(2**30)) for chain in rngs]
        starts = [] if self._by_nuts else self.ends
        starts = starts or [self._chain_start(*chain) for chain in enumerate(seeds)]
        legs = [Leg(*own, self.tune, self.draws, thin) for own in zip(starts, rngs, strict=True)]
        return self._finish(self._advance(legs), self.draws, thin)

    def retuning(self, thin: int) -> int:
        """The tuning draws that at this thinning make as many steps as the first run's."""
        return -(-self.tune // thin)

    def double(self, rng: np.random.Generator, thin: int) -> xr.DataTree:
        """Go on for as long again; `thin` is twice that of the last run.

        Our kernels keep their state and random numbers. Other samplers must tune again.
        """
        more = self.draws // 2
        if self._ended[0].state is not None:
            legs = [Leg(own.point, rng, 0, more, thin, state=own.state) for own in self._ended]
        else:
            legs = _resumed(self.ends, rng, self.retuning(thin), more, thin)
        halves = [own.trace.take(np.arange(own.trace.draws)[::-2][::-1]) for own in self._ended]
        ended = [
            later._replace(trace=join([half, later.trace]))
            for half, later in zip(halves, self._advance(legs), strict=True)
        ]
        return self._finish(ended, self.draws, thin)

    def resume(
        self, ends: list[Point], rng: np.random.Generator, tune: int, draws: int, thin: int
    ) -> xr.DataTree:
        """More draws of chains that stopped at `ends`, whose tuning was not kept."""
        return self._finish(self._advance(_resumed(ends, rng, tune, draws, thin)), draws, thin)

    def _advance(self, legs: list[Leg]) -> list[Ended]:
        if self.settings.executor is None:
            self.compile()  # while Ctrl-C still stops it
        total = sum(leg.tune + leg.draws for leg in legs)
        with watching(total, self.settings.progressbar) as watch:
            if self.settings.executor is None:
                return self._advance_here(legs, watch)
            ended = [Ended(Trace({}, {}), leg.start, "") for leg in legs]

            def note(chain: int, result: tuple[Ended, Counter[str]]) -> None:
                ended[chain] = result[0]
                self.counts.update(result[1])
                watch.advance(total // len(legs))

            jobs = (partial(_advance_elsewhere, self.again, leg) for leg in legs)
            workers.spread(jobs, self.settings.executor, note, watch.stop)
            return ended

    def _advance_here(self, legs: list[Leg], watch: Watch) -> list[Ended]:
        engine, counted = self.compile(), self.counter and self.counter(self.model)
        legs = [engine.prepared(leg) for leg in legs]
        advance = partial(engine.advance, large=self._record.large, watch=watch)
        # A counter sees the whole process, so no other job may run meanwhile.
        shared = workers.meanwhile() if engine.threaded and not counted else nullcontext()
        with threadpool_limits(1), shared:
            if engine.threaded:
                ended = _side_by_side(advance, legs, self.settings.cores, watch)
            else:
                ended = [*map(advance, legs)]
        self.counts.update(counted() if counted else {})
        return ended

    def _finish(self, ended: list[Ended], draws: int, thin: int) -> xr.DataTree:
        self._ended = _evened(ended)
        traces = [own.trace for own in self._ended]
        # What NUTS samples is small, but the arrays on the way to a deterministic may not be.
        tree = with_data(self.model, self._record.groups(traces, 0 if self.steps else 1000))
        tree["posterior"].attrs.update(
            sampler=max(own.sampler for own in self._ended),
            tuning_steps=self.tune,
            thin=thin,
            interrupted=int(len(traces) < self.settings.chains or traces[0].draws < draws),
        )
        return tree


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


def _resumed(
    ends: list[Point], rng: np.random.Generator, tune: int, draws: int, thin: int
) -> list[Leg]:
    chains = zip(ends, rng.spawn(len(ends)), strict=True)
    return [Leg(*own, tune, draws, thin, resumed=True) for own in chains]


def _side_by_side(
    advance: Callable[[Leg], Ended], legs: list[Leg], cores: int | None, watch: Watch
) -> list[Ended]:
    """In threads, with nothing to pickle."""
    with ThreadPoolExecutor(cores or os.cpu_count()) as pool:
        try:
            return list(pool.map(advance, legs))
        except BaseException:
            watch.stop.set()
            raise


def _advance_elsewhere(again: Callable[[], Sampler], leg: Leg) -> tuple[Ended, Counter[str]]:
    sampler = again()
    with watching(0, progressbar=False) as watch:
        return sampler._advance_here([leg], watch)[0], sampler.counts


def _evened(chains: list[Ended]) -> list[Ended]:
    """Chains of one length: after Ctrl-C, the length that keeps the most draws."""
    lengths = np.array([own.trace.draws for own in chains])
    length = max(lengths, key=lambda n: n * (lengths >= n).sum(), default=0)
    if not length:
        raise KeyboardInterrupt
    return [
        own._replace(trace=own.trace.take(np.arange(length))) if draws > length else own
        for own, draws in zip(chains, lengths, strict=True)
        if draws >= length
    ]


def _by_advi(
    model: pm.Model, settings: Settings, initvals: InitialValues, rng: np.random.Generator
) -> xr.DataTree:
    from bayeszoo.inference.advi import ADVI

    sizes = {"draws": settings.draws or ADVI.draws, "chains": settings.chains}
    drawn = ADVI.run(model, initvals, random_seed=rng, progressbar=settings.progressbar, **sizes)
    tree = with_data(model, {name: own.to_dataset() for name, own in drawn.children.items()})
    flags.mark(tree, "advi")
    if problems := Optimisation.of(tree["posterior"].attrs).problems:
        warnings.warn(" ".join(problems), FitWarning, 3)
    return tree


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
    executor: Any = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Sample any PyMC model, with our steps where they are exact and NUTS elsewhere.

    The keywords are `pm.sample`'s. Chains start dispersed unless `initvals` is given, and
    `method="nuts"` leaves our steps out. Ctrl-C returns the draws so far, with a warning. An
    `executor` runs the chains, as in `fit`. `method="advi"` gives approximate draws.
    """
    settings = Settings(draws, tune, chains, cores, progressbar, executor)
    if not isinstance(model, pm.Model | None):
        raise InputError(f"sample takes a PyMC model first, not a {type(model).__name__}.")
    rng, model = generator(random_seed), pm.modelcontext(model)
    if method == "advi":
        return _by_advi(model, settings, initvals, rng)
    sampler = Sampler(model, settings, method, initvals)
    sampler.again = partial(Sampler, model, settings.for_worker(), method, initvals)
    tree = sampler.run(rng)
    if tree["posterior"].attrs["interrupted"]:
        warnings.warn("Sampling was interrupted; these are the draws so far.", FitWarning, 2)
    if divergences := int(tree["sample_stats"]["diverging"].sum()):
        warnings.warn(f"{divergences} draws diverged, so they may be biased.", FitWarning, 2)
    return tree
