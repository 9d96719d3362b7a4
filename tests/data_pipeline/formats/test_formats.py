import json
import tarfile

import conllu
import nltk
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipeline.errors import InputError
from data_pipeline.formats import read_trees, write_tree
from data_pipeline.formats.brackets import write_brackets
from data_pipeline.formats.dis import read_dis
from data_pipeline.formats.records import read_record, write_record
from data_pipeline.formats.rs3 import read_rs3
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parser.canonical import canonical
from data_pipeline.parser.draft import Draft, Gap, Tokens
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from data_pipeline.tree import NodeType

parse = Parsing().parse
FORMATS = ["brackets", "conllu", "rs3", "dis"]
fragments = st.sampled_from(
    [
        *"()_!*#|=\\<>& \t\n\xa0\x85\x00.,",
        "-LRB-",
        "-U+0041-",
        "-",
        "<s>",
        "<P>",
        "EDU",
        "because",
        "she",
        "left",
    ]
)
words = st.lists(st.one_of(fragments, st.text(min_size=1, max_size=2)), min_size=1, max_size=3).map("".join)
documents = st.lists(
    st.tuples(words, st.sampled_from([Gap.NONE, Gap.SPACE, Gap.SPACE, Gap.BLANK_LINE])),
    min_size=1,
    max_size=25,
)
ARTICLE = "Bridge shut\n\nThe mayor, who (at last) spoke, said it won’t reopen. “It is unsafe,” she added."


def reread(text, form):
    ((_, source),) = read_trees(text, f".{form}")
    return parse([source])[0]


def discourse(tree):
    kept = tree.node_type >= NodeType.EDU
    return list(zip(tree.node_label[kept], tree.word_spans()[kept].tolist(), strict=True))


@pytest.mark.parametrize("form", FORMATS)
@given(documents)
def test_what_is_written_reads_back_whatever_the_tokens_hold(form, document):
    (tree,) = parse([Draft(Tokens.spaced(*zip(*document, strict=True)))])
    again = reread(write_tree(tree, form, "a"), form)
    assert write_brackets(again) == write_brackets(tree)
    assert again.words.tolist() == tree.words.tolist()
    if form == "conllu":
        assert again == tree


@given(documents)
def test_nltk_and_conllu_open_what_is_written(document):
    (tree,) = parse([Draft(Tokens.spaced(*zip(*document, strict=True)))])
    assert [
        tag for _, tag in nltk.Tree.fromstring(write_tree(tree, "brackets")).pos()
    ] == tree.tags().tolist()
    sentences = conllu.parse(write_tree(tree, "conllu", "a\nb"))
    assert [word["xpos"] for sentence in sentences for word in sentence] == tree.tags().tolist()
    assert all(sentence.to_tree().token["deprel"] == "root" for sentence in sentences)


def test_json_reads_back_with_its_text_and_blank_rows(tmp_path):
    (tree,) = parse([ARTICLE])
    lines = write_tree(tree, "json", "007", ARTICLE) + write_tree(None, "json", "blank", "", "blank text")
    first = json.loads(lines.splitlines()[0])
    assert [canonical(ARTICLE[start:end]).text for start, end in first["offsets"]] == first["words"]
    (tmp_path / "trees.jsonl").write_text(lines)
    (part,) = parse_in_parts(read_input(tmp_path / "trees.jsonl"))
    assert part.trees == [tree, None]
    assert part.rows[["id", "text"]].values.tolist() == [["007", ARTICLE], ["blank", ""]]


@pytest.mark.parametrize("form", FORMATS)
def test_a_tree_thousands_deep_needs_no_recursion(form):
    text = "(NS-elaboration (EDU (NN a)) " * 3000 + "(EDU (NN z))" + ")" * 3000
    tree = reread(text, "brackets")
    assert discourse(reread(write_tree(tree, form), form)) == discourse(tree)


@pytest.mark.parametrize("phrases", ["(NP (NN a) " * 2000 + ")" * 1999, "(NP" + " (NN a)" * 2000], ids=len)
def test_a_unit_of_any_depth_or_width_is_kept(phrases):
    text = f"(EDU {phrases}))".replace(" )", ")")
    assert write_brackets(reread(text, "brackets")) == text


def test_a_treebank_file_as_it_really_comes():
    text = """*x* a copyright banner *x*
    ( (S (NP-SBJ-1 (NNS Prices)) (VP (VBD began) (S (NP-SBJ (-NONE- *-1)) (VP (TO to) (VP (VB rise)
         (PRN (-LRB- -LRB-) (NP=2 (CD 1\\/2)) (-RRB- -RRB-)))))) (. .)) )
    ( (CODE <TURN>) )
    (ROOT\xa0 (INTJ (UH Oh)))"""
    ((_, source),) = read_trees(text, ".mrg")
    (tree,) = Parsing(units="sentence").parse([source])
    assert write_brackets(tree).split(" ", 1)[1] == (
        "(EDU (S (NP (NNS Prices)) (VP (VBD began) (S (VP (TO to) (VP (VB rise) "
        "(PRN (-LRB- -LRB-) (NP (CD 1/2)) (-RRB- -RRB-)))))) (. .))) (EDU (INTJ (UH Oh))))"
    )


def test_someone_elses_conllu_keeps_its_words_tags_and_heads():
    rows = [
        "1-2 Don't _ _ _ _ _ _ _ _",
        "1 Do _ _ VB _ 3 aux _ _",
        "2 n't _ _ RB _ 3 advmod _ _",
        "3 go _ _ XX _ 0 root _ _",
        "3.1 go _ _ _ _ _ _ _ _",
    ]
    ((name, source),) = read_trees(
        "# newdoc id = d1\n" + "\n".join(rows).replace(" ", "\t") + "\n\n", ".conllu"
    )
    (tree,) = parse([source])
    assert (name, source.tokens.text()) == ("d1", "Don't go")
    assert (tree.tags().tolist(), tree.heads.tolist()) == (["VB", "RB", "XX"], [2, 2, -1])


def test_relations_with_three_nuclei_or_two_satellites_become_binary():
    dis = """( Root (span 1 5) ( Satellite (leaf 1) (rel2par attribution) (text _!He said,_!) )
      ( Nucleus (span 2 4) (rel2par span) ( Nucleus (leaf 2) (rel2par List) (text _!a_!) )
        ( Nucleus (leaf 3) (rel2par List) (text _!(b)_!) )
        ( Nucleus (leaf 4) (rel2par List) (text _!c.<P>_!) ) )
      ( Satellite (leaf 5) (rel2par comment) (text _!Fine_!) ) )"""
    rs3 = """<?xml version="1.0" encoding="UTF-8"?><rst>
      <header><relations><rel name="List" type="multinuc"/></relations></header>
      <body><segment id="1" parent="9" relname="attribution">He said,</segment>
      <segment id="2" parent="9" relname="List">a</segment>
      <segment id="3" parent="9" relname="List">(b)</segment>
      <segment id="4" parent="9" relname="List">c.</segment>
      <segment id="5" parent="9" relname="comment">Fine</segment>
      <group id="9" type="multinuc"/></body></rst>"""
    expected = {(4, 9, "NN-List"), (3, 9, "NN-List"), (3, 10, "NS-comment"), (0, 10, "SN-attribution")}
    for found in (read_dis(dis), read_rs3(rs3)):
        assert found.tokens.words == ["He", "said", ",", "a", "(", "b", ")", "c", ".", "Fine"]
        assert set(zip(*found.relations, strict=True)) == expected


@pytest.mark.parametrize("form", FORMATS)
@settings(max_examples=150)
@given(st.data())
def test_a_damaged_file_gives_a_sound_tree_or_a_clear_error(form, data):
    text = write_tree(parse([ARTICLE])[0], form)
    start = data.draw(st.integers(0, len(text)))
    filler = data.draw(st.sampled_from(["", "(", ")", "\t", "\n", "9", "_", "-1", '"']))
    damaged = text[:start] + filler + text[start + data.draw(st.sampled_from([0, 1, 2, 9, 70, 300])) :]
    try:
        trees = parse([source for _, source in read_trees(damaged, f".{form}")])
    except InputError as error:
        assert str(error)
    else:
        assert all(tree is None or tree.check("the tree") is tree for tree in trees)


def conllu_of(*rows):
    return "".join(f"{number}\t{form}\t_\t_\tNN\t_\t{head}\tdep\t_\t_\n" for number, form, head in rows)


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".conllu", conllu_of((1, "", 0)), "word 1: its FORM is empty"),
        (".conllu", conllu_of((1, "a", 0), (2, "b", 3), (3, "c", 2)), "above word 2 form a cycle"),
        (".conllu", conllu_of((1, "a", "9" * 5000)), "not CoNLL-U|a head among them"),
        (".conllu", "# global.columns = WORD TAG\nword\t1\n", "not the usual ten"),
        (".conllu", conllu_of((1, "a", 0))[:-2] + "Tree=(EDU(N\0P*))\n", "control character"),
        (".brackets", "(EDU (N\x1bP (NN a)))", "tree 1: the label .* control character"),
        (".mrg", "(S (NN a))" + "(S (NN a) " * 501 + ")" * 501, "tree 2 is over 500 deep"),
        (".dis", "( Root (rel2par" + " " * 200_000, "line 1"),
        (".rs3", '<rst><segment id="1">a<segment id="2">b</segment></segment></rst>', "inside another"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_an_unsound_file_is_refused(suffix, text, message):
    with pytest.raises(InputError, match=message):
        read_trees(text, suffix)


def test_what_cannot_be_stored_or_written_is_not_read_into_a_tree():
    assert reread("(S (NN -U+D800-) (NN -U+0D800-) (NN -U+D7FF-))", "mrg").words.tolist() == [
        *("-U+D800-", "-U+0D800-", "\ud7ff")
    ]
    dis = "( Root ( Nucleus (rel2par span) (text _!a_!) ) ( Satellite (rel2par x\0y) (text _!b_!) ) )"
    assert reread(write_tree(reread(dis, "dis"), "rs3"), "rs3").node_label[-1] == "NS-x_y"


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_record_gives_a_sound_tree_or_a_clear_error(data):
    record = write_record(parse(["It fell. Oh"])[0])
    field = data.draw(st.sampled_from(list(record)))
    odd = st.sampled_from([None, -2, -1, 0, 1, 3, 2**40, float("nan"), "", "a b", "(", "\ud800", [], [0], {}])
    if data.draw(st.booleans()):
        record[field][data.draw(st.integers(0, len(record[field]) - 1))] = data.draw(odd)
    else:
        record[field] = data.draw(odd | st.just([[value] for value in record[field]]))
    try:
        tree = read_record(record, "row 1")
    except InputError as error:
        assert str(error).startswith("row 1: ")
    else:
        assert (
            tree is None or reread(write_tree(tree, "brackets"), "brackets").words.tolist() == record["words"]
        )


def test_gums_two_rst_formats_give_the_same_units_and_every_file_parses(real_data):
    with tarfile.open(real_data / "treebanks/gum.tar.gz") as archive:
        files = {
            member.name: archive.extractfile(member).read().decode() for member in archive if member.isfile()
        }
    names = [name.split("/")[-1].removesuffix(".dis") for name in files if "lisp_nary/" in name]
    assert len(names) > 250
    for name in names:
        dis, rs3 = (
            read_dis(files[f"gum/rst/lisp_nary/{name}.dis"], True),
            read_rs3(files[f"gum/rst/rstweb/{name}.rs4"], True),
        )
        assert np.array_equal(dis.unit_starts, rs3.unit_starts)
        assert sorted(dis.relations.label) == sorted(rs3.relations.label)
