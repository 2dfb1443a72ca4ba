"""Other ways to factorise a matrix of counts. NaN cells are hidden, and no method sees them."""

import subprocess
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.samplers import r_has, timed

_REFITS = 2


class Estimate(NamedTuple):
    means: np.ndarray  # (row, column)
    loadings: np.ndarray | None = None  # (feature, column)
    sigma: float | None = None  # for normal noise; else it is Poisson


def constant(x, rank):
    return Estimate(np.full(x.shape, np.nanmean(x)))


def margins(x, rank):
    """Half a count is added to each total, so that an empty column's rate is not 0."""
    known = ~np.isnan(x)
    rows, columns = ((np.nansum(x, axis) + 0.5) / (known.sum(axis) + 0.5) for axis in (1, 0))
    return Estimate(np.outer(rows, columns) / np.nanmean(x))


def _filled(x, factorise):
    """For a method that cannot leave cells out: give them its last means, as EM would."""
    estimate = margins(x, None)
    for _ in range(_REFITS):
        scores, loadings = factorise(np.where(np.isnan(x), estimate.means, x))
        estimate = Estimate(scores @ loadings, loadings)
    return estimate


def svd(x, rank):
    def factorise(table):
        left, values, right = np.linalg.svd(table, full_matrices=False)
        signs = np.sign((right[:rank] ** 3).sum(1))  # as in pmf
        return left[:, :rank] * values[:rank] * signs, right[:rank] * signs[:, None]

    estimate = _filled(x, factorise)
    freedom = max(np.sum(~np.isnan(x)) - rank * (sum(x.shape) - rank), 1)
    return estimate._replace(sigma=np.sqrt(np.nansum((x - estimate.means) ** 2) / freedom))


def sklearn_nmf(x, rank):
    """With the Kullback-Leibler loss, which is the Poisson likelihood."""
    from sklearn.decomposition import NMF
    from sklearn.exceptions import ConvergenceWarning

    def factorise(table):
        model = NMF(rank, init="nndsvda", beta_loss="kullback-leibler", solver="mu", random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit_transform(table), model.components_

    return _filled(x, factorise)


def _hpf(table, rank, iterations=100):
    from hpfrec import HPF

    model = HPF(rank, maxiter=iterations, ncores=1, random_seed=1, verbose=False, keep_data=False)
    model.fit(sparse.coo_array(table))
    return model.Theta.astype(float), model.Beta.T.astype(float)


def hpfrec(x, rank):
    return _filled(x, lambda table: _hpf(table, rank))


PEERS = {
    "SVD": (svd, None),
    "hpfrec": (hpfrec, "hpfrec"),
    "scikit-learn NMF": (sklearn_nmf, "sklearn"),
    "constant rate": (constant, None),
    "row total x column total": (margins, None),
}
"""Each one's function of the matrix and the rank, and the package that it needs."""


def installed(package):
    return package is None or find_spec(package) is not None


def hpfrec_iteration(x, rank, count=20):
    """CPU seconds of one iteration, without the set-up; None if it is not installed."""
    if not installed("hpfrec"):
        return None
    _, short, long = (timed(lambda n=n: _hpf(x, rank, n))[1] for n in (10, 10, 10 + count))
    return (long - short) / count


def jags_sweep(x, rank, count):
    """CPU seconds of one sweep, without the set-up; None if it is not installed."""
    if not r_has("rjags"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "x.csv"), x, "%d", ",")
        script = Path(__file__).with_name("factors.R")
        command = ["Rscript", script, Path(folder, "x.csv"), str(rank), str(count)]
        return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) / count
