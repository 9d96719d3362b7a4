import html
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.parser.canonical import canonical, is_blank
from data_pipeline.parser.tokens import draft
from data_pipeline.parsing import Parsing

ARTICLE = (
    "Ferry Returns\n\n"
    "“It’s a well-known route,” the mayor said — twice — on Friday… The café’s owner & her "
    "neighbours didn’t agree, and Tarnwick Council will vote on 3–4 May.\n\n"
    "Fares stay at £5, says Ms. Orrel of Tarnwick Harbour, until the Northern Ferry Company decides."
)
STRAIGHT = str.maketrans("“”’", '""\'')
UNSEEN_CHANGES = {
    "straight quotes": lambda text: text.translate(STRAIGHT),
    "typewriter": lambda text: text.replace("“", "``").replace("”", "''").replace("—", "--"),
    "hyphens": lambda text: text.replace("—", "-").replace("–", "-").replace("…", "..."),
    "entities": lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode(),
    "escaped twice": lambda text: html.escape(html.escape(text.translate(STRAIGHT))),
    "double spaces": lambda text: text.replace(" ", "  "),
    "other spaces": lambda text: (
        text.replace(" the", "\xa0the").replace(" on", "\u2009on").replace(" a", "\ta")
    ),
    "zero width": lambda text: "\ufeff" + text.replace("e", "e\u200b").replace("a", "\xada"),
    "paragraph tags": lambda text: "".join(f'<p class="a">{part}</p>' for part in text.split("\n\n")),
    "inline tags": lambda text: text.replace("mayor", "<a href='/a?b=c'><B>mayor</B></a><!-- x -->"),
    "rarer tags": lambda text: f'<?xml version="1"?><picture><amp-img src="a"></amp-img></picture>{text}',
    "narrow": lambda text: "\n\n".join(textwrap.fill(part, 35) for part in text.split("\n\n")),
    "script": lambda text: f"<script>if (a < b) go()</script>{text}",
    "single line breaks": lambda text: text.replace("\n\n", "\n"),
    "colours": lambda text: text.replace("mayor", "\x1b[32mmayor\x1b[0m"),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "wrapped": lambda text: "\n\n".join(textwrap.fill(part, 45) for part in text.split("\n\n")),
    "decomposed": lambda text: text.replace("é", "e\u0301"),
    "mojibake": lambda text: text.replace("’", "â€™"),
}


@pytest.mark.parametrize("change", UNSEEN_CHANGES)
def test_what_no_reader_sees_does_not_change_the_tree(change):
    clean, changed = Parsing().parse([ARTICLE, UNSEEN_CHANGES[change](ARTICLE)])
    assert changed.respaced() == clean.respaced()
    assert clean.respaced().text() == canonical(ARTICLE).text


@pytest.mark.parametrize("text", ["a < b", "I <3 it > you", "if a <b and c> d", "AT&T; R&D", "<name> says"])
def test_what_only_looks_like_markup_stays(text):
    assert canonical(text).text == text


@pytest.mark.parametrize("link", ["example.org/?a=1&b=2", "t.co/a--b", "example.org?a=1", "www.a.org/x_y"])
def test_a_link_is_one_word(link):
    assert draft(f"See {link}.").tokens.words == ["See", link, "."]


def test_offsets_point_into_the_text_as_given():
    text = "<p>It&#39;s&nbsp;“la\u200bte…”</p>"
    assert [text[start:end] for start, end in draft(text).tokens.offsets] == [
        *("It", "&#39;s", "“", "la\u200bte", "…", "”")
    ]


def test_a_text_with_nothing_to_see_is_blank():
    assert is_blank("<p>&nbsp;\u200b</p>") and not is_blank("<3")
    assert Parsing().parse(["<br>"]) == [None]


@given(
    st.lists(st.sampled_from([*"a B.<>&;#-`\n\r“é\u0301\u200b\xa0…", "<p>", "&amp;", "</b>"])).map("".join)
)
def test_origins_are_in_order_and_spaces_are_single(text):
    found = canonical(text)
    assert len(found.origins) == len(found.text)
    assert sorted(found.origins[:, 0]) == list(found.origins[:, 0])
    assert found.text == found.text.strip() and "  " not in found.text and "\n\n\n" not in found.text
