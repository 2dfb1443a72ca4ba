"""The columns that are in the regression, under the present weights of the rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayeszoo.inference.kernels import blas
from bayeszoo.inference.kernels.jit import Floats, Ints, routine
from bayeszoo.inference.kernels.linalg import add_multiple, copy, dot

type Flags = NDArray[np.bool_]


class Design(NamedTuple):
    """A term is a factor, a pair, or last the columns that are always in."""

    base: Floats  # (column, row); the last is all ones
    products: Ints  # (coefficient, 2): the two columns of `base` that it multiplies
    sds: Floats  # of the coefficients' priors
    firsts: Ints  # each term's coefficients run up to `stops`
    stops: Ints
    terms: Ints  # by coefficient
    pairs: Ints  # (pair, 2)
    kinds: Ints  # by term but the last: 0 for a factor, and 1 or 2 for a pair
    heredity: int


class Columns(NamedTuple):
    """The first `size[0]` slots are in use. Each holds a column times the rows' root weights."""

    size: Ints
    coefficients: Ints  # by slot
    values: Floats  # (slot, row)
    gram: Floats
    pulls: Floats  # each column times the working response
    roots: Floats  # by row
    response: Floats  # times the root weights
    factor: Floats  # scratch, like the next two
    vector: Floats
    chosen: Ints


def empty_columns(design: Design) -> Columns:
    """With room for all, which takes no memory until it is used."""
    room, rows = len(design.sds), design.base.shape[1]
    shapes: tuple = (room, rows), (room, room), room, rows, rows, (room, room), room
    values, gram, pulls, roots, response, factor, vector = map(np.zeros, shapes)
    size, coefficients, chosen = (np.zeros(length, np.int64) for length in (1, room, room))
    return Columns(size, coefficients, values, gram, pulls, roots, response, factor, vector, chosen)


@routine
def append(design: Design, columns: Columns, term: int) -> None:
    """Give slots to a term's columns."""
    for coefficient in range(design.firsts[term], design.stops[term]):
        slot = columns.size[0]
        own, roots = columns.values[slot], columns.roots
        first, second = (
            design.base[design.products[coefficient, 0]],
            design.base[design.products[coefficient, 1]],
        )
        for n in range(len(own)):
            own[n] = roots[n] * first[n] * second[n]
        for other in range(slot + 1):
            columns.gram[slot, other] = columns.gram[other, slot] = dot(own, columns.values[other])
        columns.pulls[slot], columns.coefficients[slot] = dot(own, columns.response), coefficient
        columns.size[0] = slot + 1


@routine
def discard(design: Design, columns: Columns, on: Flags) -> None:
    """Free the slots of the terms that are not `on`."""
    for slot in range(columns.size[0] - 1, -1, -1):
        if not on[design.terms[columns.coefficients[slot]]]:
            last = columns.size[0] = columns.size[0] - 1
            if slot < last:
                copy(columns.values[last], columns.values[slot])
                columns.pulls[slot] = columns.pulls[last]
                columns.coefficients[slot] = columns.coefficients[last]
                for other in range(last):
                    columns.gram[slot, other] = columns.gram[other, slot] = columns.gram[
                        last, other
                    ]
                columns.gram[slot, slot] = columns.gram[last, last]


@routine
def log_evidence(design: Design, columns: Columns, on: Flags) -> float:
    """Of the terms that are `on`, all of which have slots; up to a constant."""
    chosen, size, total = columns.chosen, 0, 0.0
    for slot in range(columns.size[0]):
        coefficient = columns.coefficients[slot]
        if on[design.terms[coefficient]]:
            chosen[size], columns.vector[size] = slot, columns.pulls[slot]
            for j in range(size + 1):
                columns.factor[j, size] = columns.gram[slot, chosen[j]]
            columns.factor[size, size] += design.sds[coefficient] ** -2
            total, size = total - math.log(design.sds[coefficient]), size + 1
    total -= blas.factorise(columns.factor, size)
    blas.whiten_vector(columns.factor, size, columns.vector)
    return total + 0.5 * dot(columns.vector[:size], columns.vector[:size])


@routine
def draw_coefficients(
    rng: Generator, design: Design, columns: Columns, on: Flags, beta: Floats, eta: Floats
) -> None:
    """Set `beta` for the slots, which hold just the terms that are `on`; and the predictor."""
    log_evidence(design, columns, on)
    for slot in range(columns.size[0]):
        columns.vector[slot] += rng.standard_normal()
    blas.solve(columns.factor, columns.size[0], columns.vector)
    for n in range(len(eta)):
        eta[n] = 0.0
    for slot in range(columns.size[0]):
        beta[columns.coefficients[slot]] = columns.vector[slot]
        add_multiple(eta, columns.vector[slot], columns.values[slot])
    for n in range(len(eta)):
        eta[n] /= columns.roots[n]
