"""Numbers that a graph holds without their becoming part of its compiled code."""

from typing import Any

import numpy as np
import pytensor
from pytensor.tensor import TensorVariable as Tensor


def held(values: Any, dtype: type = float) -> Tensor:
    """In place of a constant, so that other data of the same size reuse the compiled graph."""
    return pytensor.shared(array := np.array(values, dtype, order="C"), shape=array.shape)
