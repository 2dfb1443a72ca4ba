"""What moves one chain, here or on a worker: a kernel, PyMC's steps, or NUTS."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayeszoo.inference.chains import Trace, Watch, run_chain
from bayeszoo.inference.graph import Point, reproducibly
from bayeszoo.inference.large import LargeVariables
from bayeszoo.inference.steps.base import KernelStep


class Leg(NamedTuple):
    """A stretch of one chain. It holds all that the draws depend on, but for the model."""

    start: Point
    rng: np.random.Generator
    tune: int
    draws: int
    thin: int
    resumed: bool = False  # whether `start` is where an earlier run ended
    state: Mapping[str, Any] | None = None  # to go on from, in place of `rng`


class Ended(NamedTuple):
    """What became of a `Leg`."""

    trace: Trace
    point: Point
    sampler: str
    state: Mapping[str, Any] | None = None  # if the engine can go on without tuning again


class Engine(ABC):
    """If `threaded`, it releases the GIL and can advance several legs at once."""

    threaded = False

    def prepared(self, leg: Leg) -> Leg:
        """After whatever must not be done in threads."""
        return leg

    @abstractmethod
    def advance(self, leg: Leg, large: LargeVariables, watch: Watch) -> Ended:
        """Tune and draw."""


class Kernel(Engine):
    """One of our steps, which has every variable. Each chain moves a copy."""

    threaded = True

    def __init__(self, step: KernelStep) -> None:
        self._step = step

    def _state(self, step: KernelStep) -> dict[str, Any]:
        """A copy's own attributes. The graph stays behind, so that they can travel."""
        shared = vars(self._step)
        return {k: v for k, v in vars(step).items() if k not in shared or shared[k] is not v}

    def prepared(self, leg: Leg) -> Leg:
        """With a state, which reads the graph."""
        if leg.state is not None:
            return leg
        step = copy.copy(self._step)
        step.setup_chain(leg.rng, leg.tune, leg.draws)
        step.resumed = leg.resumed
        return leg._replace(state=self._state(step))

    def advance(self, leg: Leg, large: LargeVariables, watch: Watch) -> Ended:
        """See `Engine.advance`."""
        step = copy.copy(self._step)
        step.__dict__.update(leg.state or {})
        trace, point = run_chain(step, leg.start, leg.tune, leg.draws, leg.thin, watch, large)
        return Ended(trace, point, step.name, self._state(step))


class Steps(Engine):
    """A PyMC step method, as a rule a compound one, which the chains use in turn."""

    def __init__(self, step: Any) -> None:
        self._step, self._parts = step, getattr(step, "methods", [step])
        # PyMC's steps would carry their shuffled orders and widths from one chain to the next.
        theirs = (own for own in self._parts if not isinstance(own, KernelStep))
        self._fresh = [(own, own.sampling_state) for own in theirs if isinstance(own, BlockedStep)]

    def advance(self, leg: Leg, large: LargeVariables, watch: Watch) -> Ended:
        """See `Engine.advance`."""
        step, parts = self._step, self._parts
        for part, state in self._fresh:
            part.sampling_state = state
        step.setup_chain(leg.rng, leg.tune, leg.draws)
        for part in (part for part in parts if isinstance(part, KernelStep)):
            part.resumed = leg.resumed
        with reproducibly():
            trace, point = run_chain(step, leg.start, leg.tune, leg.draws, leg.thin, watch, large)
        return Ended(trace, point, " + ".join(part.name for part in parts))
