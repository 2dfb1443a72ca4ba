"""The reader of genotypes."""

import gzip

import numpy as np
import pandas as pd
import pytest

import bayeszoo as bz
from bayeszoo.datasets import read_genotypes

NAN = np.nan
VCF = """##fileformat=VCFv4.2
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT ann bob cy
1 100 rs1 A G . PASS . GT:DP 0|1:9 0|0:7 1|0:3
1 250 . CT C . . . GT 1|1 1|0 .|.
""".replace(" ", "\t")


def dosages(cells, **options):
    return read_genotypes({"rs1": cells}, "rs1", **options).dosages()["rs1"].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        [0, 0, 1, 1, 2, 0, NAN],
        [0, 0, 1, 1, 2, 0, -9],
        ["0", "0", "1", "1.0", "2", " 0", "NA"],
        ["0", "0", "1", "1", "2", "0", "./."],
        ["TT", "TT", "TC", "CT", "CC", "TT", "NN"],
        ["TT", "tt", "Tc", " CT", "cc", "T T", "00"],
        ["T/T", "T/T", "T/C", "C|T", "C / C", "T/T", "./."],
        ["T/T", "T/T", "T/C", "C/T", "C/C", "T/T", "T/."],
        ["T/T", "T/T", "T/C", "C/T", "C/C", "T/T", "-9"],
        ["0/0", "0/0", "0/1", "1/0", "1/1", "0/0", ""],
        ["AA", "AA", "Aa", "aA", "aa", "AA", "--"],
        ["MM", "MM", "MN", "NM", "NN", "MM", None],
        [11, 11, 12, 21, 22, 11, 0],
        ["120/120", "120/120", "98/120", "120/98", "98/98", "120/120", "0/0"],
    ],
)
def test_every_spelling_gives_the_same_dosages(cells):
    np.testing.assert_array_equal(dosages(cells), [0, 0, 1, 1, 2, 0, NAN])


@pytest.mark.parametrize(
    "names", [("m_1", "m_2"), ("m.a", "m.b"), ("m", "m.1"), ("m-A1", "m-A2"), ("ma", "mb")]
)
@pytest.mark.parametrize(("a", "b", "gap"), [("A", "G", "0"), (120, 98, -9), (9.3, 10, NAN)])
def test_two_columns_a_marker(names, a, b, gap):
    table = pd.DataFrame([[a, a], [b, a], [a, a], [b, b], [gap, gap]], columns=names)
    found = read_genotypes(table)
    np.testing.assert_array_equal(found.dosages()["m"], [0, 1, 0, 2, NAN])
    assert found.alleles == {"m": [str(a), str(b)]}
    assert not found.is_phased()


def test_numbered_dosage_columns_stay_apart_and_numbered_alleles_are_paired_aloud():
    table = pd.DataFrame({"snp_1": [0, 1, 2], "snp_2": [1, 0, 2]})
    assert list(read_genotypes(table).markers) == ["snp_1", "snp_2"]
    with pytest.warns(bz.InputWarning, match="two alleles of one marker"):
        found = read_genotypes({"snp_1": [1, 1, 0], "snp_2": [1, 2, 0]})
    np.testing.assert_array_equal(found.dosages()["snp"], [0, 1, NAN])


def test_the_counted_allele_is_reported_chosen_and_kept_for_new_rows():
    table = {"a": ["AA", "AG", "AA"], "b": [2, 2, 1], "c": ["TT", "TT", "TT"]}
    found = read_genotypes(table)
    assert found.counted.dropna().to_dict() == {"a": "G", "b": "1"}
    assert found.dosages().to_numpy().T.tolist() == [[0, 1, 0], [2, 2, 1], [0, 0, 0]]
    told = read_genotypes(table, counted={"a": "a", "b": 0, "c": "T"})
    assert told.dosages().to_numpy().T.tolist() == [[2, 1, 2], [0, 0, 1], [2, 2, 2]]
    new = read_genotypes({"c": ["NN"], "a": ["gg"], "b": [0], "age": [3]}, alleles=found.alleles)
    np.testing.assert_array_equal(new.dosages(), [[2, 0, NAN]])


def test_other_columns_are_left_out_aloud():
    table = {"id": ["p1", "p2", "p3"], "age": [31, 45, 2], "land": ["US", "UK", "US"]}
    with pytest.warns(bz.InputWarning, match="left out: 'id', 'age', 'land'"):
        found = read_genotypes(table | {"y": [0, 1, 1], "rs1": [0, 1, 2]}, exclude=["y"])
    assert list(found.markers) == ["rs1"]


def test_fractional_dosages_on_request():
    assert dosages([0.25, 2, 1], fractional=True) == [0.25, 2, 1]
    assert dosages([0.25, 2, 1], fractional=True, counted={"rs1": 0}) == [1.75, 0, 1]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([0, 1, 3], {}, "'rs1' must hold either.*row 2 has 3"),
        (["A/G", "#DIV/0!"], {}, "'rs1' must hold either.*row 1 has '#DIV/0!'"),
        ([0, 0.5, 1], {}, "'rs1' must hold 0, 1 or 2, but row 1 has 0.5"),
        (["AG", "AA", "1"], {}, "'rs1'.*row 2 has '1'"),
        (["AG", "AGT"], {}, "'rs1'.*row 1 has 'AGT'"),
        (["AG", "AG", "AT"], {}, "row 2 has 'A/T' at marker 'rs1', a third allele"),
        (["AG", "CC"], {"alleles": {"rs1": ["A", "G"]}}, "'rs1' has the alleles.*row 1 has 'CC'"),
        (["AG"], {"counted": {"rs1": "T"}}, "no allele of 'rs1' named 'T'"),
        (["AG"], {"counted": {"rs11": "A"}}, "did you mean 'rs1'"),
        ([0, 1, 2], {"haploid": True}, "'rs1' must hold one allele.*row 2 has 2"),
    ],
)
def test_errors_name_row_and_marker(cells, options, message):
    with pytest.raises(bz.InputError, match=message):
        dosages(cells, **options)


def test_many_alleles_are_kept():
    found = read_genotypes({"str": ["9/12", "12/12", "10/9", "./."]})
    assert found.alleles == {"str": ["12", "9", "10"]}
    assert found.calls[:, 0].tolist() == [[1, 0], [0, 0], [2, 1], [-1, -1]]


@pytest.mark.parametrize("name", ["calls.vcf", "calls.vcf.gz"])
def test_vcf_keeps_phase_and_map(tmp_path, name):
    (path := tmp_path / name).write_bytes((gzip.compress if "gz" in name else bytes)(VCF.encode()))
    found = read_genotypes(path)
    assert found.counted.to_dict() == {"rs1": "G", "1:250": "CT"}
    assert found.map["position"].tolist() == [100, 250]
    haplotypes = found.haplotypes()
    assert list(haplotypes.index) == ["ann", "ann", "bob", "bob", "cy", "cy"]
    np.testing.assert_array_equal(haplotypes.T, [[0, 1, 0, 0, 1, 0], [0, 0, 0, 1, NAN, NAN]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0|0:7", "0|2:7", "Line 3.*row 'bob' has '0|2' at marker 'rs1'"),
        ("\t.|.", "", "Line 4.*11 fields, not 12"),
        ("1|0:3", "1/0:3", "mixed.*row 'cy' has 'G/A' at marker 'rs1'"),
        ("|", "/", "need phased calls"),
        ("#CHROM", "CHROM", "needs a #CHROM line"),
    ],
)
def test_faults_in_a_vcf(tmp_path, old, new, message):
    (path := tmp_path / "calls.vcf").write_text(VCF.replace(old, new))
    with pytest.raises(bz.InputError, match=message):
        read_genotypes(path).haplotypes()


def test_a_vcf_s_single_alleles_and_phase_sets_are_not_taken_at_face_value(tmp_path):
    (path := tmp_path / "calls.vcf").write_text(VCF.replace("1|1", "1"))
    with pytest.warns(bz.InputWarning, match="Calls of one allele"):
        np.testing.assert_array_equal(read_genotypes(path).dosages()["1:250"], [NAN, 1, NAN])
    path.write_text(VCF.replace("DP", "PS").replace("GT\t1|1", "GT:PS\t0|1:250"))
    with pytest.warns(bz.InputWarning, match="phase sets"):
        assert not read_genotypes(path).is_phased()


def test_rows_that_are_haplotypes():
    found = read_genotypes({"a": [1, 1, 0, -9], "b": ["C", "t", "C", "N"]}, haploid=True)
    np.testing.assert_array_equal(found.haplotypes().T, [[1, 1, 0, NAN], [0, 1, 0, NAN]])


def test_a_flag_is_not_taken_for_a_marker_in_silence():
    table = {"sex": [1, 2] * 100, "smokes": [0, 1] * 100, "rare": [1] * 20 + [0] * 180}
    with pytest.warns(bz.InputWarning, match=r"only two of 0, 1 and 2: 'sex', 'smokes'\."):
        read_genotypes(table)
