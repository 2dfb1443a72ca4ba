"""Chained classifiers as a posterior: their predictions and their criteria."""

import copy
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayeszoo.datasets.labels import spelling
from bayeszoo.distributions.log_draws import draw_states
from bayeszoo.errors import InputError, choose, some, unknown
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.mixture.summary import distinct_rows
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import stored
from bayeszoo.inference.sampling import generator
from bayeszoo.inference.starts import initial_point
from bayeszoo.inference.steps.conjugate import Tables
from bayeszoo.inference.units import BLOCK_CELLS, check_size
from bayeszoo.models.networks._conditional import ConditionalFit
from bayeszoo.models.networks._decision import blanked, draw_classes
from bayeszoo.models.networks._rule_classifier.folds import spatial_folds
from bayeszoo.models.networks._rule_classifier.graph import training_cases
from bayeszoo.models.networks._rule_classifier.rule_set import state_place
from bayeszoo.models.networks._rule_classifier.stages import (
    Belief,
    Stage,
    decided,
    factors,
    handed_on,
    in_blanket,
    log_conditionals,
    modelled,
    slices,
    stages_of,
)
from bayeszoo.models.networks._rule_classifier.vocabulary import Vocabulary
from bayeszoo.models.networks._stack import Networks
from bayeszoo.models.tables._counts import counts
from bayeszoo.models.tables._individuals import count_draws, spaced
from bayeszoo.models.tables._table import Patterns
from bayeszoo.models.tables._table_fit import _axis

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

_GRAPHS = 1000  # draws that get tables, where a graph is unknown
_TINY = np.finfo(float).tiny  # stands for a drawn probability that underflowed


class StagedFit(ConditionalFit):
    """A fit of one network for each stage. A prediction never reads a row's own targets."""

    _judged: slice = slice(None)  # the stages that the criteria score

    @cached_property
    def patterns(self) -> Patterns:
        """The distinct rows, with their counts and labels."""
        return modelled(self.data, self.options)

    @cached_property
    def stages(self) -> list[Stage]:
        """In the order in which they decide."""
        return stages_of(self.data, self.options)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """Each column's states and cut points."""
        return Vocabulary.of(self.data, self.patterns.items, self.options)

    @property
    def targets(self) -> list[int]:
        """The stages', among the items."""
        return [stage.target for stage in self.stages]

    @cached_property
    def _cases(self) -> list[Patterns]:
        return training_cases(self.patterns, self.stages, self.options)

    @cached_property
    def _joint_states(self) -> int:
        return int(self.patterns.sizes[self.targets].prod())

    @property
    def _block_cells(self) -> int:  # type: ignore[override]
        return BLOCK_CELLS // self._joint_states

    def _place(self, outcome: Hashable | None) -> int:
        """Of the stage with this target; by default the last."""
        names = [stage.names[0] for stage in self.stages]
        if outcome is not None and outcome not in names:
            raise unknown("stage's target", outcome, names)
        return len(names) - 1 if outcome is None else names.index(outcome)

    def _pointwise_draws(self) -> xr.Dataset:
        posterior = super()._pointwise_draws()
        known = all(stage.dag is not None for stage in self.stages)
        return posterior if known else spaced(posterior, _GRAPHS)

    @cached_property
    def _dags(self) -> list[np.ndarray]:
        """For each stage, (draw, parent, child); a fixed graph has one draw."""
        return [
            self._variable(f"dag_{stage.number}") if stage.dag is None else stage.dag[None]
            for stage in self.stages
        ]

    def _tables(self, stage: Stage, posterior: xr.Dataset) -> list[np.ndarray]:
        """Under a fixed graph, each node's (draw, states of its parents, state)."""
        return [self._at(posterior, f"table_{stage.number}_{j}") for j in range(len(stage.sizes))]

    @staticmethod
    def _stacked(stage: Stage, tables: list[np.ndarray]) -> Networks:
        floored = [np.maximum(table, _TINY) for table in tables]
        return Networks.of_tables(stage.names, np.asarray(stage.dag), floored)

    @cached_property
    def _drawn(self) -> list[Networks]:
        """Each stage's networks at the `_pointwise_draws`."""
        posterior, rng, found = self._pointwise_draws(), self._rng(1), []
        for k, stage in enumerate(self.stages):
            if stage.dag is None:
                counted = stage.counted(self._cases[k], self._at(posterior, f"dag_{stage.number}"))
                found.append(counted.with_prior(self._at(posterior, "ess")).normalised(rng))
            else:
                found.append(self._stacked(stage, self._tables(stage, posterior)))
        return found

    def _drawn_at(self, posterior: xr.Dataset) -> list[Belief]:
        known = self._positions(self._pointwise_draws())
        chosen = np.searchsorted(known, self._positions(posterior))
        return [Belief(networks[chosen]) for networks in self._drawn]

    @cached_property
    def _means(self) -> list[Belief]:
        """Each stage's law of one new row. A conjugate table's mean has no Monte Carlo error."""
        posterior, found, shapes = self._pointwise_draws(), [], {}
        if edited := bool(self.recipe.priors):  # then only the PyMC graph knows the tables' priors
            shapes = Tables(self.model, initial_point(self.model)).posterior(recheck=False)
        for k, stage in enumerate(self.stages):
            if (fixed := stage.dag) is None or not edited:
                dags = self._at(posterior, f"dag_{stage.number}") if fixed is None else fixed[None]
                ess = self._at(posterior, "ess").mean() if edited else self.options["ess"]
                found.append(Belief.averaged(stage, self._cases[k], dags, ess))
                continue
            tables = [
                shapes.get(f"table_{stage.number}_{j}", drawn.mean(0))[None]
                for j, drawn in enumerate(self._tables(stage, posterior))
            ]
            found.append(Belief(self._stacked(stage, [t / t.sum(-1)[..., None] for t in tables])))
        return found

    def new_rows(self, rows: Any) -> pd.DataFrame:
        """`rows` as a checked table of terms. They need not have the earlier stages' targets."""
        table = self.vocabulary.table(rows)
        for stage in (stage for stage in self.stages[:-1] if stage.names[0] not in table):
            table[stage.names[0]] = np.nan
        return table

    def _table(self, rows: Any) -> pd.DataFrame:
        return self.data if rows is None else self.new_rows(rows)

    def _inputs(self, table: pd.DataFrame, last: int) -> np.ndarray:
        """The codes of what the stages up to this one read, without their targets."""
        read = {j for stage in self.stages[: last + 1] for j in stage.columns}
        return self.vocabulary.codes(table, sorted(read - {*self.targets}))

    def _soft(self, chain: str | None) -> bool:
        return choose("chain", chain or self.options["chain"], {"soft": True, "hard": False})

    def _chances(self, codes: np.ndarray, last: int, soft: bool) -> np.ndarray:
        """(row, class) for one stage's target, from `_inputs`."""
        (distinct, place, _), stages, found = distinct_rows(codes), self.stages[: last + 1], []
        for part in slices(len(distinct), self._joint_states):
            rows = distinct[part] if soft else handed_on(stages[:-1], self._means, distinct[part])
            joint = np.exp(sum(factors(stages, self._means, rows, soft)))
            found.append(joint.reshape(len(rows), -1, stages[-1].sizes[0]).sum(1))
        return np.concatenate(found)[place]

    def probabilities(
        self, rows: Any = None, *, outcome: Hashable | None = None, chain: str | None = None
    ) -> pd.DataFrame:
        """Of each class, for `rows` or the fitted ones. Gaps in the inputs are summed out.

        Parameters
        ----------
        outcome
            A stage's target; by default the last.
        chain
            "soft" or "hard", in place of the fit's own.
        """
        table, last = self._table(rows), self._place(outcome)
        chances = self._chances(self._inputs(table, last), last, self._soft(chain))
        classes = self.patterns.outcomes[self.targets[last]].rename(self.stages[last].names[0])
        return pd.DataFrame(chances, table.index, classes)

    def _costs(self, costs: Any, stage: int = -1) -> np.ndarray | None:
        """(truth, decision), in the order of the classes."""
        if costs is None:
            return None
        classes = self.vocabulary.states[self.targets[stage]]
        try:
            if isinstance(costs, Mapping):
                costs = pd.DataFrame.from_dict(dict(costs), orient="index")
            matrix = np.array(costs, float)
        except (AttributeError, TypeError, ValueError):
            matrix = np.empty(0)
        if matrix.shape != (len(classes),) * 2 or not np.isfinite(matrix).all() or not matrix.any():
            raise InputError(
                "Option 'costs' must have a row for each true class and a column for each decision "
                f"({some(classes)}), with a number in every cell, and not all 0."
            )
        if isinstance(costs, pd.DataFrame):
            axes = [[state_place("class", label, classes) for label in own] for own in costs.axes]
            if any(len(set(own)) < len(own) for own in axes):
                raise InputError("Option 'costs' names a class twice.")
            matrix = matrix[np.ix_(*map(np.argsort, axes))]
        return matrix

    def classify(
        self,
        rows: Any = None,
        *,
        costs: Any = None,
        outcome: Hashable | None = None,
        chain: str | None = None,
    ) -> pd.Series:
        """The likeliest class by `probabilities`, or else the one with the least expected cost.

        Parameters
        ----------
        costs
            Of each decision (column) under each true class (row): a labelled table, a dict of
            dicts, or an array in the order of the classes.
        """
        chances, last = self.probabilities(rows, outcome=outcome, chain=chain), self._place(outcome)
        classes = decided(chances.to_numpy(), self._costs(costs, last))
        return self.vocabulary.labels(self.targets[last], classes, chances.index)

    def predict(self, rows: Any = None, *, random_seed: Any = None) -> xr.Dataset:
        """Under each draw, each stage's target for `rows` or for the fitted individuals."""
        posterior, table, soft = self._pointwise_draws(), self._table(rows), self._soft(None)
        codes, rng = self._inputs(table, len(self.stages)), generator(random_seed)
        codes = codes[self._rows_of_individuals()] if rows is None else codes
        check_size("The predictions", posterior, len(codes) * len(self.stages))
        codes = codes if soft else handed_on(self.stages[:-1], self._means, codes)
        beliefs, parts = self._drawn_at(posterior), []
        for part in slices(len(codes), count_draws(posterior) * self._joint_states):
            distinct, place, _ = distinct_rows(codes[part])
            logs: Any = sum(factors(self.stages, beliefs, distinct, soft))
            parts.append(draw_states(rng, logs.reshape(len(logs), len(distinct), -1)[:, place]))
        cells = np.hstack(parts).reshape(posterior.sizes["chain"], -1, len(codes))
        states, dims = np.unravel_index(cells, logs.shape[2:]), ("chain", "draw", self.unit)
        variables = {
            _axis(stage.names[0]): (dims, self.patterns.outcomes[stage.target].to_numpy()[own])
            for stage, own in zip(self.stages, states, strict=True)
        }
        units = self.units().coords if rows is None else {self.unit: plain_labels(table.index)}
        return xr.Dataset(variables, {dim: posterior[dim] for dim in dims[:2]} | dict(units))

    def _stage_terms(self, posterior: xr.Dataset, codes: np.ndarray) -> np.ndarray:
        """The (draw, row, stage) conditional log likelihood, and the joint."""
        beliefs, inputs = self._drawn_at(posterior), []
        for stage, belief in zip(self.stages, beliefs, strict=True):
            distinct, place, _ = distinct_rows(blanked(codes[:, stage.columns], [0]))
            inputs.append(belief.log_joint(distinct, [])[:, place])
        own = log_conditionals(self.stages, beliefs, codes)
        return np.stack([own, own + np.stack(inputs, -1)])

    def _log_terms(self, posterior: xr.Dataset, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, joint = self._stage_terms(posterior, codes)[..., self._judged].sum(-1)
        return own, joint

    def log_likelihood(self, rows: Any = None) -> xr.Dataset:
        """By draw, row and stage: the "conditional" of its target, and the "joint" with its inputs.

        A target that was not measured has the conditional 0, and is summed out of later stages.
        """
        table = self._table(rows)
        posterior = self.thinned(len(table))
        check_size("The log likelihood", posterior, 2 * len(table) * len(self.stages))
        codes, place, _ = distinct_rows(self.patterns.like(table))
        parts = slices(len(codes), count_draws(posterior) * self._joint_states)
        terms = np.concatenate([self._stage_terms(posterior, codes[part]) for part in parts], 2)
        coords = {dim: posterior[dim].values for dim in ("chain", "draw")}
        coords |= {"row": plain_labels(table.index), "stage": self._stage_labels}
        terms = terms[:, :, place].reshape(2, *map(len, coords.values()))
        return xr.Dataset({"conditional": (coords, terms[0]), "joint": (coords, terms[1])}, coords)

    def _judging(self, outcome: Hashable | None) -> Self:
        if outcome is None:
            return self
        one, place = copy.copy(self), self._place(outcome)
        one._judged = slice(place, place + 1)
        return one

    def loo(self, *, whole_row: bool = False, outcome: Hashable | None = None) -> "ELPDData":
        """See `ConditionalFit.loo`. It scores all the stages, or the one with this `outcome`."""
        return ConditionalFit.loo(self._judging(outcome), whole_row=whole_row)

    def waic(self, *, whole_row: bool = False, outcome: Hashable | None = None) -> "ELPDData":
        """The widely applicable information criterion that goes with `loo`."""
        return ConditionalFit.waic(self._judging(outcome), whole_row=whole_row)

    def kfold(
        self,
        folds: int = 10,
        *,
        random_seed: Any = 0,
        executor: Any = None,
        block: float | None = None,
    ) -> "ELPDData":
        """Refit without each fold. With `coordinates`, those are the `spatial_folds`.

        Parameters
        ----------
        block
            A block's side; 0 deals out single rows, wherever they lie.
        """
        from bayeszoo.inference.comparison import kfold_with

        if not block and not self.options["coordinates"]:
            return super().kfold(folds, random_seed=random_seed, executor=executor)
        places, fold_of = self.data[self._coordinates("Blocks")], None
        if block != 0:
            fold_of = spatial_folds(places, folds, block=block, random_seed=random_seed).to_numpy()
        return kfold_with(
            self,
            self.units(),
            lambda held: self.data[~held],
            lambda fit, held: fit.score(self.data[held]).to_numpy(),
            folds,
            random_seed,
            executor,
            fold_of,
        )

    def _coordinates(self, purpose: str) -> list[Hashable]:
        if not self.options["coordinates"]:
            raise InputError(f"{purpose} need a fit with the option 'coordinates'.")
        return self.options["coordinates"]

    @property
    def _stage_labels(self) -> np.ndarray:
        return np.array([str(stage.names[0]) for stage in self.stages], object)

    @stored
    def quantities(self) -> xr.Dataset:
        """Under a fixed graph, the classes' shares and the log likelihood of the stage's counts.

        Under an unknown one, its number of arcs, and whether each input is in the target's blanket.
        """
        posterior = self.idata["posterior"].to_dataset()
        found: dict[str, dict[str, np.ndarray]] = {}
        for k, (stage, label) in enumerate(zip(self.stages, self._stage_labels, strict=True)):
            if stage.dag is None:
                inside = zip(stage.names[1:], in_blanket(self._dags[k]).T[1:], strict=True)
                found.setdefault("n_arcs", {})[label] = self._dags[k].sum((1, 2))
                found.setdefault("in_blanket", {}).update({f"{label}: {n}": x for n, x in inside})
                continue
            networks = self._stacked(stage, self._tables(stage, posterior))
            shares = np.exp(networks.log_joint(np.full((1, len(stage.sizes)), -1), [0])[:, 0])
            classes = zip(self.vocabulary.states[stage.target], shares.T, strict=True)
            found.setdefault("share", {}).update({f"{label}={spelling(c)}": x for c, x in classes})
            seen = stage.counted(self._cases[k], stage.dag[None]).cells
            found.setdefault("log_counts", {})[label] = networks.cells.reshape(-1, len(seen)) @ seen
        return xr.Dataset(
            {
                name: self._by_draw(np.column_stack([*own.values()]), **{f"{name}_of": [*own]})
                for name, own in found.items()
            }
        )

    @classmethod
    def resized(
        cls, table: pd.DataFrame, options: Mapping[str, Any], rows: int, rng: np.random.Generator
    ) -> pd.DataFrame:
        """So many of the table's individuals, drawn with replacement, a row for each."""
        repeats = counts(table, options["weights"])
        table = table.iloc[rng.choice(len(table), rows, p=repeats / repeats.sum())]
        if options["weights"] is not None:
            table[options["weights"]] = 1
        return table.reset_index(drop=True)

    @classmethod
    def generated(
        cls, recipe: Recipe, model: pm.Model, truth: xr.Dataset, rng: np.random.Generator
    ) -> pd.DataFrame:
        """A row for each individual. A stage draws its own columns, given the earlier stages'."""
        fit, draw = cls(recipe, model, xr.DataTree(), {}), truth.expand_dims(chain=[0], draw=[0])
        table = recipe.data.iloc[fit._rows_of_individuals()]
        codes = np.full((len(table), len(fit.patterns.items)), -1)
        for stage in fit.stages:
            if stage.dag is None:
                graph = Networks.empty(
                    stage.names, stage.sizes, fit._at(draw, f"dag_{stage.number}")
                )
                network = graph.with_prior(fit._at(draw, "ess")).normalised(rng)
            else:
                network = fit._stacked(stage, fit._tables(stage, draw))
            own = codes[:, stage.columns]
            new = np.flatnonzero(own[0] < 0).tolist()
            codes[:, np.take(stage.columns, new)] = draw_classes(rng, network, own, new)[0]
        if recipe.options["weights"] is not None:
            table = table.reset_index(drop=True)
            table[recipe.options["weights"]] = 1
        rest = table.drop(columns=fit.patterns.items)
        return pd.concat([fit.patterns.table(codes, table.index), rest], axis=1)
