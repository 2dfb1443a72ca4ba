"""From the user's table to checked scores, labels and features."""

import hashlib
import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import (
    as_list,
    check_names,
    check_varies,
    column,
    complete_numbers,
    first_row,
)
from bayeszoo.datasets.pictures import luminance
from bayeszoo.errors import InputError, check_count, check_positive, notify
from bayeszoo.models.signals._quality.design import Scaling
from bayeszoo.models.signals._quality.features import FEATURES, features
from bayeszoo.registry import Options

MOST_IMAGES, MOST_FEATURES, MOST_DISTORTIONS, MOST_PAIRS = 20_000, 2000, 30, 50_000
LEAST_IMAGES, FEW_SCENES = 10, 10

MARGIN = 0.005
"""Scores are kept this share of the scale from its ends, where a Beta has no density."""

_FIXED = ("scene_effect", "scene_of", "z", "waves", "error", *Scaling._fields)
_SEEN: dict[tuple[Any, ...], np.ndarray] = {}


def features_of(image: Any, white: float | None, name: str) -> np.ndarray:
    """An image's features, remembered by its pixels so that a second fit need not wait."""
    grey = luminance(image, white, name)
    if (key := (grey.shape, hashlib.sha256(grey.tobytes()).digest())) not in _SEEN:
        if len(_SEEN) >= MOST_IMAGES:
            _SEEN.clear()
        _SEEN[key] = features(grey).round(5)  # which a text file keeps exactly
    return _SEEN[key]


def located(table: pd.DataFrame, name: str, source: Any) -> pd.DataFrame:
    """If the table's `source` is a file, with the paths of images beside it made whole."""
    if not isinstance(source, str | os.PathLike) or name not in table:
        return table

    def whole(cell: Any) -> Any:
        beside = Path(source).parent / cell if isinstance(cell, str) else ""
        return os.fspath(beside) if os.path.isfile(beside) else cell  # noqa: PTH113

    return table.assign(**{name: column(table, name).map(whole)})


def feature_names(options: Mapping[str, Any]) -> list[Any]:
    """The user's own, or ours."""
    return as_list(options["columns"]) or list(FEATURES)


def feature_table(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """The features that the table holds, or else those of its images."""
    names = feature_names(options)
    if options["columns"] is not None or set(names) <= set(table.columns):
        return pd.DataFrame({name: complete_numbers(table, name) for name in names}, table.index)
    cells = column(table, options["image"]).items()
    found = [
        features_of(cell, options["white"], f"The image in row {row!r}") for row, cell in cells
    ]
    return pd.DataFrame(found, table.index, names)


def scores(table: pd.DataFrame, options: Mapping[str, Any]) -> np.ndarray:
    """As given, within the scale."""
    name, (low, high) = options["outcome"], options["scale"]
    values = complete_numbers(table, name)
    if (outside := (values < low) | (values > high)).any():
        cell = first_row(outside, column(table, name))
        raise InputError(f"Column {name!r} must lie on the scale {low:g} to {high:g}, but {cell}.")
    return values


def off_the_ends(values: np.ndarray, scale: Any) -> np.ndarray:
    """The scores as they are modelled."""
    return values.clip(scale[0] + (gap := MARGIN * np.ptp(scale)), scale[1] - gap)


def stated_errors(table: pd.DataFrame, options: Mapping[str, Any]) -> np.ndarray:
    """The scores' standard errors, or zeros."""
    if (name := options["sd"]) is None:
        return np.zeros(len(table))
    values = complete_numbers(table, name)
    if (wrong := (values < 0) | (values > np.ptp(options["scale"]) / 2)).any():
        cell = first_row(wrong, column(table, name))
        raise InputError(f"Column {name!r} must lie between 0 and half the scale, but {cell}.")
    return values


def kinds_of(table: pd.DataFrame, name: str | None) -> list[Any]:
    """The experts' labels in a resolved table. A refit keeps any that its rows lack."""
    return ["any"] if name is None else table[name].cat.categories.tolist()


def _checked(options: Options) -> Options:
    ends = as_list(options["scale"])
    numeric = all(isinstance(end, Real) and np.isfinite(float(end)) for end in ends)
    if len(ends) != 2 or not numeric or not ends[0] < ends[1]:  # type: ignore[operator]
        raise InputError(
            f"Option 'scale' must be the lowest and highest possible scores, not "
            f"{options['scale']!r}."
        )
    check_count("components", options["components"], 1, 100)
    if options["white"] is not None:
        check_positive("white", options["white"])
    if (columns := options["columns"]) is not None:
        check_names(columns := as_list(columns))
        check_count("the number of columns", len(columns), 1, MOST_FEATURES)
    roles = [options[key] for key in ("outcome", "content", "distortion", "sd", "image")]
    named = [name for name in (*roles, *feature_names(options)) if name is not None]
    if twice := [name for name in roles if named.count(name) > 1]:
        raise InputError(f"Column {twice[0]!r} is named by two options.")
    return options | {"scale": np.array(ends, float).tolist(), "columns": columns}


def resolve(
    table: pd.DataFrame, options: Options, priors: Any, source: Any
) -> tuple[pd.DataFrame, Options]:
    """A table with the features in place of the images, of which only the paths are kept."""
    if isinstance(priors, Mapping) and (fixed := [name for name in _FIXED if name in priors]):
        hint = "; set 'scene_sd' instead" * (fixed[0] == "scene_effect")
        raise InputError(f"New images have their own {fixed[0]!r}, so that takes no prior{hint}.")
    options, table = _checked(options), located(table, options["image"], source)
    if not LEAST_IMAGES <= len(table) <= MOST_IMAGES:
        raise InputError(
            f"A fit takes from {LEAST_IMAGES} to {MOST_IMAGES:,} images, not {len(table):,}."
        )
    outcome, content, distortion = (options[key] for key in ("outcome", "content", "distortion"))
    check_varies(outcome, values := scores(table, options))
    place, scenes = labels.identifiers(column(table, content))
    if len(scenes) < 2:
        raise InputError(f"Column {content!r} must name at least two scenes.")
    kept: dict[str, Any] = {
        outcome: values,
        content: pd.Categorical.from_codes(place, list(scenes)),
    }
    if distortion is not None:
        if not 2 <= len(kinds := labels.levels(table, distortion)) <= MOST_DISTORTIONS:
            raise InputError(
                f"Column {distortion!r} must name from 2 to {MOST_DISTORTIONS} kinds of "
                f"distortion, not {len(kinds):,}; or leave the option out."
            )
        if len(kinds) * len(scenes) > MOST_PAIRS:
            raise InputError(f"Scenes times kinds of distortion may be at most {MOST_PAIRS:,}.")
        kept[distortion] = pd.Categorical.from_codes(labels.codes(table, distortion, kinds), kinds)
    if options["sd"] is not None:
        kept[options["sd"]] = stated_errors(table, options)
    found = feature_table(table, options)
    for name in as_list(options["columns"]):
        check_varies(name, found[name].to_numpy())
    if not np.ptp(found, axis=0).any():
        raise InputError("The images are all the same.")
    paths: Any = column(table, options["image"]) if options["image"] in table else [None]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        kept[options["image"]] = [os.fspath(path) for path in paths]
    if len(scenes) < FEW_SCENES:
        notify(
            f"With only {len(scenes)} scenes, content cannot be told from quality; expect poor "
            f"scores for new scenes, and use at least {FEW_SCENES}."
        )
    if moved := (values != off_the_ends(values, options["scale"])).sum():
        notify(f"{moved:,} scores at the ends of the scale are moved {MARGIN:.1%} of it inside.")
    return found.assign(**kept)[[*kept, *found]], options
