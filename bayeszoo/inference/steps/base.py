"""What every step shares."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, StepMethodState

from bayeszoo.inference.graph import Point


class KernelStep(BlockedStep):
    """A PyMC step method that can also make many draws in one call, the same as one by one.

    Attributes
    ----------
    report
        The statistics in `stats_dtypes_shapes`, for each draw of the last `run`.
    resumed
        Whether the chain starts where an earlier run ended.
    """

    _state_class = StepMethodState
    default_draws = 1000
    default_tune_steps = 1000

    def __init__(self, vars: list[Any], *, model: pm.Model) -> None:
        self.vars = [model.rvs_to_values[rv] for rv in vars]
        self.var_names = [value.name for value in self.vars]
        self.report: Point = {}
        self.setup_chain(np.random.default_rng(), 0, 0)

    @classmethod
    @abstractmethod
    def find(cls, model: pm.Model, point: Point) -> tuple[list[Self], dict[str, str]]:
        """The steps of this kind that `model` allows, and why other variables were declined."""

    @abstractmethod
    def disperse(self, point: Point, chain: int, rng: np.random.Generator) -> Point:
        """Starting values that differ in kind from one chain to the next."""

    @abstractmethod
    def run(self, point: Point, draws: int, thin: int = 1) -> Point:
        """The next `draws` values of the step's variables, stacked, each `thin` steps apart."""

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Forget the last chain."""
        super().setup_chain(rng, tune, draws)
        self.tuning, self.resumed = tune > 0, False

    @property
    def searching(self) -> bool:
        """Whether the chain's start may be given up for a better one."""
        return self.tuning and not self.resumed

    def stop_tuning(self) -> None:
        """Freeze whatever adapts."""
        self.tuning = False

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """One draw. The point keeps its order, since PyMC records values by position."""
        point = point | {name: value[0, ...] for name, value in self.run(point, 1).items()}
        return point, [{name: value[0] for name, value in self.report.items()}]
