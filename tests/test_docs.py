import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import herogeo

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/gnn.md", "docs/api.md"])
def test_the_python_examples_run(page, corpus, model_folder, tmp_path, monkeypatch):
    shutil.copytree(corpus, tmp_path / "corpus")
    shutil.copytree(model_folder, tmp_path / "runs/attribute")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (CHECKOUT / page).read_text("utf-8"), re.DOTALL)), names
    )
    assert len(names["vectors"]) == 2 and np.isfinite(names["vectors"]).all()


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"^\| `(\w+)", (CHECKOUT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(herogeo.__all__)
    assert all(getattr(herogeo, name).__name__ == name for name in listed)


def test_the_parsers_example_is_what_it_prints(cli):
    page = (CHECKOUT / "docs/parser.md").read_text("utf-8")
    text, printed = re.search(r'\$ echo "(.*)" \| herogeo parse -\n(.*\n)', page).groups()
    Path("a.txt").write_text(text)
    assert cli("parse", "a.txt").out == printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(
            "^#+ (.*)", (page.parent / file if file else page).read_text("utf-8"), re.MULTILINE
        )
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
