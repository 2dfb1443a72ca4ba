"""The data sets, standardised so that every package can be given the same prior."""

import numpy as np

import bayeszoo as bz

PRIORS = {"alpha": 1, "psi": 0.4}
"""In one column: variance ~ InverseGamma(2, 0.2) and mean ~ Normal(0, variance / 0.1)."""


def simulated(rows, rng=None):
    """Four overlapping normals."""
    rng = rng or np.random.default_rng(rows)
    label = rng.choice(4, rows, p=[0.5, 0.3, 0.15, 0.05])
    return rng.normal(np.array([0, 1.5, 4, 8])[label], np.array([0.5, 0.8, 1.2, 2])[label])[:, None]


def table(case):
    """A case's rows: an example table by name, or that many simulated rows."""
    columns = {"galaxies": [0], "faithful": [1], "penguins": [2, 3, 4, 5]}
    if case in columns:
        rows = bz.datasets.load(case).iloc[:, columns[case]].dropna().to_numpy(float)
    else:
        rows = simulated(int(case))
    return (rows - rows.mean(0)) / rows.std(0)


def probes(rows):
    """The rows at five quantiles of the first principal component, where the density is judged."""
    direction = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    order = np.argsort(rows @ direction * np.sign(direction.sum()))
    return rows[order[(np.array([0.1, 0.3, 0.5, 0.7, 0.9]) * len(rows)).astype(int)]]
