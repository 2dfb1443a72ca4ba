from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from tests.proof.harness import LIMIT, slow, z_between

NAMES = ["AA", "AB", "BB"]
KNOWN = pd.DataFrame(
    [
        [1, 17, 2, 0.0035, 0.0192, 0.0052, -0.606],
        [1, 11, 8, 0.481, 1.4495, 0.6069, -0.215],
        [5, 10, 5, 1, 1.9486, 1, 0.023],
        [5, 5, 10, 0.087, 0.2087, 0.0525, 0.447],
        [298, 489, 213, 0.895, 11.312, 0.6557, 0.015],
        [533, 850, 315, 0.760, 12.850, 0.4896, -0.018],
    ],
    columns=[*NAMES, "e_value", "bayes_factor", "exact_p", "lambda"],
)


def fitted(data, **options):
    return bz.fit("hardy_weinberg", data, random_seed=1, **options)


def test_known_values():
    loci = fitted(KNOWN[NAMES], draws=10_000).loci()
    for name, error in {
        "e_value": 3e-3,
        "bayes_factor": 6e-4,
        "exact_p": 1e-4,
        "lambda": 5e-3,
    }.items():
        assert loci[name].tolist() == pytest.approx(KNOWN[name].tolist(), abs=error)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_four_alleles_in_any_order(order):
    full = np.array([[0, 3, 5, 3], [3, 1, 18, 7], [5, 18, 1, 5], [3, 7, 5, 2]])[
        np.ix_(order, order)
    ]
    fit = fitted(pd.DataFrame(np.where(np.tri(4), full, np.nan), [*"abcd"], [*"abcd"]))
    assert fit.loci()["e_value"].item() == pytest.approx(0.035, abs=0.003)
    assert fit.loci()["bayes_factor"].item() == pytest.approx(0.0741, abs=1e-4)
    assert len(fit.pairs()) == 6
    with pytest.raises(bz.InputError, match="full square"):
        fitted(pd.DataFrame(full, [*"abcd"], [*"abcd"]))


def test_genotypes_give_what_their_counts_give():
    cells = ["AA"] * 5 + ["AG", "GA", "A/G", "G/A", "A|G"] + ["GG"] * 10 + [None, "./."]
    people = pd.DataFrame({"rs1": cells * 2, "town": np.repeat(["x", "y"], 22)})
    loci = fitted(people, group="town").loci()
    assert loci["n"].to_dict() == {"rs1, x": 20, "rs1, y": 20}
    assert loci["bayes_factor"].tolist() == pytest.approx([0.2087] * 2, abs=1e-4)


def test_a_monomorphic_locus_is_not_in_equilibrium():
    with pytest.warns(bz.InputWarning, match="Monomorphic.*rs9"):
        fit = fitted(pd.DataFrame([[30, 0, 0], [5, 10, 5]], ["rs9", "rs2"], NAMES))
    assert fit.loci()["informative"].tolist() == [False, True]
    assert fit.loci().loc["rs9", ["lambda", "e_value", "bayes_factor", "exact_p"]].isna().all()


@pytest.mark.parametrize(
    ("row", "message"),
    [([0.25, 0.5, 0.25], "proportions.*AA"), ([3, -1, 2], "negative.*AB"), ([0, 0, 0], "No one")],
)
def test_refuses(row, message):
    with pytest.raises(bz.InputError, match=message):
        fitted(pd.DataFrame([row], columns=NAMES))


def test_loo_prefers_equilibrium_only_where_it_holds():
    for row, best in ((4, "equilibrium"), (0, "saturated")):
        variants = ("saturated", "equilibrium")
        fits = {v: fitted(KNOWN.loc[[row], NAMES] * 3, variant=v) for v in variants}
        assert bz.compare(fits).index[0] == best


@pytest.mark.parametrize("variant", ["saturated", slow("equilibrium")])
def test_direct_draws_agree_with_nuts(variant):
    counts = KNOWN.loc[:3, NAMES]
    direct, nuts = (
        fitted(counts, variant=variant, method=m).idata["posterior"]["theta"].values
        for m in ("direct", "nuts")
    )
    assert max(z_between(direct[..., k], nuts[..., k]) for k in range(12)) < LIMIT


@pytest.mark.slow
def test_inbreeding_finds_its_coefficient():
    fit = fitted(pd.DataFrame([[1530, 2940, 5530]], columns=NAMES), variant="inbreeding")
    assert fit.diagnose().ok
    assert fit.loci()["f"].item() == pytest.approx(0.3, abs=0.005)


@pytest.mark.parametrize("kind", ["triangle", "forest", "lambda", "counts"])
def test_plots(kind, example_fit):
    assert example_fit("hardy_weinberg").plot(kind).axes[0].has_data()


def observed(data, **options):
    return (
        bz.build("hardy_weinberg", pd.DataFrame(data), **options)["observed"].get_value().tolist()
    )


def test_an_allele_with_no_homozygote_is_counted():
    counts = {"AA": [5], "AB": [6], "BB": [4], "AC": [7]}
    assert observed(counts | {"BC": [3]}) == [5, 6, 4, 7, 3, 0]
    with pytest.warns(bz.InputWarning, match="'AC' are left out"):
        assert observed(counts) == [5, 6, 4]
    assert observed(counts, columns=list(counts)) == [5, 6, 4, 7, 0, 0]


def test_a_forgotten_homozygote_is_refused():
    with pytest.raises(bz.InputError, match="all three genotypes"):
        observed({"AA": [5, 8], "AB": [5, 9]})


def test_long_tables_as_people_write_them():
    assert observed({"Genotype": NAMES, "Count": [3, 4, 5]}) == [3, 4, 5]
    towns = {"locus": "x", "town": [*"aaabbb"], "genotype": NAMES * 2, "count": range(1, 7)}
    assert observed(towns, group="town") == [1, 2, 3, 4, 5, 6]
    with pytest.warns(bz.InputWarning, match="failed calls"):
        assert observed({"genotype": [*NAMES, "./."], "count": [3, 4, 5, 6]}) == [3, 4, 5]


def test_many_loci_are_shown_legibly():
    fit = fitted(bz.datasets.loci(40, 2000))
    assert "means below that" in " ".join(fit.findings()[0])
    (figure := fit.plot("forest")).draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert not any(box.overlaps(other) for box, other in pairwise(boxes))


def test_loci_keep_their_names_beside_other_text():
    counts = bz.datasets.loci(2)
    counts.insert(0, "note", ["retyped", "fine"])
    assert bz.build("hardy_weinberg", counts).coords["locus"] == ("rs1", "rs2")
