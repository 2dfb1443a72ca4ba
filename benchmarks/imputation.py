"""Completing mixed tables: `glfm` beside column means, scikit-learn and miceforest."""

import warnings
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks import mixed
from benchmarks.samplers import timed

_IMPUTATIONS = 19  # the fewest whose range is a 90% interval
_ROUNDS = 4  # of chained equations, for each imputation


class Completion(NamedTuple):
    """What a method gives, as (row, column) arrays of which only the hidden cells are read."""

    table: np.ndarray  # labels as their codes
    below: np.ndarray  # the predictive distribution function just below the true value
    at: np.ndarray
    note: str = ""


def _typical(case, tables):
    """Over the first axis: the mean, an ordinal column's median and a categorical one's mode."""
    rules = {
        "ordinal": partial(np.nanquantile, q=0.5, axis=0, method="nearest"),
        "categorical": lambda values: stats.mode(values, nan_policy="omit").mode,
    }
    columns = [
        rules.get(kind, partial(np.nanmean, axis=0))(tables[..., j])
        for j, kind in enumerate(case.types.values())
    ]
    return np.stack(columns, -1)


def _ranks(case, tables):
    """Where each true value falls among its imputations: uniform, if it could be one of them."""
    truth, places = case.codes(case.truth), len(tables) + 1
    return (tables < truth).sum(0) / places, ((tables <= truth).sum(0) + 1) / places


def means(case):
    """Each column on its own, with the distribution of the cells that are shown."""
    shown, truth = case.codes(case.shown), case.codes(case.truth)
    known = [np.sort(column[~np.isnan(column)]) for column in shown.T]
    below, at = (
        np.transpose(
            [k.searchsorted(x, side) / len(k) for k, x in zip(known, truth.T, strict=True)]
        )
        for side in ("left", "right")
    )
    return Completion(np.broadcast_to(_typical(case, shown), shown.shape), below, at)


def iterative(case):
    """`IterativeImputer` on standardised columns and indicators, kept within their ranges.

    The completed table is its default's; the intervals come from runs with `sample_posterior`.
    """
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    shown, levels = case.codes(case.shown), case.levels()
    blocks, others = [], {}
    for j, column in enumerate(shown.T[:, :, None]):
        if j in levels:  # the commonest level has no indicator, or the rest would fix it
            counts = (column == np.arange(levels[j])).sum(0)
            others[j] = np.argsort(-counts, stable=True)[: np.count_nonzero(counts)]
            column = np.where(np.isnan(column), np.nan, column == others[j][1:])
        blocks.append(column)
    wide = np.hstack(blocks)
    centre, scale = np.nanmean(wide, 0), np.nanstd(wide, 0)
    wide = (wide - centre) / scale
    limits = {"min_value": np.nanmin(wide, 0), "max_value": np.nanmax(wide, 0)}
    rng = np.random.default_rng(0)

    def complete(seed, drawn):
        options = {"sample_posterior": True, "max_iter": _ROUNDS} if drawn else {}
        filled = IterativeImputer(random_state=seed, **limits, **options).fit_transform(wide)
        parts = np.hsplit(centre + scale * filled, np.cumsum([b.shape[1] for b in blocks[:-1]]))
        for j, kind in enumerate(case.types.values()):
            if j in levels:
                shares = np.column_stack([1 - parts[j].sum(1), parts[j]]).clip(0)
                if drawn:
                    shares = rng.multinomial(1, shares / shares.sum(1, keepdims=True))
                parts[j] = others[j][shares.argmax(1)]
            elif kind == "ordinal" or (drawn and kind == "count"):
                parts[j] = parts[j].round()
        return np.column_stack(parts).round(9)  # undoes the scaling's rounding, so ties are ties

    tables = np.array([complete(seed, True) for seed in range(_IMPUTATIONS)])
    return Completion(complete(0, False), *_ranks(case, tables))


def forests(case):
    """miceforest's default forests, with the completed table taken over all its imputations."""
    from miceforest import ImputationKernel

    shown = case.shown.assign(
        **{
            name: column.cat.remove_unused_categories()
            for name, column in case.shown.select_dtypes("category").items()
        }
    )
    # Its default matching fails on a label of probability 0 or 1; "fast" draws labels directly.
    matching = {name: "fast" if shown[name].dtype == "category" else "normal" for name in shown}

    def complete(seed):
        kernel = ImputationKernel(shown, mean_match_strategy=matching, random_state=seed)
        kernel.mice(_ROUNDS, num_threads=1)
        return case.codes(kernel.complete_data())

    tables = np.array([complete(seed) for seed in range(_IMPUTATIONS)])
    return Completion(_typical(case, tables), *_ranks(case, tables))


def glfm(case, **options):
    """Predictive medians and modes, and the fit's own distribution function."""
    fit = case.fit(**options)
    cells, (below, at) = fit.score_cells(case.truth), np.zeros((2, *case.hidden.shape))
    below[case.hidden], at[case.hidden] = cells["below"], cells["at"]
    verdict = fit.diagnose()
    note = f"R-hat {verdict.max_rhat:.2f}{'' if verdict.ok else ', not ok'}"
    return Completion(case.codes(fit.impute()), below, at, note)


# By method: its function, and the package that it needs.
METHODS = {
    "means": (means, None),
    "IterativeImputer": (iterative, "sklearn"),
    "miceforest": (forests, "miceforest"),
    "glfm": (glfm, None),
}


def errors(case, completed):
    """Means over columns of the error in the hidden cells: overall, RMSE, MAE and labels.

    Numeric errors are over the column's sd. A categorical column's error is the share of wrong
    labels, and an ordinal one's is the distance in levels over its range. The overall figure takes
    RMSE for the numeric columns.
    """
    truth, squared, absolute, labels = case.codes(case.truth), [], [], []
    for j, kind in enumerate(case.types.values()):
        miss = np.abs(completed - truth)[case.hidden[:, j], j]
        if kind == "categorical":
            labels.append(np.mean(miss > 0))
        elif kind == "ordinal":
            labels.append(miss.mean() / np.nanmax(truth[:, j]))
        else:
            squared.append(np.sqrt(np.mean(miss**2)) / np.nanstd(truth[:, j]))
            absolute.append(miss.mean() / np.nanstd(truth[:, j]))
    return [np.mean(part or np.nan) for part in (squared + labels, squared, absolute, labels)]


def coverage(case, below, at):
    """The share of hidden cells inside their central 90% interval, randomised where it is tied."""
    below, at = below[case.hidden], at[case.hidden]
    place = below + np.random.default_rng(0).random(len(at)) * (at - below)
    return np.mean(np.abs(place - 0.5) < 0.45)


def compare(folder, tables, shares, methods, **options):
    """Print a row for each table, share of hidden cells and method. `options` are for `glfm`."""
    print(
        "| table | hidden | method | error | RMSE | MAE | labels | 90% coverage | CPU s | note |\n"
        + "|---" * 10
        + "|"
    )
    for table in tables:
        for share in shares:
            case = mixed.load(folder, table, share)
            for name in methods:
                method, package = METHODS[name]
                start = f"| {table} | {share:.0%} | {name} |"
                if package and not find_spec(package):
                    print(f"{start} | | | | | | skipped: {package} is not installed |")
                    continue
                if name == "glfm":
                    method = partial(method, **options)
                    method(case, chains=2, draws=4, tune=1, truncation=5)  # compiles
                with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                    (completed, *cdf, note), seconds = timed(partial(method, case))
                cells = " | ".join(f"{error:.3f}" for error in errors(case, completed))
                row = f"{start} {cells} | {coverage(case, *cdf):.1%} | {seconds:.0f} | {note} |"
                print(row.replace(" nan ", " "), flush=True)
