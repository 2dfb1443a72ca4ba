"""Every model's page states a limit on its table, past which it refuses before it builds."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.datasets.columns import as_list
from bayeszoo.inference.recipe import Recipe
from bayeszoo.registry import catalogue

MILLION = 10**6
# By what is counted: rows, cells, or the distinct labels of the example's column of that name.
LIMITS = {
    ("rows", 500): "nurse_scheduling",
    ("rows", 1000): "crm time_to_dlt",
    ("rows", 10_000): "neurocontrol",
    ("rows", 20_000): "cascading_ibp indian_chefs gp_mixture image_quality",
    ("rows", 50_000): "dynamic_copula",
    ("rows", 100_000): "opinion_dynamics nmr_exchange hardy_weinberg",
    ("rows", 200_000): "population_pk auction flood_frequency flood_volume antigen_selection",
    ("rows", 400_000): "crop_insurance",
    ("rows", 500_000): "panel_ridge ode_calibration hdp_mixture",
    ("rows", 600_000): "heat_flux",
    ("rows", MILLION): "dropout_shrinkage poisson_order_k downscaler latent_event "
    "gene_environment tail_waiting_times",
    ("rows", 2 * MILLION): "deep_dynamic_network rain_retrieval",
    ("rows", 2_500_000): "case_control_ibp",
    ("rows", 5 * MILLION): "seasonal_floods addp",
    ("rows", 10 * MILLION): "two_arm_trial bayes_network context_specific_network "
    "drift_classifier multidim_classifier rule_classifier",
    ("cells", 5 * MILLION): "ibp glfm",
    ("cells", 10 * MILLION): "dp_mixture gaussian_mixture pitman_yor_mixture",
    ("cells", 20 * MILLION): "linkage_network bep_pfa sparse_pfa restricted_pfa hierarchical_pfa "
    "deep_pfa dynamic_pfa pmf nmf",
    ("study", 200): "historical_borrowing",
    ("patient", 1000): "multistate_dlt",
    ("ID", 20_000): "population_pk",
}
CASES = [(name, *limit) for limit, names in LIMITS.items() for name in names.split()]
# Their limits count distinct rows, which takes a pass over the table.
BY_PATTERNS = {"latent_class", "collapsed_tucker", "loglinear", "rare_event_glm"}


def repeated(data, rows):
    """The first row again and again. Its numbers take no memory, and its labels a byte each."""
    first = {
        name: np.broadcast_to(cells.to_numpy()[0], rows)
        if isinstance(cells.dtype, np.dtype) and cells.dtype != object
        else pd.Categorical.from_codes(np.zeros(rows, "int8"), [str(cells.iloc[0])], validate=False)
        for name, cells in data.items()
    }
    return pd.DataFrame(first, copy=False)


def test_every_model_has_a_limit():
    shipped = {name for name, (family, _) in catalogue().items() if family != "user"}
    assert {name for name, *_ in CASES} | BY_PATTERNS == shipped


@pytest.mark.parametrize(("name", "counted", "most"), CASES)
def test_refuses_a_table_past_its_limit(name, counted, most):
    data, options = bz.example(name)
    if counted == "cells":
        rows = most // (len(as_list(options.get("columns", data.columns)))) + 1
        table = repeated(data, rows if "columns" in options else 2 * rows)  # some have other roles
    else:
        table = repeated(data, most + 1)
    if counted in data:
        table[counted] = np.arange(len(table))
    with pytest.raises(bz.InputError, match=rf"(?<![\d,]){most:,}(?!,?\d)"):
        Recipe.of(name, table, None, options)


@pytest.mark.parametrize(("name", "counted", "most"), CASES)
def test_its_page_states_the_limit(name, counted, most):
    page = (Path(__file__).parents[1] / "docs" / "models" / f"{name}.md").read_text("utf-8")
    spelt = [f"{most:,}", f"{most / MILLION:g} million", *["a million"] * (most == MILLION)]
    stated = re.compile(rf"(?<![\d,])({'|'.join(spelt)})(?!,?\d)")
    paragraphs = (" ".join(text.split()) for text in page.split("\n\n"))
    assert any(
        stated.search(text) and re.search("limit|up to|refused|over |may be", text)
        for text in paragraphs
    )
