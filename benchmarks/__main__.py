import warnings
from pathlib import Path

from cyclopts import App

from bayeszoo import FitWarning

app = App("benchmarks")


@app.command
def peers(*cases: str):
    """Beside BNPmix, NIMBLE and plain PyMC, on galaxies, faithful, penguins and 10000 rows."""
    from benchmarks.peers import TARGETS, compare

    for case in cases or TARGETS:
        compare(case)


@app.command
def zoo(*models: str):
    """Every model through each interface, cold and warm. The README's example has 45 s and 8 s."""
    from benchmarks import whole

    whole.zoo(models)


@app.command
def large(rows: int = 250_000):
    """One long column: the fit, then LOO and WAIC."""
    from benchmarks import whole

    whole.large(rows)


@app.command
def marathon(path: Path, *, speed_dependent: bool = False):
    """addp on the years up to 2011 of a file with the columns year, gender, age and seconds."""
    from benchmarks import runners

    runners.marathon(path, speed_dependent=speed_dependent)


@app.command
def marathon_scaling(*rows: int):
    """addp on simulated races; by default of 250,000 and 2,500,000 rows."""
    from benchmarks import runners

    runners.scaling(*rows or (250_000, 2_500_000))


@app.command
def marathon_peer(path: Path):
    """addp beside NIMBLE, on 10,000 rows of the file that `marathon` takes."""
    from benchmarks import runners

    runners.peer(path)


@app.command
def exam():
    """hdp_mixture beside NIMBLE and JAGS, on exam scores by school."""
    from benchmarks import grouped

    grouped.exam()


@app.command
def splits(path: Path, rows: int | None = None):
    """hdp_mixture's finish-time forecasts for held-out runners, from a file of split times."""
    from benchmarks import grouped

    grouped.splits(path, rows)


@app.command
def curves():
    """gp_mixture beside NUTS."""
    from benchmarks import curves

    curves.speed()


@app.command
def curves_held_out():
    """gp_mixture's predictions beside a single Gaussian process's."""
    from benchmarks import curves

    curves.held_out()


warnings.simplefilter("ignore", FitWarning)  # the tables report convergence
app()
