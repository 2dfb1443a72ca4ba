import cloudpickle
import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import NullTypeGradError

from bayeszoo.inference.graph import INTERPRETED, over_draws
from bayeszoo.inference.nodes import KernelNode


@numba.njit
def _powers(x, scale, power):
    return scale * x**power, scale * power * x ** (power - 1), x**power


powers = KernelNode(_powers, "(n),(),()->(n),(n),(n)", integers=[2])


@pytest.mark.filterwarnings("error:Numba will use object mode")
@pytest.mark.parametrize("mode", ["NUMBA", INTERPRETED])
def test_value_and_gradient(mode):
    x, scale = pt.vector(), pt.scalar()
    total = cloudpickle.loads(cloudpickle.dumps(powers))(x[::2], scale, 3)[0] @ np.array([1, 10])
    function = pytensor.function([x, scale], [total, *pt.grad(total, [x, scale])], mode=mode)
    value, by_x, by_scale = function([1, 5, 2], 2)
    assert (value, list(by_x), by_scale) == (162, [6, 0, 240], 81)


@numba.njit
def _products(x, y):
    return x * y, y, x


@pytest.mark.parametrize("mode", ["NUMBA", INTERPRETED])
def test_lengths_that_disagree_never_reach_the_kernel(mode):
    x, y = pt.vectors("x", "y")
    product = KernelNode(_products, "(n),(n)->(n),(n),(n)")(x, y)[0]
    with pytest.raises(ValueError, match="lengths do not agree"):
        pytensor.function([x, y], product, mode=mode)([1, 2], [3])


def test_broadcasts_over_draws():
    x, scale = pt.vector(), pt.scalar()
    draws = {x: np.array([[1.0, 2], [3, 4]]), scale: np.array([1.0, -1])}
    assert over_draws([powers(x, scale, 2)[0]], draws, 2)[0].tolist() == [[1, 4], [-9, -16]]
    direct = powers(draws[x], draws[scale], 2)[0].eval(mode=INTERPRETED)
    assert direct.tolist() == [[1, 4], [-9, -16]]


def test_a_derivative_has_no_gradient_of_its_own():
    x = pt.vector()
    with pytest.raises(NullTypeGradError):
        pt.grad(powers(x, 1, 2)[1].sum(), x)
