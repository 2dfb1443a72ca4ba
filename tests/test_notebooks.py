import re
from pathlib import Path

import jupytext
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
QUICK = ("mixtures",)  # the others repeat fits that other tests make, and are for the long run


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem not in QUICK))
        for path in sorted(ROOT.glob("notebooks/*.py"))
    ],
)
def test_notebook_runs_and_draws_each_picture_once(path):
    notebook = NotebookClient(jupytext.read(path), kernel_name="python3").execute()
    for cell in notebook.cells:
        pictures = sum("image/png" in output.get("data", {}) for output in cell.get("outputs", []))
        plots = re.search(r"\bplot\w*\(", cell.source) is not None
        assert pictures == (cell.cell_type == "code" and plots)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))], ids=lambda page: page.stem
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
