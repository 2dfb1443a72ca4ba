"""`fit_many`: several models on one table, or a model on each of its groups."""

import hashlib
import inspect
import json
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from pickle import PicklingError
from typing import Any, NamedTuple

import cloudpickle
import pandas as pd

from bayeszoo.datasets.columns import as_table, label_columns, named_columns
from bayeszoo.errors import FitWarning, InputError, notify, unknown
from bayeszoo.inference import storage, workers
from bayeszoo.inference.chains import watching
from bayeszoo.inference.fitting import enlargements_for, judged, restored, run_recipe
from bayeszoo.inference.methods import Choice
from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import Fit
from bayeszoo.inference.sampling import Settings, generator

MOST_FITS = 10_000

type Keywords = dict[str, Any]


def _text(function: Any) -> str:
    """Its source; and its pickle if that has more to say, as for a closure or a `partial`."""
    source = ""
    with suppress(OSError, TypeError):
        source = inspect.getsource(function)
    if source and inspect.isfunction(function) and not function.__closure__:
        # Lambdas of one line share a source, as does all that `python -c` evaluates.
        code = function.__code__
        constants = [value for value in code.co_consts if not inspect.iscode(value)]
        defaults = function.__defaults__, function.__kwdefaults__
        return source + repr((code.co_code, code.co_names, constants, defaults))
    try:
        return source + cloudpickle.dumps(function).hex()
    except (PicklingError, TypeError) as error:
        raise InputError(f"Option 'folder' needs functions that can be pickled: {error}.") from None


class _Job(NamedTuple):
    """One call of `fit`, checked."""

    recipe: Recipe
    settings: Settings
    method: str
    seed: int | None
    enlargements: int

    @classmethod
    def of(cls, name: str, data: Any, keywords: Keywords, executor: Any) -> "_Job":
        options = dict(keywords)
        sizes = {key: options.pop(key, None) for key in ("draws", "tune", "chains", "cores")}
        settings, seed = Settings(**sizes, progressbar=False), options.pop("random_seed", None)
        rng, method = generator(seed), options.pop("method", "auto")
        if seed is not None:
            seed = int(seed if isinstance(seed, Integral) else rng.integers(2**62))
        recipe = Recipe.of(name, data, options.pop("priors", None), options, executor)
        recipe.build()
        return cls(
            recipe, settings, str(Choice.of(recipe, method)), seed, enlargements_for(options)
        )

    @property
    def functions(self) -> Keywords:
        return {name: value for name, value in self.recipe.options.items() if callable(value)}

    def loaded(self, path: Path) -> Fit:
        """With the whole table again, of which some models save only the columns that they use."""
        recipe, idata, run = storage.read(path, self.functions)
        return restored(replace(recipe, data=self.recipe.data), idata, run)

    def file(self, label: Hashable) -> str:
        """Named after all that the fit depends on, so that another's is never taken for it."""
        content, header = storage.described(self.recipe)
        entry = self.recipe.entry
        sources = [*map(_text, [*self.functions.values(), *[entry.builder] * (not entry.shipped)])]
        run = repr(self._replace(recipe=None, settings=replace(self.settings, cores=None)))  # type: ignore[arg-type]
        digest = hashlib.sha256(content.tobytes() + json.dumps([header, sources, run]).encode())
        words = re.findall(r"[A-Za-z0-9_]+", str(label))
        return "-".join(["-".join(words)[:80] or entry.name, digest.hexdigest()[:16]]) + ".nc"


def _attempt(job: _Job) -> Fit | Exception:
    """One failure must not stop the other fits."""
    try:
        rng = generator(job.seed)
        return run_recipe(job.recipe, job.settings, job.method, rng, job.enlargements)
    except Exception as error:
        return error


def _requests(models: Any, shared: Keywords) -> dict[Hashable, tuple[str, Keywords]]:
    if isinstance(models, str):
        models = [models]
    if isinstance(models, Sequence) and all(isinstance(name, str) for name in models):
        models = {name: name for name in models}
    requests = {}
    for label, model in models.items() if isinstance(models, Mapping) else ():
        match model:
            case str(name):
                requests[label] = name, shared
            case (str(name), Mapping() as own):
                requests[label] = name, shared | dict(own)
            case _:
                raise InputError(f"Model {label!r} must be a name, or a pair of name and options.")
    if not requests:
        raise InputError(
            "fit_many needs a model's name, a list of names, or labelled models as in "
            "{'dp': 'dp_mixture', 'two': ('gaussian_mixture', {'components': 2})}."
        )
    return requests


def _groups(data: Any, by: Any, options: Keywords) -> dict[Hashable, pd.DataFrame]:
    if Partitions.of(data):
        raise InputError("Option 'by' needs the table in memory.")
    names = list(by) if isinstance(by, list | tuple) else [by]
    table = as_table(data, [*named_columns(options), *names], [*label_columns(options), *names])
    for name in names:
        if name not in table.columns:
            raise unknown("column", name, table.columns)
        if (missing := table.index[table[name].isna()]).size:
            raise InputError(f"Column {name!r} gives no group for row {missing[0]!r}.")
    groups = table.groupby(names if len(names) > 1 else names[0], observed=True, sort=False)
    if not 0 < groups.ngroups <= MOST_FITS:
        raise InputError(f"{by!r} must make 1 to {MOST_FITS:,} groups, not {groups.ngroups:,}.")
    # Or a model that takes every column would take these too.
    spare = [name for name in names if name not in named_columns(options)]
    return {key: rows.drop(columns=spare) for key, rows in groups}


def _jobs(models: Any, data: Any, by: Any, shared: Keywords, executor: Any) -> dict[Hashable, _Job]:
    jobs = {}
    for label, (name, keywords) in _requests(models, shared).items():
        for group, rows in ({label: data} if by is None else _groups(data, by, keywords)).items():
            key = group if by is None or isinstance(models, str) else (label, group)
            try:
                jobs[key] = _Job.of(name, rows, keywords, executor)
            except InputError as error:
                raise InputError(f"For {key!r}: {error}") from None
    return jobs


def fit_many(
    models: str | Sequence[str] | Mapping[Hashable, Any],
    data: Any,
    *,
    by: Any = None,
    folder: str | os.PathLike[str] | None = None,
    executor: Any = None,
    progressbar: bool = True,
    **keywords: Any,
) -> dict[Any, Any]:
    """Fit several models, or one to each group of rows; return the fits by label or group.

    Each is what `fit` gives with the same keywords. All are checked before any is sampled. If one
    then fails, the others go on, and its error is raised at the end with those as `error.fits`.

    Parameters
    ----------
    models
        A name, a list of names, or by label a name or `(name, keywords)`.
    by
        The column, or columns, whose values make the groups. With several models as well, the
        keys are `(label, group)`.
    folder
        Each fit is saved here as it ends. One that is already here, from the same data, options
        and settings, is loaded and not fitted again.
    executor
        A `concurrent.futures.Executor` or a Dask client, which gets one job a fit.
    **keywords
        Those of `fit`, for every model.
    """
    workers.checked(executor)
    jobs = _jobs(models, data, by, keywords, executor)
    paths, fits, errors = {}, {}, {}
    if folder is not None:
        if (place := Path(folder)).is_file():
            raise InputError(f"Option 'folder' names a file, {str(folder)!r}.")
        place.mkdir(parents=True, exist_ok=True)
        paths = {key: place / job.file(key) for key, job in jobs.items()}
        fits = {key: jobs[key].loaded(at) for key, at in paths.items() if at.exists()}
    due = [key for key in jobs if key not in fits]
    if executor is not None:
        jobs = {key: job._replace(settings=job.settings.for_worker()) for key, job in jobs.items()}

    def keep(place: int, result: Fit | Exception) -> None:
        if isinstance(result, Exception):
            errors[due[place]] = result
        elif result.idata["posterior"].attrs.get("interrupted"):
            raise KeyboardInterrupt
        else:
            fits[due[place]] = result
            if paths:
                result.save(paths[due[place]])
        watch.advance(1)

    try:
        with watching(len(due), progressbar, patient=False) as watch:
            workers.spread((partial(_attempt, jobs[key]) for key in due), executor, keep)
        for key, error in errors.items():
            error.add_note(f"That was the fit {key!r}; {len(errors)} of {len(jobs)} failed.")
            raise error
    except KeyboardInterrupt:
        notify(f"Interrupted: these are the {len(fits)} finished fits of {len(jobs)}.", FitWarning)
    except Exception as error:
        error.fits = {key: fits[key] for key in jobs if key in fits}  # type: ignore[attr-defined]
        raise
    return {key: judged(fits[key], key) for key in jobs if key in fits}
