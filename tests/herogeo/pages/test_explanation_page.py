"""The page of `explain`, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pytest

from herogeo.explanation import Explanation, explain, views
from tests.herogeo.report_inputs import HOSTILE, ORANGE, PHONE, chain, tree_of

expect = pytest.importorskip("playwright.sync_api").expect
CHOSEN_ROW = ".row[aria-selected=true]"


def made_up(tree, effects, name="mine", verdict="fake"):
    probabilities = {"fake": 0.1, "real": 0.1} | {verdict: 0.9}
    return Explanation(name, tree.text(), "ok", probabilities, verdict, tree, np.array(effects, float))


def article(name="long", verdict="fake"):
    """Sixty passages of twelve words. The strongest three speak against the verdict."""
    by_passage = np.linspace(0.01, 0.6, 60)
    by_passage[[10, 20, 30]] = -3, -2, -1
    return made_up(chain(60, 12), np.repeat(by_passage / 12, 12), name, verdict)


@pytest.fixture
def small(visit):
    tree = tree_of("(NS-causal (EDU (NP (SYM 😀) (NN dam)) (VBD broke)) (EDU (IN in) (NN rain)))")
    return visit(made_up(tree, [0.5, 1, 0.25, 0, -2]).html())


def codes(page):
    return page.locator(".row .code").all_text_contents()


def marked(page, mark):
    return "".join(page.locator(f"#text .{mark}").all_text_contents())


def expect_in_sight(page, word):
    expect(page.locator(f"{CHOSEN_ROW} .excerpt")).to_contain_text(word)
    expect(page.locator(CHOSEN_ROW)).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#text .chosen").first).to_be_in_viewport()


def test_the_tree_folds_and_zooms_by_mouse(small):
    assert codes(small) == ["NS-causal", "EDU", "EDU"]
    assert small.locator(".row .number").all_text_contents() == ["−0.250", "+1.750", "−2.000"]
    small.locator(".row .fold").nth(1).click()
    assert codes(small) == ["NS-causal", "EDU", "NP", "SYM", "NN", "VBD", "EDU"]
    small.click("#unfold-all")
    assert len(codes(small)) == 9
    small.locator(".row .fold").first.click()
    assert codes(small) == ["NS-causal"]
    row = small.locator(".row")
    small.click("#zoom-in")
    expect(row).to_have_css("height", "50px")
    row.hover()
    small.keyboard.down("Control")
    small.mouse.wheel(0, 400)
    expect(row).to_have_css("height", re.compile(r"^18\.3"))  # 50 / e


def test_the_tree_works_by_keyboard(small):
    small.focus("#tree")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowDown", "ArrowDown"):
        small.keyboard.press(key)
    assert marked(small, "chosen") == "dam"
    active = small.locator("#" + small.get_attribute("#tree", "aria-activedescendant"))
    assert (active.get_attribute("aria-level"), active.text_content()) == ("4", "singular nounNN+1.000dam")
    for key in ("ArrowLeft", "Enter", "+"):
        small.keyboard.press(key)
    assert marked(small, "chosen") == "😀 dam" and codes(small) == ["NS-causal", "EDU", "NP", "VBD", "EDU"]
    expect(small.locator(".row").first).to_have_css("height", "50px")


def test_text_and_tree_are_linked(small):
    small.locator(".row").nth(1).hover()
    assert marked(small, "pointed") == "😀 dam broke"
    word = small.locator("#text span", has_text="rain")
    word.hover()
    assert small.text_content(".row.pointed .excerpt") == "in rain"
    word.click()
    assert small.text_content(f"{CHOSEN_ROW} .excerpt") == "rain"
    assert marked(small, "against") == "rain"
    small.check("[value=edu]")
    assert marked(small, "against") == "in rain"


def test_it_speaks_english_and_keeps_the_arithmetic_under_details(small):
    names = small.locator(".row .pill").all_text_contents()
    assert names == ["cause or result, after the main point", "passage", "passage"]
    small.locator("#text span", has_text="broke").hover()
    assert small.text_content("#pointed") == "+0.250 · verb, past tense (VBD), as in: the dam [broke]"
    assert "elementary discourse unit" in small.inner_text("main") and "Log-odds" not in small.inner_text(
        "main"
    )
    small.click("summary")
    assert "Log-odds of fake: +2.20, of which the words give -0.25" in small.inner_text("main")


def test_it_follows_the_systems_theme_until_told_otherwise(small):
    small.emulate_media(color_scheme="dark")
    expect(small.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    small.click("#theme")
    small.reload()
    expect(small.locator("body")).to_have_css("background-color", "rgb(246, 245, 242)")


def test_what_speaks_for_the_verdict_comes_first_whole_and_in_as_many_rows_as_asked(visit):
    page = visit(article().html(top=12))
    assert page.locator(".side h2").all_text_contents() == ["What speaks for fake", "Against it, for real"]
    listed = {side: page.locator(f"#{side} .edu .quoted").all_text_contents() for side in ("for", "against")}
    whole = [" ".join(f"w{unit}x{word}" for word in range(12)) for unit in range(60)]
    assert listed == {"for": whole[:47:-1], "against": [whole[10], whole[20], whole[30]]}
    is_cut = "e => e.scrollHeight > e.clientHeight + 1 || e.scrollWidth > e.clientWidth + 1"
    assert not page.locator(".reasons, .side, .list, .quoted").evaluate_all(f"all => all.some({is_cut})")


def test_a_class_has_one_colour_in_every_document(visit):
    page = visit(views.page([article("one", "fake"), article("two", "real")]))
    tone_of = "e => getComputedStyle(e).getPropertyValue('--tone')"
    for index, side_of_fake in enumerate(["for", "against"]):
        page.select_option("#menu", index=index)
        assert page.text_content(f"#{side_of_fake}-legend") == "toward fake"
        for side in ("for", "against"):
            for part in (f"#{side}", f"#text .{side}"):
                assert (page.locator(part).first.evaluate(tone_of) == ORANGE) == (side == side_of_fake)


@pytest.mark.parametrize("width", [1300, PHONE])
def test_one_click_opens_a_passage_and_it_stays_in_sight(visit, width):
    page = visit(article().html(), width=width)
    page.click("#against .edu button >> nth=2")
    expect_in_sight(page, "w30x0")
    expect(page.locator(".row", has_text="singular noun").filter(has_text="w30x0")).to_be_in_viewport()
    for button in ("unfold-all", "zoom-in", "unfold-edus", "zoom-out", "unfold-none", "unfold-strongest"):
        page.dispatch_event(f"#{button}", "click")
        expect_in_sight(page, "w0x0" if button == "unfold-none" else "w30x0")
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_readers_place_survives_back_and_reload_and_has_a_link(visit):
    html = views.page([article("a b&c"), article("twin", "real"), article("twin")])
    page = visit(html)

    def place():
        heading = page.inner_text("h1").split()
        assert page.locator("#menu option:checked").text_content().split() == heading
        controls = page.eval_on_selector("#menu", "e => e.selectedIndex"), page.is_checked("[value=edu]")
        return controls, marked(page, "chosen"), marked(page, "against")[:12]

    first = place()
    page.select_option("#menu", index=2)
    page.check("[value=edu]")
    page.click("#for .edu button >> nth=3")
    page.click("#zoom-in")
    later = place()
    link = "#" + page.url.partition("#")[2]
    assert later[0] == (2, True) and later[1].startswith("w56x0") and later[2] == "w10x0 w10x1 "
    for leave in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave()
        assert place() == later
        expect_in_sight(page, "w56x0")
        expect(page.locator(CHOSEN_ROW)).to_have_css("height", "50px")
    page.go_back()
    page.go_back()
    assert place() == first
    visit(html, link)
    assert place() == later
    assert visit(html, "#document=twin").text_content("#verdict") == "real (90.0%)"
    assert visit(html, "#document=gone&part=-7.5&colour=]").text_content("#name") == "a b&c:"


def test_print_has_the_whole_text_and_tree_with_their_colours(visit):
    page = visit(article().html(), width=700)
    page.click("#unfold-edus")
    page.emulate_media(media="print", color_scheme="dark")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".row").count() == 119 and "Log-odds" in page.inner_text("main")
    text, last_word = (page.locator(part).last.bounding_box() for part in ("#text", "#text span"))
    assert last_word["y"] < text["y"] + text["height"] < page.locator(".row").first.bounding_box()["y"]
    assert page.locator("#for").bounding_box()["y"] == page.locator("#against").bounding_box()["y"]
    for coloured in ("#text .for", ".list .number"):
        expect(page.locator(coloured).first).to_have_css("print-color-adjust", "exact")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_five_thousand_words_a_thousand_levels_deep_stay_readable_on_a_phone(visit):
    effects = np.full(5000, 0.001)
    effects[4500] = 3
    page = visit(made_up(chain(1000, 5), effects).html(), width=PHONE)
    page.click("#for .edu button")
    expect_in_sight(page, "w900x0")
    page.click("#unfold-all")
    page.press("#tree", "End")
    expect_in_sight(page, "w999x4")
    assert page.get_attribute(CHOSEN_ROW, "aria-level") == "1002"
    assert min(page.locator(".excerpt").evaluate_all("all => all.map(e => e.offsetWidth)")) > PHONE / 2
    assert page.locator("#rows > *").count() < 100


def test_hostile_text_stays_text_and_the_model_is_named(visit, model):
    text = f"  Read {HOSTILE} <!--<script> now.\n\nIt’s <b>“the”</b>  end &amp; 😀 of the story… "
    judged = replace(explain(model, text), id=HOSTILE, probabilities={HOSTILE: 0.9, "b": 0.1}, toward=HOSTILE)
    page = visit(views.page([judged, Explanation(HOSTILE, HOSTILE, "not English", model=HOSTILE)]))
    page.click("#unfold-all")
    assert page.text_content("#text") == text and page.text_content("#verdict") == f"{HOSTILE} (90.0%)"
    assert all(quoted in text for quoted in page.locator(".quoted").all_text_contents())
    assert f"Model: HERO ({model.recipe.variant} variant) trained on" in page.inner_text("header")
    page.select_option("#menu", index=1)
    assert (
        page.text_content("#verdict") == "no verdict (not English)" and page.text_content("#text") == HOSTILE
    )
    assert "does not seem to be in English" in page.inner_text("header") and HOSTILE in page.inner_text(
        "#model"
    )
    assert page.is_hidden("#tree") and page.is_hidden("#for") and page.is_visible("text=checks no facts")
    assert not page.locator("img").count()
    page.click("#text span")
    page.go_back()
    assert codes(page)


def test_an_explanation_shows_itself_in_a_notebook(visit, model):
    text = f"They hid {HOSTILE} from all of us, because it works."
    frame = visit(explain(model, text)._repr_html_()).frame_locator("iframe")
    expect(frame.locator("#text")).to_have_text(text)
    frame.locator("#unfold-none").click()
    expect(frame.locator(".row")).to_have_count(1)
