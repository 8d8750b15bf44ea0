"""The docs' code runs, and their links lead somewhere. The cluster tests run cluster.md."""

import re

import matplotlib.pyplot as plt
import pytest
from support import ROOT, run_examples, run_page

PACKAGE = ROOT / "sngbm_plugins"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_CODE = [page for page in PAGES if "```python" in page.read_text() and page.stem != "cluster"]


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page(page)["model"].n_features_in_ > 0
    plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


# The cluster tests run the examples that need a cluster.
SOURCES = sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("*/estimator.py")))


@pytest.mark.parametrize(
    "path", [p for p in SOURCES if ">>> " in p.read_text()], ids=lambda p: p.stem
)
def test_the_docstrings_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(".".join(path.relative_to(ROOT).with_suffix("").parts))
    plt.close("all")
