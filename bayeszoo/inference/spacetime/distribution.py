"""The sum of fields as a PyMC distribution. It needs kernels, which `distributions` may not use."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Continuous
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_funcify
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.random.op import RandomVariable

from bayeszoo.inference.graph import over_draws
from bayeszoo.inference.kinetics.op import through_python
from bayeszoo.inference.spacetime.filtering import Network, System, Terms, log_density, part
from bayeszoo.inference.spacetime.paths import Targets, drawn

_INPUTS = "(n),(k),(k),(k),(),(p,d),(n),(n),(n,k)"


class Field(NamedTuple):
    """A centred Gaussian field with this `sd`.

    It is Matérn-3/2 in space if it has a `length`, and a stationary AR(1) in time if it has a
    `memory`. With neither it is a plain coefficient.
    """

    sd: Any
    length: Any = np.inf
    memory: Any = 1.0


def _unpacked(inputs: Sequence[np.ndarray]) -> tuple[Terms, Network]:
    values, sd, length, memory, noise, *layout = inputs
    return Terms(sd, length, memory, float(noise)), Network.of(*layout, values)


class _Filter(Op):
    __props__ = ()


numba_funcify.register(_Filter)(through_python)


class _LogDensity(_Filter):
    gufunc_signature = f"{_INPUTS}->()"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [pt.as_tensor(own) for own in inputs], [pt.dscalar()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        with np.errstate(all="ignore"):
            output_storage[0][0] = np.array(log_density(*_unpacked(inputs)))

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i not in (6, 7)] for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        places, columns = (grad_not_implemented(self, i, inputs[i]) for i in (5, 8))
        gradients = [cotangents[0] * own for own in _Gradient()(*inputs)]
        return [*gradients, places, DisconnectedType()(), DisconnectedType()(), columns]


class _Gradient(_Filter):
    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [own.type() for own in inputs[:5]])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: Any) -> None:
        terms, network = _unpacked(inputs)
        with np.errstate(all="ignore"):
            _, by_terms, by_values = System(terms, network.distance).gradient(network.readings)
        for output, value in zip(output_storage, (by_values, *by_terms), strict=True):
            output[0] = np.array(value)


class SummedFieldsRV(RandomVariable):
    name = "summed_fields"
    signature = f"{_INPUTS}->(n)"
    dtype = "float64"
    _print_name = ("SummedFields", "\\operatorname{SummedFields}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *parameters: Any) -> np.ndarray:
        *given, size = parameters
        cores = list(zip(given, (1, 1, 1, 1, 0, 2, 1, 1, 2), strict=True))
        batch = np.broadcast_shapes(size or (), *(p.shape[: p.ndim - n] for p, n in cores))
        given = [np.broadcast_to(p, (*batch, *p.shape[p.ndim - n :])) for p, n in cores]
        values = np.empty(given[0].shape)
        for index in np.ndindex(batch):
            terms, (rows, places, distance) = _unpacked([own[index] for own in given])
            system = System(terms, distance)
            targets = Targets.of(places, places[rows.place], rows.steps, rows.columns, joint=True)
            start, nothing = system.start(rows.steps[0]), part(rows, slice(0))
            values[index] = rows.values + drawn(system, start, nothing, targets, rng)
        return values


class SummedFields(Continuous):
    """Readings `mu + sum(columns[:, k] * fields[k](place, step)) + Normal(0, noise)`.

    The density is joint, with the fields integrated out. Its cost is readings times places squared.

    Parameters
    ----------
    mu, steps, place, columns
        By reading, in the order of the whole `steps`. `place` is a row of `places`.
    fields
        One `Field` for each of the columns.
    noise
        A positive sd.
    places
        Shaped (place, axis).
    """

    rv_op = SummedFieldsRV()

    @classmethod
    def dist(
        cls,
        mu: Any,
        fields: Sequence[Field],
        noise: Any,
        places: Any,
        steps: Any,
        place: Any,
        columns: Any,
        **kwargs: Any,
    ) -> Tensor:
        terms = (
            pt.stack([pt.cast(v, "float64") for v in own]) for own in zip(*fields, strict=True)
        )
        mu, noise = pt.cast(mu, "float64"), pt.cast(noise, "float64")
        return super().dist([mu, *terms, noise, places, steps, place, columns], **kwargs)

    def support_point(rv: Tensor, size: Any, mu: Tensor, *_: Any) -> Tensor:
        return pt.zeros_like(rv) + mu

    def logp(value: Tensor, mu: Tensor, *parameters: Tensor) -> Tensor:
        sd, length, memory, noise, *_ = parameters
        inputs = (value - mu, *parameters)
        op = _LogDensity() if inputs[0].ndim == 1 else pt.blockwise.Blockwise(_LogDensity())
        return check_parameters(
            op(*inputs),
            sd >= 0,
            length > 0,
            abs(memory) <= 1,
            noise > 0,
            msg="sd >= 0, length > 0, |memory| <= 1, noise > 0",
        )


def observed_fields(model: pm.Model) -> Variable | None:
    """The graph's one likelihood, if that is a `SummedFields`."""
    if len(model.observed_RVs) != 1 or model.potentials:
        return None
    return rv if isinstance((rv := model.observed_RVs[0]).owner.op, SummedFieldsRV) else None


def terms_of(model: pm.Model, draws: Mapping[Variable, np.ndarray], count: int) -> list[Terms]:
    """That likelihood's terms under each of so many draws of the free variables."""
    node = model.observed_RVs[0].owner
    values = over_draws(node.op.dist_params(node)[1:5], draws, count)
    return [Terms(*own) for own in zip(*values, strict=True)]


def network_of(model: pm.Model) -> Network:
    """Its readings, less their `mu`."""
    node = (rv := model.observed_RVs[0]).owner
    mu, *_, places, steps, place, columns = node.op.dist_params(node)
    parts = places, steps, place, columns, model.rvs_to_values[rv] - mu
    return Network.of(*(own[0] for own in over_draws(parts, {}, 1)))
