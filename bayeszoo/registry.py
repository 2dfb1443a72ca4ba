"""Models by name. The zoo's own are listed from their files, and imported only when used."""

import ast
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args, get_origin

from bayeszoo.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd

type Options = dict[str, Any]
type Example = Callable[[], tuple[Any, Options]]
type Result = type | Callable[[Any], type]
type Resolver = Callable[..., tuple[Any, Options]]
type Reducer = Callable[..., tuple[Any, Options, dict[str, Any]]]

RESERVED = frozenset(
    {"name", "priors", "draws", "tune", "chains", "cores", "random_seed", "method", "executor"}
    | {"progressbar"}
)
"""Keywords of `fit` itself, which no model may take as options."""


class Method(NamedTuple):
    """A model's own way to its posterior: `run(model, draws=, chains=, random_seed=)`.

    "auto" takes the first exact one that `suits` the graph. A `run` that finds itself unreliable
    returns None, which leaves the graph to the ordinary samplers.
    """

    run: Callable[..., Any]
    exact: bool
    draws: int = 1000  # a chain, unless the user says
    suits: Callable[[Any], bool] = lambda model: False


class StepMethod(NamedTuple):
    """A model's own steps, `steps(model, point)`, for an ordinary run in place of those found."""

    steps: Callable[..., Any]
    exact: bool


def settings_of(method: Method | StepMethod) -> Options:
    """A method's settings and their defaults: its function's keyword-only ones that have one."""
    return {
        name: parameter.default
        for name, parameter in inspect.signature(method[0]).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
        and parameter.default is not parameter.empty
        and name not in RESERVED
    }


def spelt(name: str, settings: Mapping[str, Any]) -> str:
    """A method as `fit` takes it, such as "subset(share=0.1)"."""
    listed = ", ".join(f"{setting}={value!r}" for setting, value in settings.items())
    return f"{name}({listed})" if settings else name


@dataclass(frozen=True)
class Entry:
    """A registered model. `register` describes the fields."""

    name: str
    builder: Callable[..., Any]
    result: Result | None
    example: Example | None
    resolve: Resolver | None
    methods: Mapping[str, Method | StepMethod]
    notation: Callable[[str], Any] | None = None
    document: Callable[[Any], Any] | None = None
    reduce: Reducer | None = None

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A worker has the zoo's own models, but has never seen a user's.
        return (lookup, (self.name,)) if self.shipped else super().__reduce_ex__(protocol)

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """The builder's options, which follow its data."""
        return dict(list(inspect.signature(self.builder, eval_str=True).parameters.items())[1:])

    @property
    def shipped(self) -> bool:
        """Whether this is one of the zoo's own models, and not a user's."""
        return self.name in _shipped()

    def written(self, data: Any) -> Any:
        """The table that `data` spell out, as the model's document or notation; else they."""
        if self.document and (table := self.document(data)) is not None:
            return table
        if not (self.notation and isinstance(data, str)) or os.path.isfile(data):  # noqa: PTH113
            return data
        return data if (table := self.notation(data)) is None else table

    def complete(self, options: Mapping[str, Any]) -> Options:
        """`options` with their names checked and the defaults filled in."""
        parameters = self.parameters
        for name in options:
            if name not in parameters:
                known = [*parameters, *sorted(RESERVED - {"name"})]
                raise unknown(f"{self.name} option", name, known)
        complete = {name: options.get(name, item.default) for name, item in parameters.items()}
        for name, value in complete.items():
            annotation = parameters[name].annotation
            annotation = getattr(annotation, "__value__", annotation)  # of a `type` alias
            if value is inspect.Parameter.empty:
                raise InputError(f"{self.name} needs the option {name!r}.")
            if get_origin(annotation) is Literal and value not in get_args(annotation):
                raise unknown(name, value, get_args(annotation))
            if annotation is bool and value not in (True, False):
                raise InputError(f"Option {name!r} must be True or False, not {value!r}.")
        return complete


_ENTRIES: dict[str, Entry] = {}


def register(
    builder: Callable[..., Any] | None = None,
    /,
    *,
    result: Result | None = None,
    example: Example | None = None,
    resolve: Resolver | None = None,
    methods: Mapping[str, Method | StepMethod] | None = None,
    notation: Callable[[str], Any] | None = None,
    document: Callable[[Any], Any] | None = None,
    reduce: Reducer | None = None,
) -> Any:
    """Add a builder, `(data, **options) -> pm.Model`, to the zoo under its own name.

    Parameters
    ----------
    result
        The `Fit` subclass that holds the model's verbs, or a function of the `Recipe` that
        chooses one.
    example
        Returns `(data, options)` for `bayeszoo.example`.
    resolve
        Maps `(data, options)` to the data that the model uses, and options with every automatic
        choice made. These are what is built, refitted and saved. It gets `priors` too, and the
        data as they were given as `source`, if it has such parameters.
    methods
        Closed forms and approximations, by the name that `fit(method=...)` takes. The defaults
        of their settings must be literals, since a fit records them as text.
    notation
        Reads data that are typed as text, in place of a path; returns None for a file's name.
    document
        Reads data that are more than a table, such as a JSON file; returns None for any other.
    reduce
        For data that outgrow memory. It maps `(partitions, options)` to a small table and options
        that stand for them, and plain notes for `Fit.reduction`, among which "exact". It gets
        `priors` too if it has such a parameter, and `resolve` comes after it.
    """

    def add(builder: Callable[..., Any]) -> Callable[..., Any]:
        hooks = (result, example, resolve, methods or {}, notation, document, reduce)
        entry = Entry(builder.__name__, builder, *hooks)
        if clashes := RESERVED & entry.parameters.keys():
            raise InputError(f"{entry.name} cannot take {min(clashes)!r}: it is a keyword of fit.")
        if entry.shipped and builder.__module__ != _module_of(entry.name):
            raise InputError(f"The zoo already has a model named {entry.name!r}.")
        _ENTRIES[entry.name] = entry
        return builder

    return add if builder is None else add(builder)


@cache
def _shipped() -> dict[str, Path]:
    files = sorted((Path(__file__).parent / "models").glob("*/[!_]*.py"))
    return {file.stem: file for file in files}


def _module_of(name: str) -> str:
    return f"bayeszoo.models.{_shipped()[name].parent.name}.{name}"


def catalogue() -> dict[str, tuple[str, str]]:
    """Each model's family and one-line purpose."""
    docs = {name: ("user", inspect.getdoc(entry.builder)) for name, entry in _ENTRIES.items()}
    for name, file in _shipped().items():
        docs[name] = file.parent.name, ast.get_docstring(ast.parse(file.read_bytes()))
    rows = {name: (family, (doc or "").partition("\n")[0]) for name, (family, doc) in docs.items()}
    return dict(sorted(rows.items(), key=lambda row: (row[1][0], row[0])))


def list_models() -> "pd.DataFrame":
    """The zoo: a table of each model's family and purpose, indexed by name."""
    import pandas as pd

    table = pd.DataFrame.from_dict(catalogue(), orient="index", columns=["family", "purpose"])
    return table.rename_axis("model")


def lookup(name: str) -> Entry:
    """The model registered as `name`."""
    if not isinstance(name, str):
        raise InputError(f"A model's name must come first, not a {type(name).__name__}.")
    if name in _shipped():
        import_module(_module_of(name))
    if name not in _ENTRIES:
        raise unknown("model", name, catalogue())
    return _ENTRIES[name]


def example(name: str) -> tuple[Any, Options]:
    """`(data, options)` such that `fit(name, data, **options)` works."""
    make = lookup(name).example
    if make is None:
        raise InputError(f"{name} was registered without an example.")
    return make()
