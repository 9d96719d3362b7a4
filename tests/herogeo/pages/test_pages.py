"""Both pages, in a real browser."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from data_pipeline.documents import Documents
from herogeo.analysis import analyze
from herogeo.explanation import Explanation, explain, views
from tests.herogeo.report_inputs import HOSTILE, chain, tree_of

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--no-sandbox"]
        yield driver.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. The test fails on any console message, error, dialog or other request."""
    page, file, events = browser.new_page(viewport={"width": 1300, "height": 850}), tmp_path / "page.html", []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.url == file.as_uri() or events.append(request))

    def go(html):
        file.write_text(html, "utf-8")
        page.goto(file.as_uri())
        return page

    yield go
    page.close()
    assert not events


def made_up(tree, effects):
    return Explanation("mine", tree.text(), "ok", {"fake": 0.9, "real": 0.1}, "fake", tree, np.array(effects))


@pytest.fixture
def small(visit):
    tree = tree_of("(NS-causal (EDU (NP (SYM 😀) (NN dam)) (VBD broke)) (EDU (IN in) (NN rain)))")
    return visit(made_up(tree, [0.5, 1, 0.25, 0, -2]).html())


def labels(page):
    return page.locator(".row .pill").all_text_contents()


def marked(page, mark):
    return "".join(page.locator(f"#text .{mark}").all_text_contents())


def test_the_tree_folds_and_zooms_by_mouse(small):
    assert labels(small) == ["NS-causal", "EDU", "EDU"]
    assert small.locator(".row .number").all_text_contents() == ["−0.250", "+1.750", "−2.000"]
    small.locator(".row .fold").nth(1).click()
    assert labels(small) == ["NS-causal", "EDU", "NP", "VBD", "EDU"]
    small.click("#unfold-all")
    assert len(labels(small)) == 9
    small.locator(".row .fold").first.click()
    assert labels(small) == ["NS-causal"]
    row = small.locator(".row")
    height = row.bounding_box()["height"]
    small.click("#zoom-in")
    assert row.bounding_box()["height"] == pytest.approx(1.25 * height)
    row.hover()
    small.keyboard.down("Control")
    small.mouse.wheel(0, 400)
    expect(row).to_have_css("height", re.compile(r"^11\.9"))  # 32.5 / e


def test_the_tree_works_by_keyboard(small):
    small.focus("#tree")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "Enter", "ArrowDown", "ArrowDown"):
        small.keyboard.press(key)
    assert marked(small, "chosen") == "dam"
    active = small.locator("#" + small.get_attribute("#tree", "aria-activedescendant"))
    assert (active.get_attribute("aria-level"), active.text_content()) == ("4", "NNdam+1.000")
    for key in ("ArrowLeft", "ArrowLeft", "+"):
        small.keyboard.press(key)
    assert marked(small, "chosen") == "😀 dam" and labels(small) == ["NS-causal", "EDU", "NP", "VBD", "EDU"]
    assert small.locator(".row").first.bounding_box()["height"] == 32.5


def test_text_and_tree_are_linked(small):
    small.locator(".row").nth(1).hover()
    assert marked(small, "pointed") == "😀 dam broke"
    word = small.locator("#text span", has_text="rain")
    word.hover()
    assert small.text_content(".row.pointed .clip") == "in rain"
    word.click()
    assert small.text_content(".row[aria-selected=true]") == "NNrain−2.000"
    assert marked(small, "down") == "rain"
    small.check("[value=edu]")
    assert marked(small, "down") == "in rain"


def test_it_follows_the_systems_theme_until_told_otherwise(small):
    small.emulate_media(color_scheme="dark")
    expect(small.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    small.click("#theme")
    expect(small.locator("body")).to_have_css("background-color", "rgb(246, 245, 242)")


def test_five_thousand_words_a_thousand_levels_deep_stay_readable(visit):
    effects = np.full(5000, 0.001)
    effects[4500] = 3
    page = visit(made_up(chain(1000, 5), effects).html())
    chosen = page.locator(".row[aria-selected=true] .clip")
    expect(chosen).to_contain_text("w900x0")
    expect(page.locator("#text .chosen").first).to_be_in_viewport()
    page.click("#unfold-all")
    page.press("#tree", "End")
    expect(chosen).to_have_text("w999x4")
    expect(chosen).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#text .chosen")).to_be_in_viewport()
    assert page.get_attribute(".row[aria-selected=true]", "aria-level") == "1002"
    assert (
        page.evaluate("Math.min(...[...document.querySelectorAll('.row .clip')].map(e => e.offsetWidth))")
        > 100
    )
    assert page.locator("#rows > *").count() < 100


def test_hostile_text_stays_text_in_an_explanation(visit, model):
    text = f"  Read {HOSTILE} <!--<script> now.\n\nIt is 😀 the end of the story. "
    judged = replace(explain(model, text), id=HOSTILE, probabilities={HOSTILE: 0.9, "b": 0.1}, toward=HOSTILE)
    page = visit(views.page([judged, Explanation(HOSTILE, HOSTILE, "not English")]))
    page.click("#unfold-all")
    assert page.text_content("#text") == text and page.text_content("h1") == f"{HOSTILE}: {HOSTILE} (90.0%)"
    assert not page.locator("img").count()
    page.select_option("#menu", index=1)
    assert (
        page.text_content("#verdict") == "no verdict (not English)" and page.text_content("#text") == HOSTILE
    )
    assert page.is_hidden("#tree") and page.is_visible("text=checks no facts")
    page.hover("#text span")
    page.click("#text span")
    page.select_option("#menu", index=0)
    assert labels(page)


def test_an_explanation_shows_itself_in_a_notebook(visit, model):
    text = f"They hid {HOSTILE} from all of us, because it works."
    frame = visit(explain(model, text)._repr_html_()).frame_locator("iframe")
    expect(frame.locator("#text")).to_have_text(text)
    frame.locator("#unfold-none").click()
    expect(frame.locator(".row")).to_have_count(1)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_analysis_has_a_plot_a_measure_and_a_point_a_document(visit, model, corpus, classes):
    rows = pd.read_parquet(corpus, columns=["id", "text", "label"]).head(60)
    rows["id"] += HOSTILE
    rows["label"] = rows["label"].replace("fake", HOSTILE).mask((classes == 3) & (rows.index < 9), "third")
    rows["group"] = (rows.index // 2).astype(str)
    analysis = analyze(Documents(HOSTILE, rows), model)
    page = visit(analysis.html())
    assert page.locator("figure .box").count() == classes * analysis.measures.shape[1]
    assert sorted(page.locator("#map title").all_text_contents()) == sorted(rows["id"])
    assert HOSTILE in page.title() and page.text_content(".classes bdi") == HOSTILE
    assert not page.locator("img").count()
    page.uncheck("[data-shows='0']")
    assert page.locator("#map path:visible").count() == (rows["label"] != HOSTILE).sum()
    page.check("#only-found")
    assert page.locator("figure:visible").count() == analysis.tests["measure"][analysis.found()].nunique() > 0
    page.fill("#search", "no such measure")
    assert page.is_visible("#nothing")
    page.locator("table a").first.click()
    target = page.locator("figure:target")
    expect(target).to_be_in_viewport()
    assert target.get_attribute("data-measure") == analysis.largest()[0]["measure"]
