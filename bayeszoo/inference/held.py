"""Numbers that a graph holds without their becoming part of its compiled code."""

from typing import Any

import numpy as np
import pytensor
from pytensor.tensor import TensorVariable as Tensor


def held(values: Any, dtype: type = float) -> Tensor:
    """In place of a constant, so that other data reuse the compiled graph."""
    array: np.ndarray = np.array(values, dtype, order="C")
    return pytensor.shared(array, shape=[1 if size == 1 else None for size in array.shape])
