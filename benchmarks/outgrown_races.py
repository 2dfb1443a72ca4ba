"""addp on more simulated finishes than it holds in memory."""

import tempfile
from pathlib import Path

import bayeszoo as bz
from benchmarks.runners import COLUMNS
from benchmarks.whole import HEADER, measure

FILE_ROWS = 1_000_000


def write(folder, rows):
    """A simulated marathon, as Parquet files."""
    Path(folder).mkdir()
    for seed, first in enumerate(range(0, rows, FILE_ROWS)):
        table = bz.datasets.marathon(min(FILE_ROWS, rows - first), seed)
        table[list(COLUMNS.values())].to_parquet(Path(folder, f"{seed:04}.parquet"))


def jobs(folder):
    """A default fit to the subfolder `races`, and the error of its reduction."""
    print(HEADER)
    fit = (
        "import bayeszoo as bz; "
        f"f = bz.fit('addp', 'races', random_seed=1, **{COLUMNS!r}); f.save('fit.nc'); "
        "print(f'{f.reduction[\"rows\"]:,} rows as {len(f.data):,}.', f.diagnose())"
    )
    load = "import bayeszoo as bz; f = bz.load('fit.nc'); "
    error = "e = f.reduction_error('races'); print(f'mean {e.mean():.2g}, sd {e.std():.2g}')"
    measure("reduce, fit and save", ["-c", fit], folder)
    measure("load, and the log likelihood's error", ["-c", load + error], folder)


def outgrown(rows=10_000_000):
    """The error's sd over the draws should be far below 0.05, the Monte Carlo error in sds."""
    bz.fit("addp", bz.datasets.marathon(300), draws=10, tune=1, progressbar=False, **COLUMNS)
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "races"), rows)
        jobs(folder)
