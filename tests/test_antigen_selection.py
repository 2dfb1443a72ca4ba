import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.datasets import codons
from bayeszoo.models.genetics._selection.mutations import COUNTS, SHARES
from bayeszoo.models.genetics._selection.resolve import resolve

NAME, DATA = "antigen_selection", bz.datasets.antibodies()


def tallies(data, **options):
    model = bz.build(NAME, data, **options)
    return model["counts"].get_value(), model["shares"].get_value()


def test_the_genetic_code():
    assert np.bincount(codons.CHANGES[~codons.IS_STOP].ravel())[:3].tolist() == [392, 134, 23]
    for codon, known in {"TGG": [7, 0, 2], "CTG": [5, 4, 0], "AGC": [8, 1, 0]}.items():
        (place,) = codons.codons_of(np.array([codons.BASES.index(base) for base in codon]))
        assert np.bincount(codons.CHANGES[place].ravel())[:3].tolist() == known


@pytest.mark.filterwarnings("ignore:Clones that differ")
def test_counts_by_hand():
    """A silent and a replacing change in the framework; in the CDR, one of each kind."""
    pair = {"sequence_alignment": ["CTAATGAACTGANTG"], "germline_alignment": ["CTGCTGAGCTGGCTG"]}
    counts, shares = tallies(pd.DataFrame(pair), cdr=[3, 4], targeting="uniform")
    assert counts.tolist() == [[1, 0, 1, 1]]
    assert shares[0] == pytest.approx(np.array([15, 1, 10, 8]) / 34)


@pytest.mark.parametrize(
    ("counts", "share", "known"), [((9, 5), 0.35, (1.089, 0.530)), ((0, 5), 0.3, (-1.436, 1.058))]
)
def test_one_sequence(counts, share, known):
    row = pd.DataFrame([[*counts, 0, 0, share, 1 - share, 0, 0]], columns=COUNTS + SHARES)
    fit = bz.fit(NAME, row, draws=10_000, random_seed=1)
    draws = fit.idata["posterior"]["mu"].values[..., 0, 0]
    assert fit.run["method"] == "grid"
    assert (draws.mean(), draws.std()) == pytest.approx(known, abs=0.02)


def test_recovers_the_planted_strengths(example_fit):
    fit = example_fit(NAME)
    table = fit.selection()
    assert (abs(table["mean"] - [0.6, -0.7, 0, 0]) < table["high"] - table["low"]).all()
    assert fit.contrasts().loc["IgG: CDR - FWR", "positive"] > 0.99
    assert fit.selected().loc[("IgG", "FWR"), "mean"] < 0.2
    gains = fit.against_neutrality()["elpd_diff"]
    assert gains["IgG"] > 10 > gains["IgM"]
    assert fit.clones()["replacement"].sum() == fit.data[["cdr_r", "fwr_r"]].to_numpy().sum()
    assert fit.usage("IgM").groupby("group")["mean"].sum().tolist() == pytest.approx([1, 1])
    assert all(fit.plot(kind).axes[0].has_data() for kind in ("mutations", "usage"))


def test_hot_spots_mimic_selection_only_under_uniform_targeting():
    neutral, excess = bz.datasets.antibodies(600, {"IgM": (0, 0)}, mutations=8, spread=0), {}
    for targeting in ("motifs", "uniform"):
        counts, shares = tallies(neutral, targeting=targeting)
        excess[targeting] = counts[:, 0].sum() / (counts.sum(1) @ shares[:, 0])
    assert excess["motifs"] == pytest.approx(1, abs=0.08)
    assert excess["uniform"] > 1 + 2 * 0.08


def test_relatives_count_once():
    twice = pd.concat([DATA, DATA], ignore_index=True)
    np.testing.assert_array_equal(tallies(twice)[0], tallies(DATA)[0])


@pytest.mark.slow
def test_a_mixture_of_strengths_agrees(example_fit):
    fit = bz.fit(NAME, DATA, group="isotype", clones="dp", random_seed=1)
    normal = example_fit(NAME).selection()["mean"]
    assert fit.selection()["mean"].tolist() == pytest.approx(normal.tolist(), abs=0.15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s, g: (s[:-1], g), "differs in length"),
        (lambda s, g: ("EQ" + s[2:], g), "not nucleotides"),
        (lambda s, g: (s.replace(".", ""), g.replace(".", "")), "no IMGT gaps"),
        (lambda s, g: (s[1:], g[1:]), "reading frame"),
    ],
)
def test_refuses(change, message):
    data, names = DATA.copy(), ["sequence_alignment", "germline_alignment"]
    data.loc[4, names] = change(*data.loc[4, names])
    with pytest.raises(bz.InputError, match=f"row 4 .*{message}"):
        bz.build(NAME, data)


def test_warns_without_clones():
    with pytest.warns(bz.InputWarning, match="clone_id"):
        bz.build(NAME, DATA.drop(columns="clone_id"))


def test_blank_clones_are_not_one_clone():
    with pytest.warns(bz.InputWarning, match="no 'clone_id' each count"):
        assert len(tallies(DATA.assign(clone_id=" "))[0]) == len(DATA)


def test_warns_of_a_clone_from_two_genes():
    with pytest.warns(bz.InputWarning, match="unlike germlines"):
        tallies(DATA.assign(clone_id=DATA["clone_id"] % 60))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targeting": "unifrom"}, "did you mean 'uniform'"),
        ({"cdr": [79, 114, 166, 195]}, "up to 104"),
        ({"group": "family"}, "'family' is kept for a result"),
    ],
)
def test_refuses_options(options, message):
    with pytest.raises(bz.InputError, match=message):
        bz.build(NAME, DATA.assign(family="Smith"), **options)


def test_groups_by_productivity():
    data = DATA.assign(productive=np.where(DATA["isotype"] == "IgG", "T", "F"))
    assert len(bz.build(NAME, data, group="productive").coords["group"]) == 2


@pytest.mark.parametrize(
    ("call", "family"), [("AB019441 IGHV3-11*05", "IGHV3"), ("VH4-34", "VH4"), ("3-23", "3")]
)
def test_families_and_names(call, family):
    options = dict.fromkeys(("group", "donor", "cdr"))
    options |= {"germline": "germline_alignment", "targeting": "uniform"}
    counted = resolve(DATA.assign(v_call=call), options)[0]
    assert set(counted["family"]) == {family}
    named = resolve(counted.reset_index(names="sequence_id"), options)[0]
    assert named.index.equals(counted.index)
