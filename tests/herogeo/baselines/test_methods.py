from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

import herogeo
from data_pipeline.corpus import read_corpus
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parser.canonical import canonical
from herogeo.baseline_table import BASELINES
from herogeo.baselines import hclf
from herogeo.baselines.estimators import logits_of
from herogeo.learning.method import Task
from herogeo.model.inputs import as_documents
from herogeo.model.methods import method_of

ODD_TEXTS = ["Wow", "Zxqv qqq!", 'They said "no".\n\nSee https://example.org, because it rained. ' * 20]
SAME_TO_A_READER = (
    'He said "the people lie" - wow & more.\n\nOfficials don\'t know.',
    "<p>He said  “the  people\u00a0<b>lie</b>” — wow &amp; more.</p><p>Offi\u200bcials don’t\nknow.</p>",
)


def validated_on_itself(documents, labels):
    twice = documents.take(np.tile(np.arange(len(documents)), 2))
    parts = np.repeat(["train", "validation"], len(documents))
    return replace(twice, rows=twice.rows.assign(split=parts, label=[*labels] * 2))


def parsed(texts):
    (part,) = parse_in_parts(as_documents(texts), workers=1)
    return part


@pytest.fixture(scope="module")
def documents(corpus):
    """A part of the sample, with a third class."""
    part = read_corpus(corpus).take(np.arange(0, 168, 7))
    return validated_on_itself(part, part.rows["label"].where(np.arange(len(part)) % 3 > 0, "other"))


@pytest.fixture(scope="module")
def new(corpus):
    return parsed([*ODD_TEXTS, *read_corpus(corpus).rows["text"][1:4]])


@pytest.fixture(scope="module")
def styled():
    """Distinct random texts in three styles, which differ in their words, lengths and punctuation."""
    styles = {
        "formal": ("government officials announced additional emergency measures yesterday", "{}."),
        "quoting": ("witness heard noise near harbor after dark", 'He said "{}".'),
        "shouting": ("wow big bad lie scam fake now", "{}!"),
    }
    random = np.random.default_rng(0)
    labels = [*styles] * 22
    texts = []
    for words, sentence in map(styles.get, labels):
        choices = [*words.split(), "the", "people", "city"]
        texts.append(" ".join(sentence.format(" ".join(random.choice(choices, 7))) for _ in range(2)))
    part = parsed(texts)
    split = np.repeat(["train", "validation", "test"], [30, 12, 24])
    return replace(part, rows=part.rows.assign(label=labels, split=split))


@pytest.fixture
def recipe(method, request):
    """Makes the method's recipe, with a tiny local encoder in the place of one from the hub."""
    leaves = request.getfixturevalue("tiny_transformer") if "leaves" in BASELINES[method].paper else None
    return partial(herogeo.recipe, method=method, leaves=leaves)


@pytest.mark.parametrize("method", BASELINES)
def test_a_baseline_learns_saves_loads_and_scores_each_text_alone(recipe, styled, new, tmp_path):
    is_test = styled.rows["split"] == "test"
    model = herogeo.train(styled.where(~is_test), recipe(dim=20, epochs=15, lr=0.01, batch_size=10))
    predicted = np.array(model.classes)[model.method.scores(styled.where(is_test)).argmax(axis=1)]
    # Guessing gets a third right. The `news` features cannot tell the two styles without quotes apart.
    assert np.mean(predicted == styled.rows["label"][is_test]) >= (
        0.6 if model.recipe.method == "news" else 0.85
    )
    plain, odd = (model.method.scores(parsed([text])) for text in SAME_TO_A_READER)
    np.testing.assert_allclose(plain, odd, atol=1e-6)
    model.save(tmp_path / "model")
    loaded = herogeo.load(tmp_path / "model")
    alone = [loaded.method.scores(new.take(np.array([place])))[0] for place in range(len(new))]
    together = model.method.scores(new)
    assert together.shape == (len(new), 3) and np.isfinite(together).all()
    np.testing.assert_allclose(alone, together, atol=1e-4)
    np.testing.assert_allclose(loaded.predict_proba(ODD_TEXTS[:1]).sum(), 1)


@pytest.mark.parametrize("method", BASELINES)
def test_two_texts_of_one_word_are_enough(recipe):
    tiny = parsed(["Hello", "Goodbye"])
    model = herogeo.train(validated_on_itself(tiny, "ab"), recipe(dim=5, epochs=1))
    assert np.isfinite(model.method.scores(tiny)).all()


def test_tfidf_is_the_plain_scikit_learn_pipeline(documents, new):
    model = herogeo.train(documents, herogeo.recipe(method="tfidf"))
    words = TfidfVectorizer(
        lowercase=False, token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), min_df=2, sublinear_tf=True
    )
    rows = documents.rows.query("split == 'train'")
    plain = make_pipeline(words, LinearSVC(class_weight="balanced", random_state=0))
    expected = plain.fit([canonical(text).text for text in rows["text"]], rows["label"]).decision_function(
        [canonical(text).text for text in new.rows["text"]]
    )
    np.testing.assert_allclose(model.method.scores(new), expected, atol=1e-6)


@pytest.mark.parametrize("name", hclf.classifiers(0, 5))
def test_any_of_hclfs_classifiers_saves_and_needs_no_centring(name, documents, new, tmp_path, monkeypatch):
    candidates = hclf.classifiers
    monkeypatch.setattr(hclf, "classifiers", lambda *given: {name: candidates(*given)[name]})
    model = herogeo.train(documents, herogeo.recipe(method="hclf"))
    assert model.training["classifier"] == name
    model.save(tmp_path / "model")
    scores = herogeo.load(tmp_path / "model").method.scores(new)
    np.testing.assert_allclose(scores, model.method.scores(new))
    if name in ("SVM", "k-nearest neighbours"):  # the others draw lots, or stop at a tolerance
        train = documents.where(documents.rows["split"] == "train")
        scaled = model.method.estimator[:-1].transform
        fitting, unseen = (scaled(list(part.parsed_trees())).toarray() for part in (train, new))
        centre, gold = fitting.mean(axis=0), pd.factorize(train.rows["label"], sort=True)[0]
        centred = candidates(0, len(train))[name].fit(fitting - centre, gold)
        np.testing.assert_allclose(scores, logits_of(centred, unseen - centre), atol=1e-3)


def test_a_file_cannot_bring_types_of_its_own(documents, tmp_path):
    model = herogeo.train(documents, herogeo.recipe(method="news"))
    model.method.estimator.steps.insert(0, ("foreign", FunctionTransformer(print)))
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match=r"builtins\.print"):
        herogeo.load(tmp_path / "model")


def test_a_tree_that_points_outside_itself_is_refused(documents, tmp_path):
    model = herogeo.train(documents, herogeo.recipe(method="dgw-forest"))
    model.method.estimator[-1].estimators_[3].tree_.children_left[0] = 10**6
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="damaged"):
        herogeo.load(tmp_path / "model")


@pytest.mark.parametrize("method", ["tfidf", "hclf"])
def test_a_spare_validation_part_is_scored_unseen_and_then_learned_from(method, documents):
    recipe = herogeo.recipe(method=method)
    parts = documents.take(slice(0, 18)), documents.take(slice(18, 24))
    task = Task(*parts, ["fake", "other", "real"], recipe)
    plain, _ = method_of(recipe).fit(task)
    refitted, report = method_of(recipe).fit(replace(task, validation_is_spare=True))
    np.testing.assert_allclose(report["logits"], plain.scores(task.validation))
    whole = documents.take(slice(0, 24))
    expected = clone(plain.estimator).fit(plain.inputs(whole, recipe), task.gold(whole))
    np.testing.assert_allclose(refitted.scores(whole), logits_of(expected, plain.inputs(whole, recipe)))
