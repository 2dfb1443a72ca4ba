"""The table that a mixture of curves is fitted to: its checks, its box and its basis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from bayeszoo.datasets.columns import as_list, column, complete_numbers, first_row, measurements
from bayeszoo.distributions.curve_mixture import JITTER, REACH, Basis
from bayeszoo.errors import InputError, check_count, unknown
from bayeszoo.inference.kernels.curves.lengths import pilot_lengths
from bayeszoo.registry import Options

MAX_ROWS = 20_000
MAX_COVARIATES = 8
MAX_FUNCTIONS = 500
MAX_SLOTS = 500
KERNEL_TOLERANCE = 0.02

type Box = dict[str, tuple[float, float]] | None

_MARGIN = 0.1  # of a covariate's range, on each side
_INDUCING = 100
# By the number of covariates: the shortest length to represent, in sds, and the most sines.
_SINES = {1: (0.125, 128), 2: (0.5, 160)}
_LLOYD_ROUNDS = 20
_LARGEST_DEFAULT = 250
_LEEWAY = 0.8  # a curve's lengths may be this share of the pilot's
_MISSED = 0.003  # the share of the kernel's variance that chosen points may miss


def _table(data: pd.DataFrame, outcome: Any, covariates: Any) -> pd.DataFrame:
    if len(outcomes := as_list(outcome)) != 1:
        raise InputError(f"Option 'outcome' must name one column, not {outcome!r}.")
    names = as_list(covariates)
    if not 1 <= len(names) <= MAX_COVARIATES or len({*names, *outcomes}) <= len(names):
        raise InputError(
            f"Option 'covariates' must name 1 to {MAX_COVARIATES} columns other than the outcome, "
            f"each once, not {names}."
        )
    if len(data) > MAX_ROWS:
        raise InputError(f"The data have {len(data):,} rows, past this model's {MAX_ROWS:,}.")
    for name in (*names, *outcomes):
        complete_numbers(data, name)
    return measurements(data, names + outcomes)


def covariates_within(rows: pd.DataFrame, box: Mapping[Any, tuple[float, float]]) -> np.ndarray:
    """(row, covariate), if every row lies in the `box`."""
    columns = {name: complete_numbers(rows, name) for name in box}
    for name, (low, high) in box.items():
        if (outside := (columns[name] < low) | (columns[name] > high)).any():
            raise InputError(
                f"Column {name!r} must lie between {low:g} and {high:g}, where the curves are "
                f"valid, but {first_row(outside, column(rows, name))}; widen the option 'box'."
            )
    return np.column_stack(list(columns.values()))


def _box(x: pd.DataFrame, given: Box) -> dict[Any, tuple[float, float]]:
    margin = _MARGIN * (x.max() - x.min())
    box = {n: (float(x[n].min() - margin[n]), float(x[n].max() + margin[n])) for n in x}
    if not isinstance(given, Mapping | None):
        raise InputError(f"Option 'box' must map covariates to (low, high), as in {box}.")
    for name, ends in (given or {}).items():
        if name not in box:
            raise unknown("covariate", name, box)
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            low = high = np.nan
        if not -np.inf < low < high < np.inf:
            raise InputError(f"Option 'box' needs a finite (low, high) for {name!r}, not {ends!r}.")
        box[name] = low, high
    covariates_within(x, box)
    return box


def _sines_needed(box: Mapping[Any, tuple[float, float]], length: np.ndarray) -> int:
    """Enough for frequencies up to 2.8 / length, past which lies 0.5% of a kernel's variance."""
    order = 2.8 * 2 / np.pi * ((np.ptp(list(box.values()), axis=1) / 2 / length).max() + REACH)
    return int(np.ceil(order ** len(box) * (np.pi / 4) ** (len(box) - 1)))


def _pivots(x: pd.DataFrame, length: np.ndarray, least: int, most: int) -> np.ndarray:
    """Rows as inducing points, each where those before it miss most of the kernel's variance."""
    rows = np.unique(x.to_numpy(), axis=0)
    scores, missed, factor = rows / length, np.ones(len(rows)), np.zeros((most, len(rows)))
    chosen: list[int] = []
    while len(chosen) < most and missed.max() > JITTER:
        if len(chosen) >= least and missed.mean() < _MISSED:
            break
        row, done = int(missed.argmax()), factor[: len(chosen)]
        kernel = np.exp(-0.5 * ((scores - scores[row]) ** 2).sum(1))
        factor[len(chosen)] = (kernel - done[:, row] @ done) / np.sqrt(missed[row])
        missed -= factor[len(chosen)] ** 2
        chosen.append(row)
    return rows[chosen]


def _missed(x: pd.DataFrame, points: np.ndarray, length: np.ndarray) -> float:
    """The share of the kernel's variance at the rows that inducing `points` miss."""
    own, cross = (
        np.exp(-0.5 * cdist(points / length, rows / length, "sqeuclidean"))
        for rows in (points, x.to_numpy())
    )
    return 1 - (cross * np.linalg.solve(own + JITTER * np.eye(len(own)), cross)).sum(0).mean()


def k_means(x: pd.DataFrame, size: int) -> np.ndarray:
    """Up to `size` points among the rows: k-means, started from rows far from one another."""
    rows, scale = np.unique(x.to_numpy(), axis=0), x.std(ddof=0).to_numpy()
    if len(rows) <= size:
        return rows
    scores, chosen, nearest = rows / scale, [0], np.full(len(rows), np.inf)
    while len(chosen) < size:
        nearest = np.minimum(nearest, cdist(scores, scores[chosen[-1:]])[:, 0])
        chosen.append(int(nearest.argmax()))
    centres = rows[chosen]
    for _ in range(_LLOYD_ROUNDS):
        means = pd.DataFrame(rows).groupby(cdist(scores, centres / scale).argmin(1)).mean()
        centres[means.index] = means
    return centres


def _points(x: pd.DataFrame, given: Any) -> np.ndarray:
    if isinstance(given, pd.DataFrame):
        given = np.column_stack([complete_numbers(given, name) for name in x])
    try:
        points = np.array(given, float)
        points = points.reshape(-1 if points.ndim == 1 else len(points), x.shape[1])
    except (TypeError, ValueError):
        points = np.empty(0)
    if not (0 < len(points) <= MAX_FUNCTIONS and np.isfinite(points).all()):
        raise InputError(
            f"Option 'inducing' must hold 1 to {MAX_FUNCTIONS} rows of numbers for {list(x)}."
        )
    return points


def _basis(
    table: pd.DataFrame, box: Mapping[Any, tuple[float, float]], size: int | None
) -> int | np.ndarray:
    """A number of sines, or inducing points, that suit the lengths which the rows ask for."""
    x = table.iloc[:, :-1]
    if size and x.shape[1] in _SINES:
        return size
    length = _LEEWAY * pilot_lengths(x.to_numpy(), table.iloc[:, -1].to_numpy())
    if x.shape[1] in _SINES:
        (shortest, most), needed = _SINES[x.shape[1]], _sines_needed(box, length)
        if needed <= _LARGEST_DEFAULT:
            usual = _sines_needed(box, shortest * x.std(ddof=0).to_numpy())
            return max(needed, min(usual, most))
        return _pivots(x, length, _INDUCING, _LARGEST_DEFAULT)
    centres = k_means(x, size or _INDUCING)
    if (missed := _missed(x, centres, length)) < KERNEL_TOLERANCE:
        return centres
    pivots = _pivots(x, length, size or _INDUCING, size or _LARGEST_DEFAULT)
    return pivots if _missed(x, pivots, length) < missed else centres


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The covariates and then the outcome, and options that fix the basis for any refit."""
    size, points = options["basis_size"], options["inducing"]
    check_count("truncation", options["truncation"], 1, MAX_SLOTS)
    if size is not None:
        check_count("basis_size", size, 1, MAX_FUNCTIONS)
    table = _table(data, options["outcome"], options["covariates"])
    x = table.iloc[:, :-1]
    box = _box(x, options["box"])
    if points is not None:
        points = _points(x, points).tolist()
        if size not in (None, len(points)):
            raise InputError(
                f"Option 'basis_size' is {size}, but 'inducing' has {len(points)} rows."
            )
    elif isinstance(size := _basis(table, box, size), np.ndarray):
        points = size.tolist()
    size = len(points) if points else size
    names = {"outcome": table.columns.tolist()[-1], "covariates": x.columns.tolist()}
    return table, options | names | {"box": box, "basis_size": size, "inducing": points}


def table_and_basis(data: pd.DataFrame, **options: Any) -> tuple[pd.DataFrame, pd.Series, Basis]:
    """The covariates, the outcome and the basis that a builder's options ask for."""
    table, options = resolve(data, options)
    if options["inducing"]:
        basis = Basis.inducing(options["inducing"])
    else:
        basis = Basis.hilbert(np.transpose(list(options["box"].values())), options["basis_size"])
    return table.iloc[:, :-1], table.iloc[:, -1], basis
