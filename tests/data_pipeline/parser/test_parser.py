import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.documents import Documents
from data_pipeline.formats.brackets import write_brackets
from data_pipeline.jobs import preprocess
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parser import discourse, parser
from data_pipeline.parser.assemble import assemble
from data_pipeline.parser.canonical import canonical, is_blank
from data_pipeline.parser.tokens import draft, tokenize
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from data_pipeline.tree import NodeType, Spans

parse = Parsing().parse
fragments = st.sampled_from(
    [*" \n\r\t.,'’-@#()\u200d\xa0\x1c", "The ", "n't", "http://", "U.S.", "cannot", "9", "👍🏽"]
)
texts = st.lists(st.one_of(fragments, st.text(max_size=4)), max_size=30).map("".join)


def units(tree):
    return [
        " ".join(tree.words[start:end]) for start, end in tree.word_spans()[tree.node_type == NodeType.EDU]
    ]


def assert_whole(tree, text):
    tree.check("the tree")
    assert "".join(tree.words) == "".join(canonical(text).text.split())
    assert (np.diff([0, *tree.offsets.ravel(), len(text)]) >= 0).all()
    if canonical(text).text == text:
        assert [text[start:end] for start, end in tree.offsets] == list(tree.words)
    relations = np.flatnonzero(tree.node_type == NodeType.RELATION)
    assert (np.bincount(tree.parent[:-1])[relations] == 2).all()
    for start, end in tree.sentences():
        heads = tree.heads[start:end]
        assert (heads == -1).sum() == 1 and ((heads == -1) | (heads >= start) & (heads < end)).all()


@pytest.mark.parametrize(
    "tokens",
    [
        "Dr.| Vale| wo|n’t| visit| the| U.S.| in| 2031|.",
        "“|It|'s| a| well|-|known|,| non-toxic| e-mail|,|”| she| said|—|twice|...",
        "@ferry_fan| #Tarnwick| see| https://example.org/a?b=1|,| or| mail| me@example.org|!!",
        "(|$|1,200.50|)| 40|%| of| COVID-19| cases| 👍🏽|👩\u200d🔬| :)",
        "I| can|not| go|,| do|nt| ask|.|Then| the| dogs|'| bowls",
    ],
)
def test_tokens(tokens):
    assert tokenize(tokens.replace("|", "")).words == [token.strip() for token in tokens.split("|")]


@given(texts)
def test_every_character_but_spaces_ends_up_in_one_leaf(text):
    (tree,) = parse([text])
    if not is_blank(text):
        assert_whole(tree, text)
    else:
        assert tree is None


ODD_TEXTS = {
    "one word": "Hello",
    "punctuation": "?!… --- ***",
    "odd spaces": "a\xa0b\u2003c\u3000d\u1680e\u2029f\x0cg",
    "controls": "\0a\x07 \x1b[31mred\x1b[0m\x7f\x9b",
    "zero width": "a\u200b\u200d\ufeff\u2060\xad",
    "marks alone": "\u0301\u0301 \u202e\ufe0f",
    "other scripts": "政府隐瞒了真相。 الحكومة تخفي الحقيقة. सरकार सच छिपा रही है। Ελλάδα",
    "html": '<div class="a"><p>It&#39;s&nbsp;late.<br/></p><script>x = 1 < 2;</script>',
    "half an emoji": "cut \ud83d",
    "the longest word": "x" * 2_000_000,
}


@pytest.mark.parametrize("kind", ODD_TEXTS)
def test_any_text_parses(kind):
    assert_whole(parse([ODD_TEXTS[kind]])[0], ODD_TEXTS[kind])


def test_a_plain_sentence():
    (tree,) = parse(["The council closed the bridge because it was unsafe."])
    assert " ".join(tree.tags()) == "DT NN VBD DT NN IN PRP VBD JJ ."
    assert units(tree) == ["The council closed the bridge", "because it was unsafe ."]
    assert tree.node_label[-1] == "NS-causal"
    assert "(NP (DT The) (NN council)) (VP (VBD closed) (NP (DT the) (NN bridge)))" in write_brackets(tree)
    assert tree.heads[:5].tolist() == [1, 2, -1, 4, 2]
    assert tree.dependencies[:5].tolist() == ["det", "nsubj", "root", "det", "obj"]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\n\n"])
def test_a_headline_and_paragraphs(line_break):
    lines = ["Officials Deny Report", "Mr. Orrel spoke on Friday. He gave no date.", "The inquiry goes on"]
    (tree,) = parse([line_break.join(lines)])
    assert tree.words[tree.sentence_starts].tolist() == ["Officials", "Mr.", "He", "The"]
    assert tree.words[tree.paragraph_starts].tolist() == ["Officials", "Mr.", "The"]


def test_an_abbreviation_may_or_may_not_end_a_sentence():
    (tree,) = parse(["The U.S. Senate met at 3 p.m. Critics were not convinced."])
    assert tree.words[tree.sentence_starts].tolist() == ["The", "Critics"]


def test_a_wrapped_line_does_not_end_a_sentence():
    (tree,) = parse(
        ["The board said that the ferry would make four crossings a\nday from November. It gave no reason."]
    )
    assert tree.words[tree.sentence_starts].tolist() == ["The", "It"]


def test_sentence_units():
    (tree,) = Parsing(units="sentence").parse(
        ["She left because it rained. He stayed, although it was late."]
    )
    assert units(tree) == ["She left because it rained .", "He stayed , although it was late ."]


def test_given_tokens_and_edus_are_kept():
    (tree,) = parse([draft("A well-known cook left\nand\nnobody noticed. Really", ["tokens", "edus"])])
    assert units(tree) == ["A well-known cook left", "and", "nobody noticed. Really"]


def test_a_tree_is_the_same_alone_in_a_batch_and_on_workers(monkeypatch):
    documents = read_input("sample")
    together = parse(list(documents.rows["text"]))
    assert [parse([text])[0] for text in documents.rows["text"][:40]] == together[:40]
    monkeypatch.setattr(preprocess, "_PART_CHARACTERS", 5000)
    assert [tree for part in parse_in_parts(documents, workers=2) for tree in part.trees] == together


def test_a_long_report_and_a_long_sentence_lose_no_word():
    report = "\n\n".join(read_input("sample").rows["text"])
    sentence = " and ".join(["the old ferry crossed"] * 400)
    trees = parse([report, draft(sentence, ["sentences"]), "x" * 50_000, "a." * 3000])
    for tree, text in zip(trees, [report, sentence, "x" * 50_000, "a." * 3000], strict=True):
        assert_whole(tree, text)
    assert len(trees[1].sentence_starts) == 1


def test_a_text_past_the_limit_keeps_its_row(monkeypatch, caplog):
    monkeypatch.setattr(preprocess, "LONGEST_TEXT", 30)
    rows = pd.DataFrame({"id": ["short", "long", "blank"], "text": ["It rained.", "word " * 7, " \n"]})
    (part,) = parse_in_parts(Documents("rows", rows))
    assert part.rows["status"].tolist() == ["ok", "longer than 30 characters", "blank text"]
    assert [tree is None for tree in part.trees] == [False, True, True]
    assert "not parsed: long" in caplog.text and "not parsed: blank" in caplog.text


def test_a_phrase_that_crosses_a_unit_is_shared_out():
    tags = np.array(["PRP", "VBD", "PRP", "VBD"], object)
    phrases = Spans.of([(0, 1, "NP"), (2, 4, "S"), (2, 4, "SBAR"), (1, 4, "VP"), (0, 4, "S")])
    ((parent, _, label),) = assemble(tags, phrases, np.array([0, 2]), Spans.of([(0, 4, "SN-attribution")]))
    assert " ".join(filter(None, label)) == "PRP NP VBD VP S EDU PRP VBD S SBAR EDU SN-attribution"
    assert parent.tolist() == [1, 2, 6, 4, 5, 6, 7, 15, 9, 12, 11, 12, 13, 14, 15, -1]


@given(texts, st.booleans())
def test_each_token_stands_at_its_offsets(text, at_spaces):
    tokens = tokenize(text + "\0", at_spaces)
    assert [(text + "\0")[start:end] for start, end in tokens.offsets] == tokens.words


def test_charts_taken_a_few_at_a_time_give_the_same_trees(monkeypatch):
    articles = list(read_input("sample").rows["text"][:8])
    together = parse(articles)
    monkeypatch.setattr(discourse, "_CELLS_AT_ONCE", 50)
    assert parse(articles) == together


@pytest.mark.parametrize("given", [[], ["edus"], ["sentences"]])
@pytest.mark.parametrize("unit", ["edu", "sentence"])
def test_a_document_in_volumes_is_one_tree_over_the_same_units(monkeypatch, given, unit):
    text = "It fell because it rained. " * 3 + "\nShe left, and he stayed " * 2 + "so that we won, " * 120
    source = draft(text, given)
    (whole,) = Parsing(units=unit).parse([source])
    monkeypatch.setattr(parser, "_PASS_WORDS", 10)
    monkeypatch.setattr(parser, "_VOLUME_EDUS", 4)
    (tree,) = Parsing(units=unit).parse([source])
    tree.check("the tree")
    assert units(tree) == units(whole) and len(tree) == len(whole)
