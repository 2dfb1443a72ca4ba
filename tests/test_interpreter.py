"""The operations that the interpreter takes as whole arrays give PyTensor's own values."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from bayeszoo.inference.graph import INTERPRETED

SIZES = np.geomspace(1e-9, 800, 50)
VALUES = np.r_[SIZES, -SIZES, 0, np.nan, np.inf, -np.inf]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("op", "others"),
    [
        (pt.softplus, ()),
        (pt.log1mexp, ()),
        (pt.clip, (-1, 2)),
        (pt.clip, (3, 1)),
        (pt.second, (2,)),
    ],
)
def test_an_array_gives_what_its_cells_would(op, others, dtype):
    x, values = pt.vector(dtype=dtype), VALUES.astype(dtype)
    found = pytensor.function([x], op(x, *others), mode=INTERPRETED)(values)
    with np.errstate(all="ignore"):
        cells = [op.scalar_op.impl(value, *others) for value in values.tolist()]
    np.testing.assert_array_equal(found, np.array(cells, found.dtype), strict=True)
