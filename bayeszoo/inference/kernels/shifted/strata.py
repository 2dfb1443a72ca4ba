"""Rows grouped into strata, within which they share a shift and a class."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from bayeszoo.inference.kernels.jit import Floats, Ints
from bayeszoo.inference.kernels.shifted.density import Rows
from bayeszoo.inference.kernels.shifted.effects import Design


def number_alike(columns: Iterable[np.ndarray], rows: int) -> tuple[Ints, Ints]:
    """A number for each row, shared by those that agree in all `columns`; and a row of each."""
    numbers = np.zeros(rows, np.int64)
    for column in columns:
        codes, distinct = pd.factorize(np.broadcast_to(column, rows))
        numbers = pd.factorize(numbers * len(distinct) + codes, sort=True)[0]
    examples = np.empty(numbers.max() + 1, np.int64)
    examples[numbers] = np.arange(rows)
    return numbers, examples


def lay_out(
    values: Floats,
    counts: Floats,
    stratum: Ints,
    offset: Floats,
    basis: Floats,
    free: np.ndarray,
    effects: Sequence[tuple[Ints, Floats, int]],
) -> tuple[Rows, Design]:
    """The first three are by row, and the rest by stratum; `effects` has each one's element, factor
    and size. After the effects, the design has one level for each `free` feature.
    """
    strata = len(offset)
    classes, examples = number_alike(basis.T, strata)
    features = np.column_stack([np.ones(len(examples)), basis[examples]])
    levels = [(np.zeros(strata, np.int64), column, 1) for column in features[classes][:, free].T]
    terms = [*effects, *levels]
    element, factor = np.zeros((strata, len(terms)), np.int64), np.zeros((strata, len(terms)))
    size = 0
    for term, (own, factor[:, term], elements) in enumerate(terms):
        element[:, term], size = size + own, size + elements
    places = np.indices(element.shape)[0].ravel(), element.ravel()
    matrix = sparse.csr_array((factor.ravel(), places), (strata, size))
    gram = (matrix.T * np.bincount(stratum, counts) @ matrix).toarray(order="C")
    # In this order neighbouring rows use the same series.
    order = np.lexsort((values, stratum))
    order = order[counts[order] > 0]
    rows = Rows(values[order], counts[order], stratum[order], classes, features)
    return rows, Design(element, factor, offset, gram)
