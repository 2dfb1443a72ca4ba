"""The command line. Each model's options are read from its builder."""

import inspect
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

import bayeszoo as bz
from bayeszoo.cli_options import as_mapping, entry_type, typed
from bayeszoo.errors import InputError
from bayeszoo.registry import catalogue, lookup, settings_of, spelt

_STRICT: dict[str, Any] = {
    "exit_on_error": False,
    "print_error": False,
    "result_action": "return_value",
}
_PLAIN = Parameter(negative_iterable=(), negative_none=(), consume_multiple=True)

app = App("bayeszoo", help="A zoo of Bayesian models.", **_STRICT)


@app.command(name="list")
def list_models() -> None:
    """List the models."""
    models = catalogue()
    width = max(map(len, models))
    for name, (family, purpose) in models.items():
        print(f"{name:{width}}  {family}  {purpose}")


@app.command
def show(model: str, /) -> None:
    """Describe a model: its equations, options and methods."""
    from bayeszoo.inference.methods import methods_of

    entry = lookup(model)
    print(
        (inspect.getdoc(entry.builder) or model).replace("::\n\n", ""),
        end="\n\nDefaults\n--------\n",
    )
    for name, option in entry.parameters.items():
        default = "(required)" if option.default is option.empty else option.default
        print(f"--{name.replace('_', '-')} {default}")
    print("\nMethods\n-------")
    for name, method in methods_of(entry).items():
        kind = "exact" if method.exact else "approximate"
        print(f'--method "{spelt(name, settings_of(method))}" ({kind})')
        if purpose := inspect.getdoc(method[0]):
            print(f"    {purpose.splitlines()[0]}")


def _fit(
    data: str,
    /,
    *,
    out: Path | None = None,
    plot: Path | None = None,
    priors: Annotated[list[str] | None, Parameter(name="--prior")] = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Annotated[int | None, Parameter(alias="--seed")] = None,
    method: str = "auto",
    progressbar: bool = True,
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
    **options: Any,
) -> None:
    """Fit the model and print what was found.

    Parameters
    ----------
    data
        A CSV, TSV, Excel or Parquet file, a folder of Parquet files, or an example table's name.
    out
        Save the fit in this NetCDF file.
    plot
        Save the model's picture in this file.
    priors
        NAME=PRIOR, such as "alpha=LogNormal(0, 1)" or alpha=1. May be repeated. A bare word is
        the model's own option `prior`, if `bayeszoo show MODEL` lists one.
    draws
        Draws a chain. If unset, sampling goes on until the fit is ok or a budget is spent.
    method
        "auto", "nuts", or one that `bayeszoo show MODEL` lists, with any settings.
    decimal
        The file's decimal mark, if it is in doubt.
    sheet
        The Excel sheet, if several hold such a table.
    """
    from bayeszoo.datasets.columns import COLUMN_OPTIONS, label_columns, named_columns
    from bayeszoo.inference.partitions import Partitions

    _check_outputs(Path(data), out, plot)
    entry = lookup(options["name"])
    if (table := entry.written(data)) is data:
        own = {name: option.default for name, option in entry.parameters.items()} | options
        table = _table(data, named_columns(own), label_columns(own), decimal, sheet)
    header = partitions.empty if (partitions := Partitions.of(table)) else table
    for key in COLUMN_OPTIONS:
        if isinstance(names := options.get(key), list):
            options[key] = [part for n in names for part in ([n] if n in header else n.split(","))]
    texts = {name.strip(): text for name, _, text in (item.partition("=") for item in priors or ())}
    settings: dict[str, Any] = {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "cores": cores,
        "method": method,
    }
    with warnings.catch_warnings(
        action="ignore", category=bz.FitWarning
    ):  # the display has the verdict
        result = bz.fit(
            data=table,
            priors=texts,
            random_seed=random_seed,
            progressbar=progressbar,
            **settings,
            **options,
        )
    if out:
        result.save(out)
    print(result)
    if plot:
        result.plot().savefig(plot, dpi=150)


def _table(
    data: str, columns: list[str], text: list[str], decimal: str | None, sheet: str | None
) -> Any:
    if data in bz.datasets.SOURCES and not Path(data).exists():
        return bz.datasets.load(data)
    if Path(data).is_dir():
        return data
    return bz.datasets.read(data, columns, text=text, decimal=decimal, sheet=sheet)


def _check_outputs(data: Path, out: Path | None, plot: Path | None) -> None:
    """Refuse before sampling what would fail after it, or overwrite another file of this run."""
    from bayeszoo.inference.storage import check_writable

    outputs = [path for path in (out, plot) if path]
    for path in outputs:
        check_writable(path)
    if len({path.resolve() for path in (data, *outputs)}) <= len(outputs):
        raise InputError("The data, --out and --plot must be different files.")
    if plot:
        from matplotlib.backend_bases import FigureCanvasBase

        if plot.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
            raise InputError(f"Option --plot needs a picture's name, such as {plot.stem}.png.")


def _fit_command(model: str) -> Callable[..., None]:
    entry = lookup(model)

    def command(data: str, /, **options: Any) -> None:
        for name, option in entry.parameters.items():
            if entry_type(option) and options.get(name) is not None:
                options[name] = as_mapping(option, options[name])
        words = options.get("priors") or []
        if "prior" in entry.parameters and (bare := [word for word in words if "=" not in word]):
            options["prior"] = bare[-1]
            options["priors"] = [word for word in words if "=" in word]
        _fit(data, name=model, **options)

    data, *common, _ = inspect.signature(_fit).parameters.values()
    own = [typed(option) for name, option in entry.parameters.items() if name != "prior"]
    command.__signature__ = inspect.Signature([data, *own, *common])  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in (data, *own, *common)}
    described = (inspect.getdoc(entry.builder) or "").partition("Parameters\n----------\n")[2]
    command.__doc__ = f"{inspect.getdoc(_fit)}\n{described}"
    return command


@app.command(help_flags=())
def fit(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Fit a model to a file: fit MODEL DATA [OPTIONS]. `fit MODEL --help` lists the options."""
    if not arguments or arguments[0] in ("-h", "--help"):
        print(fit.__doc__)
        return
    model, *rest = arguments
    command = App(f"bayeszoo fit {model}", default_parameter=_PLAIN, version_flags=(), **_STRICT)
    command.default(_fit_command(model))
    command(rest)


@app.command
def compare(*files: Path, ic: Literal["loo", "waic", "kfold", "lfo"] = "loo") -> None:
    """Rank saved fits of the same data by how well they predict."""
    unique = len({file.stem for file in files}) == len(files)
    fits = {file.stem if unique else str(file): bz.load(file) for file in files}
    print(bz.compare(fits, ic).to_string(float_format="{:.2f}".format))


@app.command
def roster(file: Path, /, *, which: str = "0", out: Path | None = None) -> None:
    """Print a roster from a saved fit of nurse_scheduling.

    Parameters
    ----------
    which
        0 for the best that the solver found, 1 for the next and so on; "milp" for the exact one;
        "search" for the best before polish.
    out
        Save the roster in this CSV file.
    """
    if out and out.suffix.lower() != ".csv":
        raise InputError(f"Option --out needs a CSV file's name, such as {out.stem}.csv.")
    if not hasattr(result := bz.load(file), "roster"):
        raise InputError(f"{file.name} is a fit of {result.name}, which has no rosters.")
    chosen = result.roster(int(which) if which.isdecimal() else which)
    if out:
        chosen.to_csv(out)
    print(chosen)


@app.command
def rca(
    data: str,
    /,
    *,
    out: Path,
    plot: Path | None = None,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    year: int | None = None,
    values: Literal["binary", "counts", "ratio"] = "binary",
    threshold: float = 1.0,
    min_exports: float = 0.0,
    world: Literal["all", "kept"] = "all",
    decimal: Literal[".", ","] | None = None,
    sheet: str | None = None,
) -> None:
    """Turn export values into a matrix of revealed comparative advantage, ready to fit.

    Parameters
    ----------
    data
        A file of export values. Its columns are taken to be country, product, any year and the
        values, unless --row, --item, --time and --outcome name them.
    out
        Save the matrix in this CSV file.
    plot
        Save the sorted matrix's picture in this file.
    min_exports
        Leave out a country in any year in which it exports less than this.
    world
        Whether the world's totals are of all countries, or only of the kept ones.
    """
    from bayeszoo.datasets.advantage import file_columns

    _check_outputs(Path(data), out, plot)
    if not out.name.lower().endswith((".csv", ".csv.gz")):
        raise InputError(f"Option --out needs a CSV file's name, such as {out.stem}.csv.")
    named: dict[str, Any] = {"row": row, "item": item, "outcome": outcome, "time": time}
    matrix = bz.datasets.rca(
        _table(data, *file_columns(named), decimal, sheet),
        **named,
        year=year,
        values=values,
        threshold=threshold,
        min_exports=min_exports,
        world=world,
    )
    matrix.to_csv(out, float_format="%.10g")
    share = (matrix > 0).sum(axis=None) / matrix.count().sum()
    print(f"{len(matrix):,} rows by {matrix.shape[1]:,} products; {share:.0%} of cells are not 0.")
    if plot:
        bz.datasets.plot_triangle(matrix).savefig(plot, dpi=150)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Bad input prints one sentence and gives exit status 1."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"Warning: {message}", file=sys.stderr
            )
            app(arguments)
    except (InputError, CycloptsError, OSError, FloatingPointError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
