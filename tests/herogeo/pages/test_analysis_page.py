"""The page of `analyze`, in a real browser."""

import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from data_pipeline.readers import read_input
from herogeo import pages
from herogeo.analysis import analyze
from tests.herogeo.report_inputs import HOSTILE, ORANGE, PHONE

expect = pytest.importorskip("playwright.sync_api").expect


def with_embeddings(report):
    return replace(report, embeddings=np.random.default_rng(0).normal(size=(len(report.rows), 4)))


@pytest.fixture(scope="module")
def documents(corpus):
    sample = read_input(corpus)
    publishers = "paper " + (sample.rows.index % 30).astype(str)
    return replace(sample, rows=sample.rows.assign(group=publishers, publisher=publishers))


@pytest.fixture(scope="module")
def report(documents):
    return with_embeddings(analyze(documents))


@pytest.fixture(scope="module")
def html(report):
    return report.html()


def column(page, number):
    return page.locator(f"tbody tr:not([hidden]) td:nth-child({number})").evaluate_all(
        "all => all.map(cell => cell.textContent.trim())"
    )


def cards(page):
    return page.locator(".measure:not([hidden])").evaluate_all("all => all.map(e => e.dataset.measure)")


def downloaded(page, selector):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.path().read_text("utf-8")


def test_the_table_holds_every_test_and_follows_the_search_the_filter_and_the_sorting(visit, report, html):
    page = visit(html)
    assert "30 groups, one for each publisher" in page.inner_text(".summary")
    assert "elementary discourse unit" in page.inner_text("header")
    tests = report.all_tests().dropna(subset="d")
    assert len(column(page, 1)) == len(tests) > 50 and sorted(cards(page)) == sorted(report.measures)
    page.click("th[data-key=mean]")
    by_mean = tests.sort_values("mean")["name"]
    assert column(page, 1)[0].startswith(by_mean.iloc[-1])
    page.click("th[data-key=mean]")
    assert column(page, 1)[0].startswith(by_mean.iloc[0])
    page.click("th[data-key=d]")
    sizes = [abs(float(d)) for d in column(page, 5)]
    assert (
        sizes == sorted(sizes, reverse=True)
        and page.get_attribute("[aria-sort]", "aria-sort") == "descending"
    )
    page.check("#only-found")
    assert 0 < len(column(page, 1)) == len(cards(page)) == tests["found"].sum() < len(tests)
    page.uncheck("#only-found")
    for sought in ("Adjective", "JJ"):
        page.fill("#search", sought)
        assert "adjective JJ" in column(page, 1) and "tag: JJ" in cards(page) and len(cards(page)) < 6
    page.fill("#search", "no such measure")
    assert page.is_visible("#nothing") and not cards(page)


def test_the_readers_place_survives_back_and_reload_and_has_a_link(visit, html):
    page = visit(html)

    def place():
        controls = (
            page.input_value("#search"),
            page.is_checked("#only-found"),
            page.is_checked("[data-shows='0']"),
        )
        return controls, column(page, 1), cards(page), page.is_visible("#points-0")

    page.uncheck("[data-shows='0']")
    page.check("#only-found")
    page.fill("#search", "of")
    page.click("th[data-key=measure]")
    filtered = place()
    assert filtered[0] == ("of", True, False) and filtered[1] and not filtered[3]
    page.click("tbody tr:not([hidden]) a")
    link = "#" + page.url.partition("#")[2]
    expect(page.locator(".chosen h3")).to_have_text(filtered[1][0])
    page.fill("#search", "no such measure")
    for move in (page.go_back, page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        move()
        assert place() == filtered
    visit(html, link)
    assert place() == filtered
    expect(page.locator(".chosen")).to_be_in_viewport()


def test_plots_and_tables_can_be_taken_away(visit, report, html):
    page = visit(html)
    assert page.locator("figure:has(svg):has(.save)").count() == report.measures.shape[1] + 2
    said = {"#largest": report.largest()["measure"][0], "[data-measure='tag: JJ']": "adjective, % of nodes"}
    for figure, label in (said | {"#map": "real"}).items():
        source = downloaded(page, f"{figure} .save")
        assert label in ElementTree.fromstring(source).itertext() and ORANGE in source
        assert set(re.findall(r'(?:url\(|href=")#(\w+)', source)) <= set(re.findall(r'id="(\w+)', source))
    written = pd.read_csv(io.StringIO(downloaded(page, "text=All as CSV")))
    pd.testing.assert_frame_equal(written, report.all_tests(), check_dtype=False)
    assert downloaded(page, "text=Markdown").startswith("| measure")
    assert downloaded(page, "text=LaTeX").count("\\\\\n") == 16


def test_each_difference_shows_passages_from_the_class_that_has_more(visit, report, html, documents):
    page = visit(html)
    shown = page.locator(".measure.found").evaluate_all(
        """all => all.map(card => [card.dataset.measure, card.querySelector('.said bdi').textContent,
            [...card.querySelectorAll('blockquote')].map(quote =>
                [...quote.querySelectorAll('p, bdi, mark')].map(part => part.textContent))])"""
    )
    assert len(shown) == report.found().sum()
    rows = documents.rows.set_index("id")
    for measure, more_in, quotes in shown:
        assert len(quotes) == 3
        for quoted, *marks, label, name in quotes:
            assert label == more_in == rows["label"][name] and quoted.strip("… ") in rows["text"][name]
            if measure.startswith("tag: "):
                tree = documents.trees[rows.index.get_loc(name)]
                own = tree.offsets[tree.tags() == measure.removeprefix("tag: ")]
                assert marks[0] in [rows["text"][name][start:end] for start, end in own]
    tones = page.locator(".class:has-text('fake'), blockquote:has(bdi:text-is('fake'))").evaluate_all(
        "all => all.map(e => e.style.getPropertyValue('--tone'))"
    )
    assert set(tones) == {ORANGE} and ORANGE in page.inner_html("#points-0")


@pytest.mark.parametrize(("media", "width"), [("screen", PHONE), ("print", 690)])
def test_every_column_and_plot_fits_a_phone_and_a_sheet_of_paper(visit, html, media, width):
    page = visit(html, width=width)
    page.emulate_media(media=media)
    boxes = page.locator("th, td, svg").evaluate_all(
        "all => all.map(e => e.getBoundingClientRect().toJSON())"
    )
    assert all(box["width"] > 10 and box["left"] >= 0 and box["right"] <= width for box in boxes)
    assert page.eval_on_selector(".scrolls", "e => e.scrollHeight > e.clientHeight") == (media == "screen")
    expect(page.locator("mark").first).to_have_css("print-color-adjust", "exact")


def test_hostile_names_stay_text_with_three_classes_in_a_notebook(visit, documents):
    rows = documents.rows.head(45)
    label = rows["label"].replace("fake", HOSTILE).mask(rows.index < 9, "_$x^{$ 中\x00")
    rows = rows.assign(
        id=rows["id"] + HOSTILE, label=label, group=HOSTILE + rows["group"], text=HOSTILE + rows["text"]
    )
    report = with_embeddings(analyze(replace(documents.take(slice(45)), name=HOSTILE, rows=rows)))
    page = visit(pages.in_notebook(report.html())).frames[1]
    assert HOSTILE in page.title() and page.text_content(".classes bdi") == HOSTILE
    assert sorted(page.locator("#map title").all_text_contents()) == sorted(rows["id"])
    assert sorted(page.locator("#points-0 title").all_text_contents()) == sorted(rows["id"][label == HOSTILE])
    assert len(column(page, 1)) == report.tests["d"].count() and not page.locator("img").count()
    page.click("tbody a")
    expect(page.locator(".chosen")).to_be_in_viewport()
