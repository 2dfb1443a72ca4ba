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


def classify(basis: Floats) -> tuple[Ints, Floats]:
    """Each stratum's class and each class's features, from a (stratum, term) basis."""
    classes, examples = number_alike(basis.T, len(basis))
    return classes, np.column_stack([np.ones(len(examples)), basis[examples]])


def stratify(
    values: Floats,
    offset: Floats,
    basis: Floats,
    free: np.ndarray,
    effects: Sequence[tuple[Ints, Floats, int]],
) -> tuple[Rows, Design]:
    """From what is known by row: `effects` holds each one's index, factor and size.

    After the effects, the design has one level for each `free` feature.
    """
    count = len(values)
    basis = np.broadcast_to(basis, (count, basis.shape[-1]))
    columns = [*basis.T, offset, *(column for effect in effects for column in effect[:2])]
    stratum, examples = number_alike(columns, count)
    classes, features = classify(basis[examples])
    levels = [(0, factor, 1) for factor in features[classes][:, free].T]
    picked = [(*(np.broadcast_to(c, count)[examples] for c in e[:2]), e[2]) for e in effects]
    index, factor = np.zeros((2, len(examples), len(picked) + len(levels)))
    size = 0
    for term, (own, factor[:, term], elements) in enumerate([*picked, *levels]):
        index[:, term], size = size + own, size + elements
    places = np.indices(index.shape)[0].ravel(), index.ravel().astype(np.int64)
    matrix = sparse.csr_array((factor.ravel(), places), (len(examples), size))
    gram = (matrix.T * np.bincount(stratum) @ matrix).toarray(order="C")
    # In this order neighbouring rows use the same series.
    order = np.lexsort((values, stratum))
    rows = Rows(values[order], stratum[order], classes, features)
    return rows, Design(index.astype(np.int64), factor, np.broadcast_to(offset, count)[examples], gram)
