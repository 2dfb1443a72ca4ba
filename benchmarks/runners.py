"""addp on a real marathon, on ten times as many simulated rows, and beside NIMBLE."""

import tempfile
from pathlib import Path

import numpy as np

import bayeszoo as bz
from benchmarks.peers import race
from benchmarks.samplers import Run, r_script, timed
from benchmarks.whole import HEADER, measure

COLUMNS = {"outcome": "seconds", "age": "age", "gender": "gender", "group": "year"}
TARGET = 10
"""Times NIMBLE, on the smallest ESS a second."""


def _runners(path):
    return bz.datasets.read(path).query("year <= 2011")


def _jobs(table, label, **options):
    warm = bz.fit("addp", table.sample(300, random_state=0), draws=10, tune=1, **COLUMNS, **options)
    warm.loo(), warm.grade()
    load = "import bayeszoo as bz; f = bz.load('fit.nc'); "
    with tempfile.TemporaryDirectory() as folder:
        table[list(COLUMNS.values())].to_csv(Path(folder, "data.csv"), index=False)
        fit = (
            "import bayeszoo as bz; "
            f"f = bz.fit('addp', 'data.csv', random_seed=1, **{COLUMNS | options!r}); "
            "f.save('fit.nc'); print(f.diagnose())"
        )
        measure(f"read, fit and save {len(table):,} {label} rows", ["-c", fit], folder)
        measure("load and LOO", ["-c", load + "print(f'{f.loo().elpd:,.0f}')"], folder)
        measure("load and grade all", ["-c", load + "print(len(f.grade()))"], folder)
        return bz.load(Path(folder, "fit.nc"))


def marathon(path, **options):
    """The fit (target: ok in 120 s and 1.5 GB), LOO (60 s) and what was found."""
    print(HEADER)
    fit = _jobs(_runners(path), "real", **options)
    gaps = fit.gender_gap().isel(gender=0).mean(["chain", "draw"]).to_series() / 60
    print(f"\n{fit}\n\nThe gap in minutes, by age:\n{gaps.iloc[2::5].round(1).to_string()}")
    grades = fit.grade()["grade"]
    outer = ((grades < 0.1) | (grades > 0.9)).groupby(fit.data["age"] // 10 * 10).mean()
    print(f"\nIn the top or bottom tenth (0.2 if fair), by decade:\n{outer.round(3).to_string()}")


def scaling(*sizes):
    """The target is time at most linear in the rows."""
    print(HEADER)
    for rows in sizes:
        _jobs(bz.datasets.marathon(rows), "simulated")


def peer(path):
    """The least ESS a second over an age contrast, the gap at 40, sigma and alpha."""
    table = _runners(path).sample(10_000, random_state=0)
    options = COLUMNS | {"cores": 1, "random_seed": 1, "progressbar": False, "genders": ["M", "F"]}
    _, compiling = timed(lambda: bz.fit("addp", table, draws=4, tune=1, **options))
    fit, seconds = timed(lambda: bz.fit("addp", table, **options))
    draws, sd = fit.idata["posterior"], table["seconds"].std(ddof=0)
    men, women = (draws["curves"].sel(gender=gender) / sd for gender in "MF")
    judged = [
        men.sel(age=60) - men.sel(age=30),
        (women - men).sel(age=40),
        draws["variance"] / sd**2,
    ]
    ours = Run(np.dstack(judged), draws["alpha"].values, seconds, compiling)

    strata, x = fit.strata(fit.data), (table["seconds"] - table["seconds"].mean()) / sd
    rows = np.column_stack([x, table["age"], strata.gender, strata.group])
    race(ours, {"NIMBLE": ("nimble", lambda: r_script("addp.R", rows, 1000))}, TARGET)
