"""A partly collapsed Gibbs sampler, whose sweep is a few passes over the table."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from threadpoolctl import threadpool_limits

from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import diagnose
from bayeszoo.inference.graph import Point, labelled, over_draws
from bayeszoo.inference.record import ARRAY_BYTES
from bayeszoo.models.economics._crops.farms import Farms
from bayeszoo.models.economics._crops.lattice import Unknowns
from bayeszoo.models.economics._crops.noise import MixedNoise, Noise
from bayeszoo.models.economics._crops.reading import STANDARD, Panel, suits
from bayeszoo.models.economics._crops.shared import Shared
from bayeszoo.registry import Method

_DRAWS, _WARM_UP = 1000, 300
_UNJUDGED = (*STANDARD, "sticks", "centres", "widths")


def judged(posterior: xr.Dataset) -> xr.Dataset:
    """Without the standardised effects, and whatever depends on how a mixture is written."""
    mixed = ("noise", "concentration") if "centres" in posterior else ()
    kept = posterior.drop_vars([*_UNJUDGED, *mixed], errors="ignore")
    return kept.drop_dims(["farm", "effect", "stick", "component"], errors="ignore")


class Chains:
    """All the chains, side by side along the first axis of every array."""

    def __init__(self, model: pm.Model, chains: int, rng: np.random.Generator) -> None:
        self.panel, self.unknowns = Panel.of(model), Unknowns(model, chains, rng)
        mixed, self._names = "centres" in model, [rv.name for rv in model.free_RVs]
        self.noise = (MixedNoise if mixed else Noise)(model, self.panel, self.unknowns)
        self.farms = Farms(self.panel, self.unknowns, alike=not mixed)
        self.shared = Shared(model, self.panel, self.unknowns)
        self.means = self.shared.means()

    def sweep(self) -> None:
        """The farms' effects are drawn only after the updates that integrate them out."""
        weight, values = self.noise.normals()
        self.farms.update_sds(weight, values - self.means)
        self.shared.update(self.farms.products(weight, values))
        self.means = self.shared.means()
        self.noise.update(self.means + self.farms.draw(weight, values - self.means))

    def after(self, sweeps: int) -> Point:
        """The graph's free variables by chain, so many sweeps on."""
        for _ in range(sweeps):
            self.sweep()
        shared = self.shared
        found = {"intercept": shared.common[:, 0], "trend": shared.common[:, 1]}
        found |= {"beta": shared.common[:, 2 : shared.count], "weather": shared.weather}
        found |= {"farm_z": self.farms.z[:, self.panel.order].astype(np.float32)}
        found |= self.unknowns | shared.z | self.noise.values()
        return {name: found[name].copy() for name in self._names}


def _posterior(model: pm.Model, values: Point) -> xr.Dataset:
    shape = next(iter(values.values())).shape[:2]
    draws = {model[name]: own.reshape(-1, *own.shape[2:]) for name, own in values.items()}
    derived = over_draws(model.deterministics, draws, shape[0] * shape[1], 250)
    named = zip(model.deterministics, derived, strict=True)
    found = {variable.name: own.reshape(*shape, *own.shape[1:]).copy() for variable, own in named}
    return labelled(model, values | found, ("chain", "draw"))


def _sampled(model: pm.Model, draws: int, chains: int, rng: np.random.Generator) -> xr.DataTree:
    """A run that doubles in length, keeping every other draw, until the chains mix."""
    state = Chains(model, chains, rng)
    first = state.after(_WARM_UP if draws > _WARM_UP / 3 else 3 * draws)
    if (size := draws * sum(own.nbytes for own in first.values())) > ARRAY_BYTES:
        raise InputError(
            f"The draws would take {size / 1e9:.1f} GB, and the limit is {ARRAY_BYTES / 1e9:g} GB; "
            "ask for fewer."
        )
    values = {n: np.empty((chains, draws, *v.shape[1:]), v.dtype) for n, v in first.items()}
    longest = 1 if chains < 2 or draws < _DRAWS else 32 if state.panel.seen.size <= 5000 else 8
    state.unknowns.tuning, thin, done = False, 1, 0
    while True:
        for draw in range(done, draws):
            for name, value in state.after(thin).items():
                values[name][:, draw] = value
        posterior = _posterior(model, values).assign_attrs(sampler="gibbs", thin=thin)
        tree = xr.DataTree.from_dict({"posterior": posterior})
        if thin == longest or diagnose(judged(posterior), tree, None).mixed:
            return tree
        thin, done = 2 * thin, draws // 2
        for own in values.values():
            own[:, :done] = own[:, 1::2]


def gibbs(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree:
    """Gibbs sampling with the farms' effects integrated out, and the shared ones in blocks."""
    if not suits(model):
        raise InputError(
            "Method 'gibbs' needs normal or fixed coefficients, and the model's own laws for its "
            "effects; leave the method out, and NUTS will take these priors."
        )
    with threadpool_limits(1), np.errstate(all="ignore"):
        return _sampled(model, draws, chains, np.random.default_rng(random_seed))


GIBBS = Method(gibbs, exact=True, draws=_DRAWS, suits=suits)
