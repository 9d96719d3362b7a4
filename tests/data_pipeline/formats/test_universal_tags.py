import io

import pytest
from udtools.validator import Validator

from data_pipeline.formats import read_trees, write_tree
from data_pipeline.formats.universal_tags import universal_tag
from data_pipeline.parser.draft import Draft, Gap, Tokens
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input


def complaints(text, level, tmp_path):
    (file := tmp_path / "trees.conllu").write_text(text, "utf-8")
    state = Validator("en", level, output=(output := io.StringIO())).validate_files([str(file)])
    return "" if state.passed() else output.getvalue()


def test_the_official_validator_accepts_the_format_of_any_text(tmp_path):
    decomposed = Draft(Tokens.spaced(["cafe\u0301", "\ufffd", "\u0301"], [Gap.SPACE, Gap.SPACE, Gap.NONE]))
    trees = Parsing().parse([*read_input("sample").rows["text"][:10], "a_b | = \0 #", decomposed])
    text = "".join(write_tree(tree, "conllu", f"fake/a {number}.txt") for number, tree in enumerate(trees))
    assert complaints(text, 2, tmp_path) == ""
    assert [tree.words.tolist() for _, tree in read_trees(text, ".conllu")] == [
        [*tree.words] for tree in trees
    ]


def test_it_accepts_a_sound_parse_at_its_strictest(tmp_path):
    (tree,) = Parsing().parse(["The mayor said that the bridge is not safe. It will close to cars in May."])
    assert complaints(write_tree(tree, "conllu", "a"), 5, tmp_path) == ""


@pytest.mark.parametrize(
    "case",
    [
        "is VBZ cop AUX",
        "is VBZ root VERB",
        "was VBD aux:pass AUX",
        "that IN mark SCONJ",
        "to TO case ADP",
        "to TO mark PART",
        "n't RB advmod PART",
        "this DT nsubj PRON",
        "- HYPH cc CCONJ",
        "x UNKNOWN dep X",
    ],
)
def test_the_relation_settles_what_the_tag_leaves_open(case):
    *arguments, expected = case.split()
    assert universal_tag(*arguments) == expected
