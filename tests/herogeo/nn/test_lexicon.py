import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from herogeo.nn import lexicon as lexicon_module
from herogeo.nn.lexicon import Lexicon


def listed(bags):
    pairs = list(zip(bags.rows.tolist(), bags.weights.tolist(), strict=True))
    return [pairs[start:end] for start, end in zip(bags.edges, bags.edges[1:], strict=False)]


def test_a_bag_has_the_mean_of_the_pieces_then_the_form_and_the_shape():
    lexicon = Lexicon(["[UNK]", "dam", "##s", "cafe"], pieces=True, forms=["Dams", "café"], shapes=["Xxx"])
    assert listed(lexicon.bags(["Dams", "cafe\u0301", "?"])) == [
        [(1, 0.5), (2, 0.5), (4, 1), (6, 1)],
        [(3, 1), (5, 1)],
        [(0, 1)],
    ]


def test_a_whole_word_is_looked_up_as_written_and_then_in_lower_case():
    lexicon = Lexicon(["us", "US"], pieces=False)
    assert listed(lexicon.bags(["US", "them", "Us"])) == [[(1, 1)], [], [(0, 1)]]


@given(st.lists(st.text("abA1é", max_size=4), max_size=8), st.booleans())
def test_a_bag_does_not_depend_on_the_other_words_or_on_pickling(words, pieces):
    lexicon = Lexicon(["[UNK]", "a", "##b", "ab"], pieces, forms=["A", "ab"], shapes=["x", "dd"])
    alone = [listed(lexicon.bags([word]))[0] for word in words]
    assert listed(pickle.loads(pickle.dumps(lexicon)).bags(iter(words))) == alone


@pytest.mark.parametrize(("most", "added"), [(9, ["a", "b", "é"]), (3, ["a", "é"])])
def test_extending_adds_the_commonest_forms_of_two_documents_and_keeps_old_rows(monkeypatch, most, added):
    monkeypatch.setattr(lexicon_module, "_MOST_FORMS", most)
    old = Lexicon(["the"], pieces=False, forms=["z"], shapes=["dd"])
    new = old.extended([["z", "b", "a", "é", "e\u0301"], ["z", "a", "b", "é"], ["z", "é", "Once", "Once"]])
    assert new.settings["forms"] == ["z", *added]
    assert new.settings["shapes"] == ["dd", "x"]
    np.testing.assert_array_equal(new.rows_of(old), [0, 1, 2 + len(added)])
