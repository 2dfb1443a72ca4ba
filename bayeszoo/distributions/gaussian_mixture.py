"""A mixture of Gaussians over rows, with missing and rounded cells."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, normal_lcdf
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.utils import normalize_size_param

from bayeszoo.distributions.categories import categorical


def _is_diagonal(cov: Tensor) -> bool:
    return bool(cov.type.shape[-1] == 1)


def _exact_first(resolution: Tensor) -> Any:
    return np.argsort(resolution.data > 0, kind="stable")


class _MixtureRV(SymbolicRandomVariable):
    """Its covariances come in blocks: (slot, column, 1, 1) or (slot, 1, column, column)."""

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Any = None, rng: Any = None) -> Any:
        weights, mean, cov, resolution, origin = parameters[:5]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        state, label = categorical(weights, size=size, rng=rng, return_next_rng=True)
        centre, own = mean[label], label % cov.shape[0]
        state, noise = pt.random.normal(size=centre.shape, rng=state, return_next_rng=True)

        def recorded(value: Tensor, column: Any) -> Tensor:
            step = resolution[column]
            return origin[column] + step * pt.round((value - origin[column]) / step)

        rounded = np.flatnonzero(resolution.data)
        if _is_diagonal(cov):
            rows = centre + pt.sqrt(cov[..., 0, 0])[own] * noise
            if len(rounded):
                rows = rows[..., rounded].set(recorded(rows[..., rounded], rounded))
        else:
            order = _exact_first(resolution)
            place = np.argsort(order)
            factor = pt.linalg.cholesky(cov[:, 0][:, order][:, :, order])[:, place][own]
            rows = centre + (factor * noise[..., None, :]).sum(-1)
            for column in rounded:
                # Later cells follow this one's recorded value, as `logp` has it.
                value, lever = recorded(rows[..., column], column), factor[..., place[column]]
                rows += lever * ((value - rows[..., column]) / lever[..., column])[..., None]
                rows = rows[..., column].set(value)
        inputs = [rng, size, *parameters]
        return cls(inputs=inputs, outputs=[state, rows])(*inputs)


class GaussianMixtureRV(_MixtureRV):
    """Of `GaussianMixture`."""

    name = "gaussian_mixture"
    extended_signature = "[rng],[size],(k),(k,d),(s,g,b,b),(d),(d)->[rng],(d)"
    _print_name = ("GaussianMixture", "\\operatorname{GaussianMixture}")


class RepeatedGaussianMixtureRV(_MixtureRV):
    """No kind of `GaussianMixtureRV`, so that no step can overlook its repeats."""

    name = "repeated_gaussian_mixture"
    extended_signature = "[rng],[size],(k),(k,d),(s,g,b,b),(d),(d),()->[rng],(d)"
    _print_name = ("RepeatedGaussianMixture", "\\operatorname{RepeatedGaussianMixture}")


def _log_cells(z: Tensor, sd: Tensor, resolution: Any) -> Tensor:
    exact = -0.5 * z**2 - pt.log(sd) - 0.5 * np.log(2 * np.pi)
    if not resolution.any():
        return exact
    step = np.where(resolution > 0, resolution, 1.0)
    upper, lower = (normal_lcdf(0, 1, side * step / sd - pt.abs(z)) for side in (0.5, -0.5))
    return pt.switch(resolution > 0, upper + pt.log1mexp(lower - upper) - np.log(step), exact)


def _log_correlated(gap: Tensor, cov: Tensor, resolution: Any) -> Tensor:
    """Each cell's log density given the cells before it."""
    factor = pt.linalg.cholesky(cov)
    whitener = pt.linalg.solve_triangular(factor, np.eye(len(resolution)), lower=True, b_ndim=2)
    z = (whitener * gap[..., None, :]).sum(-1)
    return _log_cells(z, pt.diagonal(factor, axis1=-2, axis2=-1), resolution)


class GaussianMixture(Continuous):
    """Rows from a mixture of Gaussians, with each row's label summed out.

    A NaN in an observed row is a missing cell, and is integrated out. Pass such rows as a tensor
    (PyMC would impute the gaps of an array).

    A rounded cell contributes its interval's probability divided by the interval's width. Under a
    full covariance the rounded cells come last, each conditional on the recorded cells before it.
    That is exact interval censoring unless several rounded columns are correlated, and a proper
    distribution always; the formulation is ours.

    Parameters
    ----------
    weights
        Shaped (component,) or (row, component).
    mu
        Shaped (component, column), or (component,) for one column.
    sigma
        Standard deviations shaped like `mu`, or without its first axis to be shared.
    cov
        Instead of `sigma`: (component, column, column), or (column, column) to be shared.
    resolution
        Each column's rounding step, 0 where it is exact. Fixed numbers.
    origin
        One value that each rounded column can take.
    """

    rv_type = GaussianMixtureRV
    rv_op = GaussianMixtureRV.rv_op

    @classmethod
    def dist(
        cls,
        weights: Any,
        mu: Any,
        *,
        sigma: Any = None,
        cov: Any = None,
        resolution: Any = 0.0,
        origin: Any = 0.0,
        **kwargs: Any,
    ) -> Tensor:
        if (sigma is None) == (cov is None):
            raise ValueError("GaussianMixture takes either `sigma` or `cov`.")
        mean = pt.as_tensor(mu)
        if sigma is not None:
            sd = pt.as_tensor(sigma)[..., None] if mean.ndim == 1 else pt.as_tensor(sigma)
            blocks = pt.atleast_Nd(sd**2, n=2)[..., None, None]
        else:
            blocks = pt.atleast_Nd(cov, n=3)[:, None]
        mean = mean[:, None] if mean.ndim == 1 else mean
        columns = (
            np.size(resolution)
            if np.ndim(resolution)
            else int(mean.shape[1].eval(mode="FAST_COMPILE"))
        )
        grid = [pt.constant(np.zeros(columns) + value) for value in (resolution, origin)]
        return super().dist([pt.as_tensor(weights), mean, blocks, *grid], **kwargs)

    def support_point(rv: Tensor, _size: Any, weights: Tensor, mean: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(rv) + weights @ mean

    def logp(
        value: Tensor, weights: Tensor, mean: Tensor, cov: Tensor, resolution: Tensor, _: Tensor
    ) -> Tensor:
        rows = value.reshape((-1, len(resolution.data)))
        seen = ~pt.isnan(rows)[:, None]
        gap = pt.switch(seen, pt.switch(seen, rows[:, None], 0.0) - mean, 0.0)
        if _is_diagonal(cov):
            sd = pt.sqrt(cov[..., 0, 0])
            cells = _log_cells(gap / sd, sd, resolution.data)
        else:
            order = _exact_first(resolution)
            gap, seen, step = gap[..., order], seen[..., order], resolution.data[order]
            full = cov[:, 0][:, order][:, :, order]
            # Only the rows with gaps need a factorisation of their own.
            # Row 0 joins them, since PyTensor cannot loop over no matrices at all.
            (partial,) = pt.nonzero((~seen[:, 0].all(-1))[0].set(np.array(True)))
            both = seen[partial][..., None] & seen[partial][..., None, :]
            reduced = pt.switch(both, full, np.eye(len(order)))
            cells = _log_correlated(gap, full, step)
            cells = cells[partial].set(_log_correlated(gap[partial], reduced, step))
        joint = pt.log(weights) + pt.switch(seen, cells, 0.0).sum(-1)
        logp = pt.logsumexp(joint, axis=-1).reshape(value.shape[:-1], ndim=value.ndim - 1)
        whole = pt.isclose(weights.sum(-1), 1)
        return check_parameters(logp, weights >= 0, whole, msg="weights >= 0, sum(weights) == 1")


class RepeatedGaussianMixture(Continuous):
    """`GaussianMixture` for rows seen `repeats` times. A draw has one row for each."""

    rv_type = RepeatedGaussianMixtureRV
    rv_op = RepeatedGaussianMixtureRV.rv_op

    @classmethod
    def dist(cls, weights: Any, mu: Any, *, repeats: Any, **kwargs: Any) -> Tensor:
        own = {key: kwargs.pop(key) for key in {"sigma", "cov", "resolution", "origin"} & {*kwargs}}
        node = GaussianMixture.dist(weights, mu, **own).owner
        return super().dist([*node.op.dist_params(node), pt.as_tensor(repeats)], **kwargs)

    def support_point(rv: Tensor, _size: Any, weights: Tensor, mean: Tensor, *_: Tensor) -> Tensor:
        return pt.zeros_like(rv) + weights @ mean

    def logp(value: Tensor, *parameters: Tensor) -> Tensor:
        return parameters[-1] * GaussianMixture.logp(value, *parameters[:-1])
