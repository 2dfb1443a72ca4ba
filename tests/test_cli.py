import bayeszoo as bz
from bayeszoo.cli import main


def test_list(capsys):
    assert main(["list"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == list(
        bz.list_models().index
    )


def test_help_has_the_models_own_options(capsys):
    assert main(["fit", "gaussian_mixture", "--help"]) == 0
    text = capsys.readouterr().out
    assert "--components" in text
    assert "--truncation" not in text


def test_fit_and_compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    common = "faithful --columns waiting --seed 1"
    assert main(f"fit gaussian_mixture {common} --components 1 --out one.nc".split()) == 0
    assert main(f"fit dp_mixture {common} --prior alpha=0.3 --out dp.nc --plot dp.png".split()) == 0
    assert bz.load("dp.nc").model["alpha"].get_value() == 0.3
    assert (tmp_path / "dp.png").read_bytes().startswith(b"\x89PNG")
    capsys.readouterr()
    assert main(["compare", "one.nc", "dp.nc", "--ic", "waic"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == ["dp", "one"]
