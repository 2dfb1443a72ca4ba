"""From a user's stages and table to checked ones, with every automatic choice made."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import (
    as_list,
    as_table,
    check_rows,
    column,
    complete_numbers,
    looks_numeric,
    refuse_gaps,
)
from bayeszoo.errors import InputError, check_positive, some, unknown
from bayeszoo.models.networks._bins import Cuts, fit_cuts, measured
from bayeszoo.models.networks._resolve import check_records, other_columns, resolve_nodes
from bayeszoo.models.networks._rule_classifier.stages import Stage, stages_of
from bayeszoo.models.networks._rule_classifier.vocabulary import check_ranges
from bayeszoo.models.networks._rules import arc_list, arc_matrix, refuse_cycle
from bayeszoo.models.networks._stack import table_sizes
from bayeszoo.models.tables._counts import counts, refuse_forgotten_counts
from bayeszoo.models.tables._levels import MOST_LEVELS, MOST_NUMBERS
from bayeszoo.registry import Options

type Entry = tuple[Hashable, list[Hashable], Any]

PRESETS: dict[str, Options] = {
    "weed_risk": {
        "stages": [
            ("biomass", ["density", "narrow", "broad"]),
            ("yield_loss", ["biomass", "seeds", "seed_patch", "cover"]),
        ],
        "proportions": ["narrow", "broad", "seed_patch", "cover"],
        "amounts": ["density", "biomass", "seeds"],
    }
}

MOST_CELLS = 25_000
"""Of all the tables under fixed graphs, since every draw of each is kept."""


def _entry(stage: Any) -> Entry:
    """The structure is None if the stage gives none."""
    if isinstance(stage, str) and "~" in stage:
        target, _, rest = stage.partition("~")
        inputs, _, structure = rest.partition("|")
        arcs = structure.split(",") if structure.strip() else None
        return target.strip(), [name.strip() for name in inputs.split("+")], arcs
    if isinstance(stage, tuple | list) and len(stage) in (2, 3):
        given: Any = (*stage, None)
        target, names, own = given[:3]
        if all(isinstance(name, Hashable) for name in (target, *as_list(names))):
            return target, as_list(names), own
    raise InputError(
        "Option 'stages' must list stages, as (target, inputs, structure) or 'y ~ a + b', or name "
        f"a preset ({some(PRESETS)}), unlike {stage!r}."
    )


def _entries(table: pd.DataFrame, options: Options) -> list[Entry]:
    outcome, covariates = options["outcome"], options["covariates"]
    if options["stages"] is not None:
        if outcome is not None or covariates is not None:
            raise InputError("Give either 'stages', or 'outcome' and 'covariates' for one stage.")
        return [_entry(stage) for stage in as_list(options["stages"]) or [options["stages"]]]
    if outcome is None or not isinstance(outcome, Hashable):
        raise InputError("rule_classifier needs one column as the 'outcome', or else 'stages'.")
    if covariates is None:
        apart = [outcome, options["weights"], *as_list(options["coordinates"])]
        covariates = other_columns(table, apart)
    return [(outcome, as_list(covariates), None)]


def _check_order(entries: Sequence[Entry]) -> None:
    targets = [target for target, _, _ in entries]
    for k, (target, inputs, _) in enumerate(entries):
        if target in targets[:k]:
            raise InputError(f"Column {target!r} is the target of two stages.")
        if not inputs or len({target, *inputs}) <= len(inputs):
            raise InputError(
                f"The stage for {target!r} needs inputs other than itself, each once, not {inputs}."
            )
        for name in (name for name in inputs if name in targets[k:]):
            raise InputError(
                f"The stage for {target!r} uses {name!r}, which is the target of a later stage; "
                "put that stage first."
            )


def _structure(names: pd.Index, given: Any) -> Any:
    """A word, or a list of arcs with no cycle."""
    words = [] if hasattr(given, "edges") else as_list(given)
    if len(words) == 1 and isinstance(word := words[0], str) and "->" not in word:
        if word.strip() not in ("naive", "posterior"):
            raise unknown("structure", word, ("naive", "posterior"))
        return word.strip()
    return arc_list(names, arc_matrix(names, "structure", given))


def _with_structures(entries: list[Entry], names: pd.Index, given: Any) -> list[Entry]:
    """A stage with none of its own takes the option's word, or those of its arcs that it holds."""
    shared = _structure(names, "naive" if given is None else given)
    arcs, used, resolved = [] if isinstance(shared, str) else shared, set(), []
    for target, inputs, own in entries:
        nodes = pd.Index([target, *inputs], tupleize_cols=False)
        if own is None:
            used |= set(held := [arc for arc in arcs if arc[0] in nodes and arc[1] in nodes])
            own = held or ("naive" if arcs else shared)
        if not isinstance(own := _structure(nodes, own), str):
            refuse_cycle(nodes, "structure", arc_matrix(nodes, "structure", own))
        resolved.append((target, inputs, own))
    for parent, child in (arc for arc in arcs if arc not in used):
        raise InputError(
            f"Option 'structure' has the arc {parent!r} -> {child!r}, but no stage without a "
            "structure of its own holds both."
        )
    return resolved


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and not isinstance(cells.dtype, pd.CategoricalDtype)


def _cuts(table: pd.DataFrame, names: list[Any], targets: list[Any], options: Options) -> Cuts:
    """The user's, and equal shares for the other measurements. A few whole numbers are classes."""
    asked = options["discretize"]
    settings = options["bins"], counts(table, options["weights"])
    given = fit_cuts(table, None if asked is True else asked, *settings)
    labelled = [*given, *as_list(options["levels"])]
    # Numbers that a word spoils are reported, and these kinds are cut however few their values.
    spoilt = [n for n in names if _is_text(table[n]) and table[n].nunique() > MOST_NUMBERS]
    for name in options["proportions"] + options["amounts"] + spoilt:
        if asked is not False and name not in labelled and looks_numeric(table, name):
            given |= fit_cuts(table, {name: None}, *settings)
    for name in measured(table, targets):
        found = table[name].dropna().unique()
        labelled += [name] * bool(len(found) <= MOST_NUMBERS and (found % 1 == 0).all())
    others = [name for name in names if name not in labelled]
    return fit_cuts(table, asked is not False, *settings, others) | given


def _check_gaps(table: pd.DataFrame, stages: Sequence[Stage]) -> None:
    """A gap leaves the posterior a Dirichlet only if nothing that is known lies below it."""
    known = [table[stage.names].notna().to_numpy(copy=True) for stage in stages]
    last = table[stages[-1].names[0]]
    refuse_gaps(~np.any([own[:, 0] for own in known], 0), last)
    for stage, own in zip(stages, known, strict=True):
        own[:, list(stage.passed)] = True
        needed = own[:, :1] & (True if stage.dag is None else own @ stage.dag.T)
        for j in np.flatnonzero((gaps := needed & ~own).any(0)):
            refuse_gaps(gaps[:, j], table[stage.names[j]])


def _check_sizes(stages: Sequence[Stage]) -> None:
    if (joint := math.prod(int(stage.sizes[0]) for stage in stages)) > MOST_LEVELS:
        raise InputError(
            f"The stages' targets have {joint:,} combinations, and the limit is {MOST_LEVELS:,}."
        )
    cells = [
        (size, name)
        for stage in stages
        if stage.dag is not None
        for size, name in zip(table_sizes(stage.dag, stage.sizes), stage.names, strict=True)
    ]
    if (total := sum(size for size, _ in cells)) > MOST_CELLS:
        raise InputError(
            f"The tables would have {total:,.0f} cells, most of all for "
            f"{max(cells, key=lambda cell: cell[0])[1]!r}, and the limit is {MOST_CELLS:,}; use "
            "fewer arcs, inputs or states."
        )


def _with_preset(options: Options) -> Options:
    named = as_list(options["stages"])
    if len(named) != 1 or not isinstance(named[0], str) or named[0] not in PRESETS:
        return options
    preset = PRESETS[named[0]]
    unset = {key: value for key, value in preset.items() if options[key] is None}
    return options | unset | {"stages": preset["stages"]}


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The columns as Categoricals, then any counts or coordinates; and the stages spelt out."""
    options = _with_preset(options)
    check_rows(table)
    check_records(table)
    check_positive("ess", options["ess"])
    _check_order(entries := _entries(table, options))
    names = list(dict.fromkeys(name for target, own, _ in entries for name in (*own, target)))
    lists = {key: as_list(options[key]) for key in ("proportions", "amounts", "coordinates")}
    places = lists["coordinates"]
    table = as_table(table, [name for name in (*names, *places) if isinstance(name, str)])
    for name in names:
        if column(table, name).isna().all():
            raise InputError(f"Column {name!r} has no values.")
    for name in (name for name in lists["proportions"] + lists["amounts"] if name not in names):
        raise unknown("modelled column", name, names)
    if places and (len({*places} - {*names}) != 2 or len(places) != 2 or options["weights"]):
        raise InputError(
            "Option 'coordinates' must name two columns that no stage uses, and cannot go with "
            "'weights'."
        )
    if options["weights"] is None:  # before its numbers are cut into terms
        chosen = options["stages"] is not None or options["covariates"] is not None
        meant = names if chosen else [options["outcome"], *lists["amounts"]]
        refuse_forgotten_counts(table[names], [*as_list(options["levels"]), *meant])
    check_ranges(table, lists["proportions"], lists["amounts"])
    entries = _with_structures(entries, pd.Index(names, tupleize_cols=False), options["structure"])
    cuts = _cuts(table, names, [target for target, _, _ in entries], options | lists)
    try:
        data, options = resolve_nodes(table, options | {"columns": names, "discretize": cuts})
    except InputError as error:  # its advice names an option that this model lacks
        raise InputError(str(error).replace("of 'columns'", "of the inputs")) from None
    for name in (name for name in names if name not in options["columns"]):
        raise InputError(f"Column {name!r} has no values.")
    del options["columns"]
    for name in places:
        data[name] = complete_numbers(table, name)
    options |= lists | dict.fromkeys(("outcome", "covariates", "structure")) | {"stages": entries}
    _check_sizes(stages := stages_of(data, options))
    _check_gaps(data, stages)
    return data, options
