"""A classifier's table and options, checked and with every automatic choice made."""

from collections.abc import Hashable

import pandas as pd

from bayeszoo.datasets.columns import as_list, column
from bayeszoo.errors import InputError, check_count, check_positive, check_share, some
from bayeszoo.models.networks._bins import fit_cuts
from bayeszoo.models.networks._multidim.graphs import searched
from bayeszoo.models.networks._resolve import (
    check_records,
    other_columns,
    resolve_constraints,
    resolve_nodes,
)
from bayeszoo.models.networks._rules import check_nodes
from bayeszoo.models.tables._counts import counts
from bayeszoo.models.tables._table import Patterns
from bayeszoo.registry import Options


def _roles(table: pd.DataFrame, options: Options) -> tuple[list[Hashable], list[Hashable]]:
    """The classes' names and the features'."""
    classes, features = as_list(options["outcome"]), as_list(options["covariates"])
    for name in (*classes, *features):
        column(table, name)
    if options["covariates"] is None:
        features = other_columns(table, [*classes, options["weights"]])
    for option, names in (("outcome", classes), ("covariates", features)):
        if not names or len(set(names)) < len(names):
            raise InputError(
                f"Option {option!r} must name at least one column, each once, not {names}."
            )
        if options["weights"] in names:
            raise InputError(
                f"Column {options['weights']!r} cannot be the 'weights' and {option!r}."
            )
    if both := [name for name in classes if name in features]:
        raise InputError(f"A class cannot be among the 'covariates' too, as {some(both)} is.")
    return classes, features


def _check_classes(table: pd.DataFrame, classes: list[Hashable], options: Options) -> None:
    for name in (name for name in classes if name not in as_list(options["levels"])):
        cells = table[name]
        states = cells.cat.categories if cells.dtype == "category" else cells.dropna().astype(str)
        if len(table) and states.nunique() < 2:
            raise InputError(
                f"Column {name!r} has {('no', 'only one')[states.nunique()]} class, so there is "
                "nothing to decide; leave it out of 'outcome', or declare its other 'levels'."
            )


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The classes and features as Categoricals, in the table's order; and any search's graph."""
    check_positive("ess", options["ess"])
    check_share("alpha", options["alpha"])
    check_count("max_parents", options["max_parents"], 1, 12)
    check_records(table)
    classes, features = _roles(table, options)
    check_nodes(len(classes) + len(features))
    _check_classes(table, classes, options)
    given, repeats = options["discretize"], counts(table, options["weights"])
    undeclared = [name for name in features if name not in as_list(options["levels"])]
    cuts = fit_cuts(table, given is not False, options["bins"], repeats, undeclared)
    cuts |= fit_cuts(table, given, options["bins"], repeats, ())
    columns = [name for name in table.columns if name in {*classes, *features}]
    table, options = resolve_nodes(table, options | {"columns": columns, "discretize": cuts})
    if empty := [name for name in columns if name not in table.columns]:
        raise InputError(f"There are no values in {some(empty)}.")
    options = resolve_constraints(options.pop("columns"), options)
    options |= {"outcome": classes, "covariates": features}
    if options["feature_parents"] == "auto":
        options["feature_parents"] = "one" if options["structure"] == "posterior" else "any"
    options["dag"] = searched(Patterns.of(table, options), options)
    return table, options
