import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import herogeo
from data_pipeline.parsing import Parsing
from herogeo import HeroClassifier, HeroEmbedder
from herogeo.hero.classifier import Hero
from herogeo.interop.tree_cache import CACHE, TreeCache
from herogeo.model.inputs import as_documents

THINGS = ["dam", "bridge", "school", "harbour", "library", "road", "clinic", "market", "mill", "farm"]
TEXTS = [
    text
    for thing in THINGS
    for text in (f"The council said that the {thing} will open in May.", f"WOW! They hide this {thing}!")
]
LABELS, GROUPS = ["real", "fake"] * len(THINGS), np.repeat(THINGS, 2)
GERMAN = "Die Schulen bleiben heute geschlossen, weil es in der Nacht sehr stark geschneit hat."
small = partial(HeroClassifier, variant="unified", dim=10, epochs=3, batch_size=4, lr=0.02)


@pytest.fixture(scope="module")
def fitted():
    return small().fit(TEXTS, LABELS)


@pytest.fixture
def parsed(monkeypatch):
    texts, parse = [], Parsing.parse
    monkeypatch.setattr(Parsing, "parse", lambda self, some: texts.extend(some) or parse(self, some))
    CACHE.clear()
    return texts


@pytest.mark.parametrize("kind", [HeroClassifier, HeroEmbedder])
@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_get_params_invariance",
        "check_set_params",
        "check_mixin_order",
        "check_valid_tag_types",
    ],
)
def test_scikit_learns_checks_that_need_no_numeric_input(kind, check):
    getattr(estimator_checks, check)(kind.__name__, kind())


def test_it_learns_and_survives_pickling_and_cloning(fitted):
    new = ["WOW! They hide this ferry!", "The council said that the ferry will open in May."]
    assert fitted.predict(new).tolist() == ["fake", "real"] and fitted.classes_.tolist() == ["fake", "real"]
    np.testing.assert_allclose(fitted.predict_proba(new), fitted.model_.predict_proba(new), atol=1e-6)
    for other in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(iter(TEXTS), LABELS)):
        assert np.array_equal(other.predict_proba(new), fitted.predict_proba(new))
    with pytest.raises(NotFittedError):
        clone(fitted).predict(new)


def test_settings_left_at_none_are_the_recipes():
    assert HeroClassifier()._recipe() == herogeo.recipe()
    own = HeroClassifier("paper", lr=0.5, settings={"clip": 1}, random_state=3)
    assert own._recipe() == herogeo.recipe("paper", lr=0.5, clip=1, seed=3)


@pytest.mark.parametrize(
    ("names", "dtype"), [([10, 9], "Int64"), ([True, False], object), ("ba", "category")]
)
def test_pandas_input_and_any_kind_of_label(names, dtype):
    frame = pd.DataFrame({"body": TEXTS}, index=range(len(TEXTS), 0, -1))
    labels = pd.Series(list(names) * len(THINGS), dtype=dtype)
    classifier = small().fit(frame, labels)
    assert classifier.classes_.tolist() == sorted(names)
    assert classifier.predict(frame["body"]).tolist() == labels.tolist()


def test_a_search_with_groups_parses_each_text_once(parsed, monkeypatch):
    def checked(task, fit=Hero.fit):
        assert not set(task.train.rows["group"]) & set(task.validation.rows["group"])
        return fit(task)

    monkeypatch.setattr(Hero, "fit", checked)
    tree_alone = small(settings={"ngrams": False})
    search = GridSearchCV(tree_alone, {"lr": [1e-9, 0.02]}, cv=GroupKFold(2), scoring="neg_log_loss")
    # Without metadata routing, `groups` goes to the folds alone.
    with sklearn.config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(groups=True)
        search.set_params(error_score="raise").fit(TEXTS, LABELS, groups=GROUPS)
    assert search.best_params_ == {"lr": 0.02} and sorted(parsed) == sorted(TEXTS)


def test_the_embedder_in_a_pipeline(model, model_folder, parsed):
    frame = pd.DataFrame({"body": TEXTS, "length": map(len, TEXTS)})
    columns = make_column_transformer((HeroEmbedder(model_folder), "body"))
    pipeline = make_pipeline(columns, LogisticRegression())
    assert cross_val_score(pipeline, frame, LABELS, groups=GROUPS, cv=GroupKFold(2)).min() > 0.8
    assert sorted(parsed) == sorted(TEXTS)
    table = clone(HeroEmbedder(model)).set_output(transform="pandas").fit_transform(frame[["body"]][5:])
    np.testing.assert_allclose(table, model.embed(TEXTS[5:]), atol=1e-6)
    assert table.columns[1] == "heroembedder1" and table.index[0] == 5


def test_a_blank_or_foreign_text_gets_an_answer_that_says_nothing(fitted, model):
    assert fitted.predict_proba([TEXTS[0], " ", None, GERMAN])[1:].tolist() == [[0.5, 0.5]] * 3
    embedder = HeroEmbedder(model).fit()
    assert embedder.transform(["Oh.", np.nan]).any(axis=1).tolist() == [True, False]
    assert fitted.predict([]).shape == (0,) and len(embedder.transform([])) == 0


def test_two_texts_are_enough_to_fit(caplog):
    assert small(epochs=10).fit([*TEXTS[:2], ""], [1, 0, 0]).predict(TEXTS[:2]).tolist() == [1, 0]
    assert "left out of training: text 2" in caplog.text and "too few" in caplog.text


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (TEXTS, LABELS[1:], "inconsistent numbers"),
        (TEXTS[:2], ["a", None], "no label for text 1"),
        (TEXTS[:2], [0.5, 1.5], "continuous"),
        (TEXTS[:4], ["a"] * 4, "one class"),
        ([*TEXTS[:2], ""], list("abc"), "class c has no usable text"),
        (np.ones((2, 2)), [0, 1], "one column"),
        ([1, 2], [0, 1], "not a string"),
        ("ab", [0, 1], "list of texts"),
    ],
)
def test_bad_input_is_refused(texts, labels, message):
    with pytest.raises(ValueError, match=message):
        small().fit(texts, labels)


def test_the_cache_keeps_the_latest_trees_within_its_bound(parsed):
    trees = Parsing().parse(TEXTS[:3])
    cache = TreeCache(len(trees[0]) + len(trees[2]))
    parsed.clear()
    for rows in ([0, 1, 0], [0], [2], [2, 0], [1]):
        found = cache.parsed(as_documents(TEXTS[row] for row in rows), Parsing())
        assert found.trees == [trees[row] for row in rows] and cache.trees.currsize <= cache.trees.maxsize
    assert parsed == [*TEXTS[:3], TEXTS[1]]
