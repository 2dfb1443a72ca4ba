"""Subgroups in a two-arm trial, and which biomarkers are prognostic or predictive."""

from collections.abc import Sequence

import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.distributions import Buffet
from bayeszoo.models.features._columns import Columns, Levels, Limits, Logs, Types
from bayeszoo.models.features._graph import Cells, coords
from bayeszoo.models.features._trial_cut import sample_cut
from bayeszoo.models.features._trial_fit import TrialFit
from bayeszoo.models.features._trial_table import resolve, trial_inputs
from bayeszoo.registry import Method, register

_EXAMPLE = {"group": "arm", "outcome": "pfs", "event": "progressed"}


@register(
    result=TrialFit,
    resolve=resolve,
    example=lambda: (datasets.load("trial"), dict(_EXAMPLE)),
    methods={"cut": Method(sample_cut, exact=False, draws=300)},
)
def case_control_ibp(
    data: pd.DataFrame,
    *,
    group: str,
    outcome: str,
    event: str | None = None,
    control: str | None = None,
    columns: str | Sequence[str] | None = None,
    types: Types = None,
    levels: Levels = None,
    log: Logs = None,
    limits: Limits = None,
    truncation: int = 15,
    treatment_truncation: int | None = None,
    cut: bool = False,
) -> pm.Model:
    """The case-control Indian buffet process: glfm, with more features for the treated alone.

    ::

        z ~ Buffet(alpha) for everyone,  w ~ Buffet(treatment_alpha) for the treated
        y[i] ~ Normal(bias + z[i] @ weights + treated[i] (drug + w[i] @ treatment_weights), sigma)
        x[i, d] = link[d](y[i, d]),  and a censored outcome only bounds its y from below

    The links and priors are glfm's, once for each buffet; drug[d] ~ Normal(0, 5 sigma[d]).

    Parameters
    ----------
    group
        The column of the two arms.
    outcome
        The column of outcomes: times, other numbers or ordered levels.
    event
        The column that is 1 where the outcome's event was seen, and 0 where its time is censored.
    control
        The control arm's label; by default the one called placebo, control, 0 or the like.
    columns
        The markers; by default all the other columns. Cells may be missing.
    types
        By column, its type, as in glfm. An outcome with an `event` is by default positive.
    levels
        By column, all its labels, lowest first, as in glfm.
    log
        Which columns the features multiply, as in glfm. They multiply a positive outcome unless
        this says no.
    limits
        By positive column, the value below which it is recorded as 0, as in glfm.
    truncation
        The number of global features in the graph.
    treatment_truncation
        The number of treatment features; by default 10, or 20 with `cut`. With 0, only the drug's
        average effect is left.
    cut
        Whether to fit in two stages, learning the global features' weights from the controls
        alone. This is not the graph's posterior.
    """
    chosen = {"columns": columns, "types": types, "levels": levels, "log": log, "limits": limits}
    table = Columns.of(data, chosen)
    roles = {"group": group, "outcome": outcome, "event": event, "control": control}
    inputs = trial_inputs(data, table, roles)
    dims = coords(data.index, table.names, table.links, table.levels, truncation)
    with pm.Model(coords=dims) as model:
        cells = Cells(inputs["cells"], table.links)
        treated = pm.Data("treated", inputs["treated"], dims="row")
        z = Buffet("z", pm.Gamma("alpha", 2, 1), dims=("row", "feature"))
        mu = cells.bias("bias") + cells.features(z, "feature")
        mu += treated[:, None] * cells.bias("drug", centred=False)
        if treatment_truncation:
            model.add_coord("treatment_feature", range(treatment_truncation))
            alpha = pm.Gamma("treatment_alpha", 2, 1)
            w = Buffet("w", alpha, treated, dims=("row", "treatment_feature"))
            mu += cells.features(w, "treatment_feature", prefix="treatment_")
        censored = None
        if event is not None:
            censored = pm.Data("censored", inputs["censored"], dims=("row", "column"))
        cells.observe(mu, censored)
    return model
