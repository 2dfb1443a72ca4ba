import warnings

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
def zoo():
    """Every model through each interface, cold and warm. The README's example has 45 s and 8 s."""
    from benchmarks import whole

    whole.zoo()


@app.command
def large(rows: int = 250_000):
    """One long column: the fit, then LOO and WAIC."""
    from benchmarks import whole

    whole.large(rows)


warnings.simplefilter("ignore", FitWarning)  # the tables report convergence
app()
