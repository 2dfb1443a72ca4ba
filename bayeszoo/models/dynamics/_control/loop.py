"""Closed-loop runs of the cautious law and of the certainty-equivalent one, on common noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayeszoo.datasets.plants import Step
from bayeszoo.errors import FitWarning, InputError, notify
from bayeszoo.models.dynamics._control.controller import Controller
from bayeszoo.models.dynamics._control.plant import FARTHEST, Plant, at

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LAWS = {"cautious": True, "certainty equivalent": False}
_WILD = 0.1  # the share of steps with an input at a limit or off the log


@dataclass(frozen=True, repr=False)
class ClosedLoop:
    """`paths` has, by law, run and step, the `input` and the `output` that it first bears on."""

    paths: xr.Dataset
    outcome: str

    def summary(self) -> pd.DataFrame:
        """By law: the mean cost a step, and the shares of steps at a limit and off the log.

        `excess` is the cost over the cautious law's, with its standard error across runs.
        """
        paths, both = self.paths, ("run", "step")
        costs = paths["cost"].mean("step").to_pandas()
        excess = costs - costs.iloc[0]
        found = {
            "cost": costs.mean(axis=1),
            "excess": excess.mean(axis=1),
            "se": excess.sem(axis=1),
        }
        found["rmse"] = ((paths["output"] - paths["reference"]) ** 2).mean(both).to_series() ** 0.5
        shares = {name: paths[name].mean(both).to_series() for name in ("limited", "extrapolates")}
        return pd.DataFrame(found | shares)

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """Each law's outputs against the reference."""
        from bayeszoo.models.dynamics._control.plots import closed_loop

        return closed_loop(self, ax)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3g}".format)

    def _repr_html_(self) -> str:
        return self.summary().to_html(float_format="{:.3g}".format)


def _state(law: Controller, outputs: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The point that gives the next output, once the latest input has been applied."""
    lags, count = law.remembers
    acting = inputs[len(inputs) - count - 1 : len(inputs) - law.delay + 1]
    return at(
        np.concatenate([outputs[: -lags - 1 : -1], acting[-2::-1]])[None, :, None], acting[-1]
    )


def drawn_step(law: Controller, plant: Plant) -> Step:
    """One draw of the plant, in the form of a user's own."""

    def step(outputs: np.ndarray, inputs: np.ndarray, rng: np.random.Generator) -> float:
        return plant.stepped(_state(law, outputs, inputs), rng.standard_normal((1, 1)))[0, 0, 0]

    return step


def _run(
    law: Controller,
    plant: Step,
    start: tuple[np.ndarray, np.ndarray],
    references: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inputs, the outputs that they first bear on, and the points that give those."""
    (lags, count), steps, frame = law.remembers, len(references), law.plant.frame
    total, points = steps + law.delay - 1, np.empty((len(law.logged), steps))
    y, u = (np.concatenate([own, np.empty(total)]) for own in start)
    for t in range(total):
        outputs, inputs = y[: len(start[0]) + t], u[: len(start[1]) + t + 1]
        memory = outputs[-lags:], inputs[len(inputs) - count - 1 : -1]
        inputs[-1] = law.plan(*memory, references[t:])[0] if t < steps else inputs[-2]
        points[:, max(t - law.delay + 1, 0)] = _state(law, outputs, inputs)[0, :, 0]
        value = np.asarray(plant(outputs, inputs, rng), float)
        if value.size != 1 or not abs(value - frame.output_mean) < 2 * FARTHEST * frame.output_sd:
            raise InputError(
                f"Option 'plant' must return one finite output like the log's, but at step {t} it "
                f"gave {value}; the loop may be unstable."
            )
        y[len(outputs)] = value.item()
    return u[len(start[1]) :][:steps], y[-steps:], points


def simulate(
    laws: Mapping[str, Controller],
    plants: list[Step],
    start: tuple[np.ndarray, np.ndarray],
    references: np.ndarray,
    rng: np.random.Generator,
) -> xr.Dataset:
    """One run of every law on each plant."""
    seeds, first = rng.integers(2**62, size=len(plants)), next(iter(laws.values()))
    runs = [
        _run(law, plant, start, references, np.random.default_rng(seed))
        for law in laws.values()
        for plant, seed in zip(plants, seeds, strict=True)
    ]
    u, y, points = (np.concatenate(parts, -1) for parts in zip(*runs, strict=True))
    found = {"input": u, "output": y, "limited": np.isin(u, first.limits)}
    found["cost"] = (y - np.tile(references, len(runs))) ** 2 + first.penalty * u**2
    found["extrapolates"] = first.extrapolates(points)
    wild = found["limited"] | (u < first.logged[-1].min()) | (u > first.logged[-1].max())
    own = slice(len(u) // len(laws))
    if wild[own].mean() > _WILD and (growth := first.plant.inverse_growth(first.logged)) > 1:
        notify(
            f"The plant is not minimum-phase: to hold its output, inputs must grow {growth:.2g} "
            f"times a step, and {wild[own].mean():.0%} of them ran to a limit or off the log; give "
            "a 'penalty' and a longer 'horizon'.",
            FitWarning,
        )
    coords = {"law": list(laws), "run": range(len(plants)), "step": range(len(references))}
    shape = len(laws), len(plants), len(references)
    paths = {name: (list(coords), values.reshape(shape)) for name, values in found.items()}
    return xr.Dataset(paths | {"reference": ("step", references)}, coords)
