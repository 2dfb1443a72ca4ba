"""The two-stage fit, in which the treated patients have no say in what the global features do."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.model.fgraph import clone_model

from bayeszoo.errors import InputError
from bayeszoo.inference import units
from bayeszoo.inference.graph import Point
from bayeszoo.inference.sampling import Sampler, Settings
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.features import FeatureStep

ROUNDS = 8
"""The second stage's length under each draw of the first. The cut posterior is its limit."""

_FIRST_STAGE = ("bias", "weights", "weight_variance", "variance", "gaps", "alpha")
_BY_ROW = ("z", "w")
_THIN = 12


def _step(model: pm.Model, held: tuple[str, ...]) -> FeatureStep:
    """The step for all but the `held` variables, which it declines once a potential reads them."""
    with clone_model(model) as copy:
        for rv in [rv for rv in copy.free_RVs if rv.name in held]:
            pm.Potential(f"{rv.name} held", 0.0 * rv.sum())
    return FeatureStep.find(copy, initial_point(copy))[0][0]


class _Stages:
    """A chain on the controls, each of whose draws starts a short chain on all the patients."""

    name = "cut"

    def __init__(self, model: pm.Model) -> None:
        self.controls = np.flatnonzero(model["treated"].get_value() == 0)
        inputs = {data.name: data.get_value()[self.controls] for data in units.unit_data(model)}
        self.first = _step(units.with_units(model, inputs, self.controls), ())
        self.handed = [
            model.rvs_to_values[rv].name for rv in model.free_RVs if rv.name in _FIRST_STAGE
        ]
        # Everyone's features given all the weights; then the drug's part with its own summed out.
        self.second = [_step(model, _FIRST_STAGE), _step(model, (*_FIRST_STAGE, "z"))]
        self.second[0].sweeps, self.origin = 2, initial_point(model)
        claimed = {*self.handed, *(name for step in self.second for name in step.var_names)}
        if len(claimed) < len(model.value_vars) or len(self.first.vars) < len(model.value_vars):
            raise InputError("A cut fit cannot sample the `priors` given; fit without the cut.")

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Give each stage its own random numbers, so that the second cannot sway the first."""
        self.first.setup_chain(rng, tune, draws)
        for step, own in zip(self.second, rng.spawn(len(self.second)), strict=True):
            step.setup_chain(own, 0, 0)
        self.own: Point = {}

    def stop_tuning(self) -> None:
        """See `KernelStep.stop_tuning`."""
        self.first.stop_tuning()

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """One draw of both stages."""
        own = self.own or point | {name: point[name][self.controls] for name in _BY_ROW}
        drawn = self.first.run(own, 1, 1 if self.first.tuning else _THIN)
        self.own = {name: value[0, ...] for name, value in drawn.items()}
        if self.first.tuning:
            return point, [{}]
        # Afresh each time: a treatment feature that made up for one draw's errors would linger.
        point = self.origin | {name: self.own[name] for name in self.handed}
        point["z"] = np.zeros_like(point["z"])
        point["z"][self.controls] = self.own["z"]
        for step in self.second * ROUNDS:
            point = step.step(point)[0]
        return point, [{}]


def sample_cut(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree:
    """Draws that approximate the cut posterior; docs/models/case_control_ibp.md says how."""
    if not set(_BY_ROW) | {"weights"} <= {rv.name for rv in model.free_RVs}:
        raise InputError("A cut fit needs treatment features, and global ones that are not fixed.")
    sampler = Sampler(model, Settings(draws, None, chains, 1, False), "auto", None, True, _BY_ROW)
    sampler.restart(_Stages(model))
    return sampler.run(random_seed)
