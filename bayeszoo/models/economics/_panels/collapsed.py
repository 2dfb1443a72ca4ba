"""Gibbs sampling, whose cost under normal errors does not grow with the firms.

Both equations are linear in their coefficients. Their designs and priors are read off the graph.
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.basic import Variable
from scipy.linalg import helmert

from bayeszoo.errors import InputError
from bayeszoo.inference.diagnostics import diagnose
from bayeszoo.inference.graph import labelled, over_draws, parents
from bayeszoo.inference.kernels.laws import UNIFORM
from bayeszoo.inference.kernels.panel.collapsed import Linear, sweeps
from bayeszoo.inference.kernels.panel.heavy import Tails, heavy_sweeps
from bayeszoo.inference.steps import forms
from bayeszoo.registry import Method

_DRAWS, _TUNE, _THINS = 1000, 100, (1, 8)
_HEAVY_SWEEPS = 2  # a draw, under t errors
_MOST_COEFFICIENTS = 60  # a sweep grows with their cube, and NUTS then wins
_SCALES = {"y": ("sigma", "effect_sd", "ridge_scale"), "initial": ("initial_sd", None, None)}
_DEGREES = ("nu_excess", "nu")  # at most one is free
_LINEAR = {
    "y": ("alpha", "beta", "rho", "kappa", "effect_intercept", "effect_slopes", "period_z"),
    "initial": ("initial_intercept", "initial_slopes"),
}


class Block(NamedTuple):
    """A variable as `centre + (independent coefficients of scale sd) @ basis`."""

    variable: Variable
    centre: np.ndarray
    sd: np.ndarray
    basis: np.ndarray


def _values(*graphs: Variable) -> list[np.ndarray]:
    return [own[0] for own in over_draws(graphs, {}, 1)]


def _ridge(model: pm.Model) -> tuple[np.ndarray, float, bool] | None:
    """Alpha's prior scales and degrees of freedom, and whether those go with sigma ridge_scale."""
    if (rv := model.named_vars.get("alpha_scaled")) is None:
        return None
    if not ((heavy := forms.follows(rv, pm.StudentT)) or forms.follows(rv, pm.Normal)):
        return None
    *degrees, centre, scale = forms.parameters(rv)
    given = {model["sigma"]: np.array([1.0, 2]), rv: np.ones((2, len(model.coords["direction"])))}
    given |= {model[name]: np.array([1.0, 3]) for name in model.named_vars.keys() & {"ridge_scale"}}
    unit, scale, centre, *degrees = over_draws([model["alpha"], scale, centre, *degrees], given, 2)
    first, second = unit * scale
    # The second probe has twice the sigma and three times the ridge_scale.
    ridged = "ridge_scale" in model.named_vars and np.allclose(second / first, 6)
    plain = not heavy and np.allclose(second / first, 1)
    if centre.any() or np.ptp(degrees or 0) or not (ridged or plain):
        return None
    return first, float(np.max(degrees)) if heavy else np.inf, ridged


def suits(model: pm.Model) -> bool:
    """Whether the coefficients are few enough, and every prior is one that the kernels know."""
    size = sum(len(model.coords[dim]) for dim in ("term", "averaged", "period"))
    if size > _MOST_COEFFICIENTS:
        return False
    for rv in model.free_RVs:
        constant = not parents(model, *rv.owner.inputs)
        if rv.name == "alpha_scaled":
            known = _ridge(model) is not None
        elif rv.name in (*_SCALES["y"], *_SCALES["initial"], *_DEGREES):
            known = constant and forms.scalar_law(rv) is not None
        else:
            normal = forms.follows(rv, pm.Normal) or forms.follows(rv, pm.ZeroSumNormal)
            known = constant and normal and rv.name in (*_LINEAR["y"], *_LINEAR["initial"])
        if not known:
            return False
    return "alpha_scaled" not in {data.name for data in model.data_vars}


def _blocks(model: pm.Model, name: str) -> list[Block]:
    blocks, ridge = [], _ridge(model) if name == "y" else None
    for rv in (model.named_vars.get(own) for own in _LINEAR[name]):
        if rv is not None and rv.name == "alpha" and ridge:
            sd = ridge[0]
            blocks.append(Block(rv, np.zeros(len(sd)), sd, np.eye(len(sd))))
        elif rv in model.free_RVs:
            shape = [len(model.coords[dim]) for dim in model.named_vars_to_dims.get(rv.name, ())]
            first, second = _values(*forms.parameters(rv))
            if forms.follows(rv, pm.ZeroSumNormal):
                blocks.append(
                    Block(rv, np.zeros(shape), np.full(shape[0] - 1, first.item()), helmert(*shape))
                )
            else:
                centre, sd = np.broadcast_to(first, shape), np.broadcast_to(second, shape).ravel()
                blocks.append(Block(rv, centre, sd, np.eye(len(sd))))
    return blocks


def _decoded(blocks: list[Block], theta: np.ndarray) -> dict[Variable, np.ndarray]:
    parts = np.split(theta, np.cumsum([len(block.sd) for block in blocks]), 1)
    return {
        block.variable: block.centre + (part @ block.basis).reshape(-1, *block.centre.shape)
        for block, part in zip(blocks, parts, strict=False)
    }


def _columns(model: pm.Model, name: str, blocks: list[Block]) -> np.ndarray:
    """By (column, row): the design, and the outcome less its prior mean."""
    size = sum(len(block.sd) for block in blocks)
    given = _decoded(blocks, np.eye(size + 1, size))
    start, values, ends = (model[n].get_value() for n in ("initial_values", "later_values", "ends"))
    if name == "initial":
        (mean,), values = over_draws(forms.parameters(model[name])[:1], given, size + 1), start
        mean = np.broadcast_to(mean, (size + 1, len(start)))
    else:
        given[model["initial"]] = np.broadcast_to(start, (size + 1, len(start)))
        mu, effect, rho = over_draws(forms.parameters(model[name])[:3], given, size + 1)
        lengths, lag = np.diff(ends, prepend=0), np.roll(values, 1)
        lag[ends - lengths] = start
        mean = mu + np.repeat(effect, lengths, 1) + rho[:, None] * lag
    return np.vstack([mean[:-1] - mean[-1], values - mean[-1]])


def _classes(columns: np.ndarray, ends: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """A spell's mean and the differences from it are independent; means of one length are alike."""
    if ends is None:
        return (
            (columns @ columns.T)[None],
            np.array([columns.shape[1]], float),
            np.array([[1.0, 0]]),
        )
    lengths = np.diff(ends, prepend=0)
    means = np.add.reduceat(columns, ends - lengths, 1) / lengths
    distinct, counts = np.unique(lengths, return_counts=True)
    parts = [columns - np.repeat(means, lengths, 1), *(means[:, lengths == n] for n in distinct)]
    shares = np.array([[1.0, 0], *([1 / n, 1] for n in distinct)])
    return (
        np.array([part @ part.T for part in parts]),
        np.r_[lengths.sum() - len(ends), counts] * 1.0,
        shares,
    )


def _tails(model: pm.Model, columns: np.ndarray) -> tuple[Tails, Variable | None, float]:
    """With the variable that nu rises with, if one is free, and a typical value of it."""
    rows, ends = np.array(columns.T, order="C"), model["ends"].get_value().astype(np.int64)
    for rv in model.free_RVs:
        if rv.name in _DEGREES and (law := forms.scalar_law(rv)):
            least = over_draws([model["nu"]], {rv: np.zeros(1)}, 1)[0].item()
            own, typical = _values(law[0], pm.distributions.distribution.support_point(rv))
            return Tails(rows, ends, least, np.array(own, float)), rv, typical.item()
    return Tails(rows, ends, float(_values(model["nu"])[0]), np.zeros(3)), None, 0.0


class Equation(NamedTuple):
    """That of the "initial" values, or of the later ones, "y". They share no variable."""

    blocks: list[Block]
    linear: Linear
    scales: list[Variable | None]  # those that are free
    typical: np.ndarray  # the values of those that are not
    heavy: tuple[Tails, Variable | None, float] | None  # under t errors

    @classmethod
    def of(cls, model: pm.Model, name: str) -> "Equation":
        """Of a graph that `suits`."""
        blocks, laws, scales = _blocks(model, name), np.zeros((3, 3)), []
        typical = np.array([*[model["y_sd"].get_value()] * 2, 1.0])
        for i, rv in enumerate(model.named_vars.get(own) for own in _SCALES[name]):
            scales.append(rv if rv in model.free_RVs else None)
            if rv in model.free_RVs and (law := forms.scalar_law(rv)):
                laws[i] = np.ravel(_values(law[0]))
                typical[i] = _values(pm.distributions.distribution.support_point(rv))[0]
            elif rv is not None:
                typical[i] = rv.get_value()
        ridge = _ridge(model) if name == "y" else None
        sd, degrees, ridged = ridge or ([], np.inf, False)
        ends = model["ends"].get_value() if name == "y" else None
        products, counts, shares = _classes(columns := _columns(model, name, blocks), ends)
        sds = np.concatenate([np.zeros(0), *(block.sd for block in blocks)])
        linear = Linear(products, counts, shares, sds, len(sd) * int(ridged), degrees, laws)
        heavy = _tails(model, columns) if name == "y" and "nu" in model.named_vars else None
        return cls(blocks, linear, scales, typical, heavy)

    def chain(self, rng: np.random.Generator, draws: int, thin: int) -> np.ndarray:
        """From a dispersed start."""
        free = np.array([scale is not None for scale in self.scales])
        lower = np.exp(-3 * rng.random(3) * (free & (self.linear.laws[:, 0] != UNIFORM)))
        state = np.r_[self.typical * lower, np.zeros(len(self.linear.sds))]
        if self.heavy:
            tails, _, excess = self.heavy
            if tails.law[0] != UNIFORM:
                excess *= np.exp(-3 * rng.random())
            given = self.linear, tails, np.r_[state, excess], np.zeros(len(tails.ends))
            heavy_sweeps(rng, *given, _TUNE, _HEAVY_SWEEPS * thin)
            return heavy_sweeps(rng, *given, draws, _HEAVY_SWEEPS * thin)
        sweeps(rng, self.linear, state, _TUNE, thin)
        return sweeps(rng, self.linear, state, draws, thin)

    def named(self, states: np.ndarray) -> dict[Variable, np.ndarray]:
        """The variables under these states."""
        scales = {rv: states[:, i] for i, rv in enumerate(self.scales) if rv is not None}
        if self.heavy and self.heavy[1] is not None:
            scales[self.heavy[1]] = states[:, -1]
        return scales | _decoded(self.blocks, states[:, 3:])


def _posterior(
    model: pm.Model, drawn: dict[Variable, np.ndarray], shape: tuple[int, int]
) -> xr.Dataset:
    count = shape[0] * shape[1]
    if "alpha_scaled" in model.named_vars:
        alpha, scaled = drawn.pop(model["alpha"]), model["alpha_scaled"]
        drawn[scaled] = (
            alpha / over_draws([model["alpha"]], drawn | {scaled: np.ones(alpha.shape)}, count)[0]
        )
    named = [*model.free_RVs, *model.deterministics]
    values = zip(named, over_draws(named, drawn, count), strict=True)
    arrays = {v.name: np.array(own).reshape(*shape, *own.shape[1:]) for v, own in values}
    return labelled(model, arrays, ("chain", "draw"))


def collapsed(model: pm.Model, *, draws: int, chains: int, random_seed: Any) -> xr.DataTree:
    """Slice steps on the scales with the coefficients integrated out, and then a draw of those."""
    if not suits(model):
        raise InputError(
            "Method 'collapsed' needs normal priors on coefficients, and at most "
            f"{_MOST_COEFFICIENTS} of them."
        )
    equations = [Equation.of(model, name) for name in _SCALES]
    rng = np.random.default_rng(random_seed)
    for thin in _THINS:
        drawn: dict[Variable, np.ndarray] = {}
        for own in equations:
            drawn |= own.named(
                np.vstack([own.chain(each, draws, thin) for each in rng.spawn(chains)])
            )
        posterior = _posterior(model, drawn, (chains, draws)).assign_attrs(
            sampler="collapsed", thin=thin
        )
        tree = xr.DataTree.from_dict({"posterior": posterior})
        scales = posterior[[rv.name for rv in equations[0].scales if rv is not None]]
        if equations[0].heavy:  # the rows' weights can hold back any variable
            scales = posterior[[rv.name for rv in model.free_RVs]]
        if draws < _DRAWS or chains < 2 or not scales or diagnose(scales, tree, None).mixed:
            break
    return tree


COLLAPSED = Method(collapsed, exact=True, draws=_DRAWS, suits=suits)
