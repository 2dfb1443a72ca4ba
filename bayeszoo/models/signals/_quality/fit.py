"""What can be asked of a fit of image quality."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from PIL import Image
from scipy import special

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import column, first_row
from bayeszoo.datasets.pictures import LEAST_SIDE, luminance
from bayeszoo.errors import InputError, check_count, choose, notify, some
from bayeszoo.inference import units
from bayeszoo.inference.comparison import doubtful_refits, fingerprints, kfold_by, refitted
from bayeszoo.inference.criteria import log_predictive
from bayeszoo.inference.diagnostics import band
from bayeszoo.inference.graph import named_draws, over_draws, plain_labels
from bayeszoo.inference.result import Fit, Pointwise
from bayeszoo.inference.sampling import generator
from bayeszoo.models.signals._quality import resolve
from bayeszoo.models.signals._quality.design import Scaling
from bayeszoo.models.signals._quality.experts import Experts

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_JUDGED = ("intercept", "precision", "scene_sd", "shared_sd", "own_sd", "curve_sd", "scene_effect")
_PROBES = 12  # fitted scores that are judged
_STRANGE = 0.25  # of a feature's training range, beyond it
_MOST_PATCHES = 5000
_BLOCK = 1_000_000  # draws times images times experts


def agreement(table: pd.DataFrame) -> pd.Series:
    """Of a table's `observed` scores with its predicted `score`, `low` and `high`."""
    observed, score = table["observed"], table["score"]
    varies = observed.nunique() > 1 and score.nunique() > 1
    found = {m: observed.corr(score, m) if varies else np.nan for m in ("spearman", "pearson")}
    found["rmse"] = np.sqrt(((observed - score) ** 2).mean())
    found["coverage"] = observed.between(table["low"], table["high"]).mean()
    return pd.Series(found | {"images": len(table)})


class QualityFit(Fit):
    """Scores are on the user's scale. `images` are a table like the fitted one, an image, or a
    list of images; an image is a path, an array or Pillow's.
    """

    @property
    def unit(self) -> str:
        """See `Fit.unit`."""
        return "scene"

    @property
    def distortions(self) -> list[Any]:
        """One for each expert."""
        return resolve.kinds_of(self.data, self.options["distortion"])

    @cached_property
    def _scenes(self) -> tuple[np.ndarray, pd.Index]:
        return labels.identifiers(self.data[self.options["content"]])

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling(*(np.asarray(self.idata["constant_data"][name]) for name in Scaling._fields))

    def _experts_of(self, posterior: xr.Dataset) -> Experts:
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        names = [name for name in Experts._fields if name in self.model.named_vars]
        values = over_draws(
            [self.model[n] for n in names], named_draws(self.model, posterior), count
        )
        alone = np.zeros((count, len(self._scaling.least), 1)), np.zeros((count, 1))
        found = dict(zip(("gate", "gate_intercept"), alone, strict=True))
        found |= dict(zip(names, values, strict=True))
        return Experts(**found)

    @cached_property
    def _experts(self) -> Experts:
        return self._experts_of(self.idata["posterior"].to_dataset())

    def _on_scale(self, share: Any) -> Any:
        low, high = self.options["scale"]
        return low + (high - low) * share

    def quantities(self) -> xr.Dataset:
        """The scales, intercepts and scene effects, and a few images' fitted scores."""
        return self._quantities

    @cached_property
    def _quantities(self) -> xr.Dataset:
        posterior, experts = self.idata["posterior"].to_dataset(), self._experts
        order = np.argsort(self.data[self.options["outcome"]].to_numpy(), kind="stable")
        probes = np.unique(order[np.linspace(0, len(order) - 1, _PROBES).astype(int)])
        z, waves = self._scaling.columns(self.features(self.data.iloc[probes]).to_numpy())
        fitted = np.vecdot(np.exp(experts.log_chances(z)), special.expit(experts.eta(z, waves)))
        judged = posterior[[name for name in _JUDGED if name in posterior]]
        return judged.assign(fitted=self._by_draw(self._on_scale(fitted), position=probes))

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """`rows` as a table, also if they are one image or a list of images."""
        named = isinstance(rows, str | os.PathLike)
        single = named and Path(rows).suffix.lower() in Image.registered_extensions()
        if self.options["columns"] is not None:
            if single or isinstance(rows, Image.Image) or not (named or hasattr(rows, "keys")):
                raise InputError(
                    f"This fit is of your own features, and needs a table with the columns "
                    f"{some(self.options['columns'])}."
                )
        elif single or isinstance(rows, Image.Image | np.ndarray | list | tuple | pd.Series):
            listed = isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) == 1
            given = list(rows) if listed else [rows]
            cells = np.fromiter(given, object, len(given))
            paths = all(isinstance(cell, str | os.PathLike) for cell in given)
            index = [os.fspath(cell) for cell in given] if paths else None
            rows = pd.DataFrame(
                {self.options["image"]: cells}, rows.index if isinstance(rows, pd.Series) else index
            )
        return resolve.located(super().new_rows(rows), self.options["image"], rows)

    def features(self, images: Any) -> pd.DataFrame:
        """What the model sees of each image. Any verb takes these columns in place of images."""
        return resolve.feature_table(self.new_rows(images), self.options)

    def assess(self, images: Any) -> pd.DataFrame:
        """Each image's mean `score` and 89% interval, as of a scene that the fit has not seen.

        Further columns give the chance of each distortion, and mark as `unfamiliar` an image with
        a feature well outside the training range, whose interval is not to be trusted.
        """
        table = self.features(images)
        return self._assessed(table, np.zeros(len(table)))

    def _errors(self, rows: pd.DataFrame) -> np.ndarray:
        """Any that are stated for the scores, as shares of the scale."""
        if self.options["sd"] not in rows:
            return np.zeros(len(rows))
        return resolve.stated_errors(rows, self.options) / np.ptp(self.options["scale"])

    def _assessed(self, table: pd.DataFrame, errors: np.ndarray) -> pd.DataFrame:
        experts = self._experts
        effect = experts.scene_sd * self._rng(1).standard_normal(len(experts.scene_sd))
        rows = []
        for z, waves, error in zip(*self._scaling.columns(table.to_numpy()), errors, strict=True):
            # The same random numbers for each, so that a result does not depend on its company.
            scores, means, chances = experts.predicted(z, waves, error, effect, self._rng(2))
            ends = self._on_scale(np.array([means.mean(), *band(scores).values()]))
            rows.append([*ends, *chances.mean(0)])
        names = ["score", "low", "high", *(f"p_{kind}" for kind in self.distortions)]
        found = pd.DataFrame(rows, table.index, names)
        known = self.data[table.columns].to_numpy()
        beyond = np.maximum(known.min(0) - table.to_numpy(), table.to_numpy() - known.max(0))
        found["unfamiliar"] = (beyond > _STRANGE * np.ptp(known, axis=0)).any(axis=1)
        return found.drop(columns=names[3:] * (self.options["distortion"] is None))

    def _drawn(self, table: pd.DataFrame, effects: Any, rng: np.random.Generator) -> np.ndarray:
        """Scores by (draw, image), given each image's draws of its scene's effect."""
        columns = self._scaling.columns(self.features(table).to_numpy())
        drawn = [
            self._experts.predicted(z, waves, error, effect, rng)[0]
            for z, waves, error, effect in zip(*columns, self._errors(table), effects, strict=True)
        ]
        return self._on_scale(np.column_stack(drawn))

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Draws of each image's score, with its kind of distortion unknown.

        A fitted scene keeps its effect, and the images of any other share a new one. Without a
        content column, each image is a new scene. Stated errors widen the draws.
        """
        table, rng = self.data if rows is None else self.new_rows(rows), generator(random_seed)
        units.check_size("The predictions", self.idata["posterior"].to_dataset(), 3 * len(table))
        if (content := self.options["content"]) in table:
            place, scenes = labels.identifiers(column(table, content))
            fitted = pd.Index([labels.spelling(scene) for scene in self._scenes[1]])
            known = fitted.get_indexer([labels.spelling(scene) for scene in scenes])
        else:
            place, scenes, known = np.arange(len(table)), table.index, np.full(len(table), -1)
        sd, own = self._experts.scene_sd, self._variable("scene_effect")
        effects = [own[:, i] if i >= 0 else sd * rng.standard_normal(len(sd)) for i in known]
        drawn = self._drawn(table, [effects[i] for i in place], rng)
        found = self._by_draw(drawn, image=plain_labels(table.index)).to_dataset(name="score")
        return found.assign_coords(scene=("image", plain_labels(scenes)[place]))

    def better(self, first: Any, second: Any, *, same_scene: bool = False) -> float:
        """The probability that the `first` image would get a better score than the `second`.

        Two versions of the `same_scene` share its effect, which makes the answer surer.
        """
        pair = pd.concat([self.features(first), self.features(second)])
        if len(pair) != 2:
            raise InputError(f"`better` compares one image with one other, not {len(pair)} in all.")
        rng, sd = self._rng(3), self._experts.scene_sd
        effects = sd * rng.standard_normal((2, len(sd)))
        scores = self._drawn(pair, effects[[0, 0]] if same_scene else effects, rng)
        lead = scores[:, 0] - scores[:, 1]
        return float(np.mean(lead > 0 if self.options["better"] == "higher" else lead < 0))

    def quality_map(self, image: Any, side: int = 128, step: int = 48) -> xr.DataArray:
        """The mean score of square patches, by their centres. A constant patch has none.

        A patch is judged as an image, so a plain sky or a soft background looks blurred.
        """
        if self.options["columns"] is not None:
            raise InputError("This fit is of your own features, so it cannot look at an image.")
        grey = luminance(image, self.options["white"])
        check_count("side", side, LEAST_SIDE, min(grey.shape))
        check_count("step", step, 1)
        tops, lefts = (np.arange(0, length - side + 1, step) for length in grey.shape)
        if len(tops) * len(lefts) > _MOST_PATCHES:
            raise InputError(f"A map has at most {_MOST_PATCHES:,} patches; give a larger `step`.")
        patches = [grey[y : y + side, x : x + side] for y in tops for x in lefts]
        varied, scores = np.flatnonzero([np.ptp(p) for p in patches]), np.full(len(patches), np.nan)
        if len(varied):
            scores[varied] = self.assess([patches[i] for i in varied])["score"]
        coords = {"y": tops + side / 2, "x": lefts + side / 2}
        return xr.DataArray(scores.reshape(len(tops), -1), coords, list(coords), name="score")

    def _against(self, table: pd.DataFrame) -> pd.DataFrame:
        """Each row's labels and observed score, then an assessment that allows for its error."""
        names = {key: self.options[key] for key in ("content", "distortion")}
        given = {
            key: column(table, name).to_numpy() for key, name in names.items() if name in table
        }
        given["observed"] = resolve.scores(table, self.options)
        found = self._assessed(self.features(table), self._errors(table))
        return found.assign(**given)[[*given, *found]]

    def held_out(self, folds: int = 5, *, random_seed: Any = 0) -> pd.DataFrame:
        """Each fitted image's assessment by a refit without its scene, beside its own score."""
        (place, scenes), rng = self._scenes, generator(random_seed)
        check_count("folds", folds, 2, len(scenes))
        fold_of, parts, verdicts = (rng.permutation(len(scenes)) % folds)[place], [], []
        for fold, fold_rng in enumerate(rng.spawn(folds)):
            refit = refitted(self, self.data[fold_of != fold], fold_rng)
            parts.append(refit._against(self.data[fold_of == fold]))
            verdicts.append(refit.diagnose().ok)
        doubtful_refits(self, verdicts)
        return pd.concat(parts).iloc[np.argsort(np.argsort(fold_of, kind="stable"))]

    def evaluate(self, rows: Any = None, **options: Any) -> pd.DataFrame:
        """Correlations, RMSE and the 89% intervals' coverage on unseen scenes, by distortion.

        Those are scored `rows`, or else the fitted ones as `held_out` with these `options`.
        """
        if rows is None:
            table = self.held_out(**options)
        else:
            table = self._against(self.new_rows(rows))
            fitted = set(map(labels.spelling, self._scenes[1]))
            scenes = pd.unique(table["content"]) if "content" in table else ()
            if seen := [scene for scene in scenes if labels.spelling(scene) in fitted]:
                notify(
                    f"The scenes {some(map(str, seen))} were fitted, which flatters the figures."
                )
        groups = [*(table.groupby("distortion") if "distortion" in table else ()), ("all", table)]
        found = pd.DataFrame([agreement(part) for _, part in groups], [kind for kind, _ in groups])
        return found.astype({"images": int})

    def _integrated(self, posterior: xr.Dataset, table: pd.DataFrame) -> Iterator[np.ndarray]:
        options, experts = self.options, self._experts_of(posterior)
        kind = np.zeros(len(table), int)
        if (name := options["distortion"]) is not None:
            kind = labels.codes(table, name, self.distortions)
            if (kind < 0).any():
                cell = first_row(kind < 0, column(table, name))
                raise InputError(f"Column {name!r} must hold {some(self.distortions)}, but {cell}.")
        low, span = options["scale"][0], np.ptp(options["scale"])
        share = (
            resolve.off_the_ends(resolve.scores(table, options), options["scale"]) - low
        ) / span
        error = resolve.stated_errors(table, options) / span
        place, _ = labels.identifiers(column(table, options["content"]))
        z, waves = self._scaling.columns(self.features(table).to_numpy())
        for own in np.split(np.argsort(place, kind="stable"), np.cumsum(np.bincount(place))[:-1]):
            given = z[own], waves[own], kind[own], share[own], error[own] if options["sd"] else None
            size = max(1, _BLOCK // (len(own) * len(self.distortions)))
            parts = [
                Experts(*(values[at : at + size] for values in experts)).log_scene(*given)
                for at in range(0, len(experts.scene_sd), size)
            ]
            terms = np.concatenate(parts) - len(own) * np.log(span)
            yield terms.reshape(posterior.sizes["chain"], -1, 1)

    @cached_property
    def _fitted_terms(self) -> list[np.ndarray]:
        return list(self._integrated(self.idata["posterior"].to_dataset(), self.data))

    def pointwise(self, posterior: xr.Dataset, rows: pd.DataFrame | None) -> Pointwise:
        """The log density of each scene's scores and labels, with its effect integrated out."""
        if rows is None and posterior.equals(self.idata["posterior"].to_dataset()):
            return Pointwise(iter(self._fitted_terms))
        return Pointwise(self._integrated(posterior, self.data if rows is None else rows))

    def score(self, rows: Any) -> pd.Series:
        """The log predictive density of each scene in `rows`, as a new one. See also `assess`."""
        rows = self.new_rows(rows)
        blocks, _ = self.pointwise(self.idata["posterior"].to_dataset(), rows)
        scenes = labels.identifiers(column(rows, self.options["content"]))[1]
        return pd.Series(log_predictive(blocks), scenes.rename(self.unit), name="score")

    def units(self) -> xr.DataArray:
        """See `Fit.units`."""
        scenes = plain_labels(self._scenes[1])
        return xr.DataArray(np.arange(len(scenes)), {self.unit: scenes}, self.unit)

    def scored(self) -> tuple[str, list[bytes]]:
        """See `Fit.scored`."""
        columns = [self._scenes[0], self.data[self.options["outcome"]]]
        if (name := self.options["distortion"]) is None:
            return "each scene's scores", fingerprints(np.array(columns, float))
        columns.append(self.data[name].cat.codes)
        return "each scene's scores and distortions", fingerprints(np.array(columns, float))

    def kfold(self, folds: int = 10, *, random_seed: Any = 0, executor: Any = None) -> "ELPDData":
        """Cross-validation by refitting without each of `folds` random shares of the scenes."""
        return kfold_by(
            self, self.units(), self._scenes[0], QualityFit.score, folds, random_seed, executor
        )

    def lfo(
        self, start: Any = None, *, time: Any = None, random_seed: Any = 0, executor: Any = None
    ) -> "ELPDData":
        """Scenes have no order in time."""
        raise InputError("Scenes have no future to leave out; use `loo` or `kfold`.")

    @classmethod
    def simulated(
        cls, table: pd.DataFrame, options: Mapping[str, Any], drawn: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """See `Fit.simulated`."""
        table = table.assign(**{options["outcome"]: drawn["score"].clip(*options["scale"])})
        if (name := options["distortion"]) is not None:
            table[name] = pd.Categorical.from_codes(drawn["distortion"], dtype=table[name].dtype)
        return table

    def plot(
        self, kind: str = "scores", images: Any = None, *, ax: "Axes | None" = None, **options: Any
    ) -> "Figure":
        """Draw predicted against given "scores", of `images` or the fitted; or an image's "map"."""
        from bayeszoo.models.signals._quality.plots import PLOTS

        return choose("plot", kind, PLOTS)(self, images, ax, **options)

    def findings(self) -> tuple[list[str], pd.DataFrame]:
        """See `Fit.findings`."""
        (low, high), scenes = self.options["scale"], len(self._scenes[1])
        lines = [
            f"{scenes:,} scenes, scored from {low:g} to {high:g}; {self.options['better']} is "
            "better. Intercepts and sds are in log odds of that scale.",
            "`assess` scores new images, and `evaluate` measures the error on unseen scenes.",
        ]
        table = self.summary().iloc[:, :4]
        return lines, table[~table.index.str.startswith(("scene_effect[", "fitted["))]
