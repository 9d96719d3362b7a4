import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.documents import Documents
from data_pipeline.jobs.preprocess import with_split
from data_pipeline.readers import read_input
from data_pipeline.splits import families, make_folds, make_hold_out, make_split, report_leaks
from data_pipeline.splits.copies import has_near_copy, signatures
from data_pipeline.splits.giveaways import giveaways


def test_each_class_is_shared_out_70_10_20():
    rows = pd.DataFrame({"text": map(str, range(1000)), "label": ["a"] * 900 + ["b"] * 100})
    counts = pd.crosstab(rows["label"], make_split(rows))
    assert counts[["train", "validation", "test"]].values.tolist() == [[630, 90, 180], [70, 10, 20]]


def test_a_few_large_groups_still_reach_every_part():
    rows = pd.DataFrame({"text": map(str, range(160)), "group": [str(n // 20) for n in range(160)]})
    rows["label"] = rows["group"].astype(int) % 2
    counts = pd.crosstab(rows["label"], make_split(rows))
    assert counts[["train", "validation", "test"]].values.tolist() == [[40, 20, 20]] * 2


def test_the_seed_decides():
    rows = pd.DataFrame({"text": map(str, range(100))})
    assert list(make_split(rows, seed=1)) == list(make_split(rows, seed=1)) != list(make_split(rows, seed=2))


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 40), st.booleans()), min_size=1, max_size=60))
def test_no_text_and_no_group_crosses_the_split(records):
    rows = pd.DataFrame(records, columns=["number", "group", "label"]).astype(str)
    rows["text"] = [f"Text  {n} " if i % 2 else f"text {n}" for i, n in enumerate(rows["number"])]
    rows["split"] = make_split(rows)
    assert (
        rows.groupby("number")["split"].nunique().max() == rows.groupby("group")["split"].nunique().max() == 1
    )


def test_a_given_split_that_leaks_is_reported(caplog):
    report_leaks(
        pd.DataFrame({"text": ["a", "A ", "b"], "group": ["", "", "g"], "split": ["train", "test", "test"]})
    )
    assert caplog.messages == ["1 of 2 test documents are copies or near copies of a training one"]


def articles(generator, count, length=200):
    return generator.integers(5000, size=(count, length))


def edited(words, generator):
    """With one word in twenty replaced."""
    return np.where(generator.random(words.shape) < 0.05, generator.integers(5000, size=words.shape), words)


def as_texts(words):
    return [" ".join(f"w{word}" for word in row) for row in words.tolist()]


def test_a_signature_is_the_same_in_every_release_and_any_typography():
    plain, typeset = (
        'He said "no" & left for good.',
        "<p>HE  said “no” &amp;\nleft for go\u200bod</p> https://t.co/x",
    )
    assert (
        signatures([plain, typeset])
        == ["Tw0jVEyZfFez45ozzH6dhu8XqNm+wtNoMKuV2RaP4sKpGn0qmCXdfxFQYY2whQkDERzYA5WjLGa7"] * 2
    )


def test_short_and_wordless_texts_are_not_taken_for_one_another():
    texts = [*map(str, range(2000)), "!!!", "???", "https://a.org/1", "https://a.org/2"]
    assert len(set(families(pd.DataFrame({"text": texts})))) == len(texts)


@pytest.mark.parametrize("seed", range(3))
def test_edited_copies_stay_on_one_side_of_every_split(seed):
    generator = np.random.default_rng(seed)
    originals = articles(generator, 60)
    texts = as_texts(np.concatenate([originals, edited(originals, generator), edited(originals, generator)]))
    rows = pd.DataFrame({"text": texts, "label": np.tile(generator.integers(2, size=60), 3)})
    # The copies of one text also tie two groups together.
    grouped = rows.assign(group=np.where(rows.index % 60 < 9, rows.index.astype(str), ""))
    for sides in (make_split(rows, seed), make_folds(grouped, 5, seed), make_hold_out(rows, seed)):
        assert (sides.reshape(3, 60) == sides[:60]).all() and len(set(sides)) > 1
    assert len(set(families(rows))) == 60
    assert (
        has_near_copy(signatures(texts[60:120]), signatures(texts[:30])).tolist()
        == [True] * 30 + [False] * 30
    )


def test_a_chain_of_templated_posts_does_not_merge_the_corpus():
    words = np.arange(1000)[:, None] + np.arange(30)
    rows = pd.DataFrame({"text": as_texts(words)})
    assert 10 < np.bincount(families(rows)).max() <= 100
    assert pd.Series(make_split(rows)).value_counts(normalize=True)["train"] == pytest.approx(0.7, abs=0.1)


def test_wire_stories_do_not_merge_all_publishers():
    generator = np.random.default_rng(0)
    stories = articles(generator, 20)
    texts = as_texts(np.concatenate([stories, edited(stories, generator), articles(generator, 80)]))
    groups = np.concatenate([np.arange(20), np.arange(1, 21) % 20, np.arange(80) % 20]).astype(str)
    family = families(pd.DataFrame({"text": texts, "group": groups}))
    assert np.bincount(family).max() <= 40 and pd.Series(family).groupby(groups).nunique().max() == 1


def test_a_column_that_gives_the_label_away_is_kept_apart(caplog):
    number = np.arange(200)
    columns = {"site": number % 20, "url": number, "weekday": number % 7, "rating": number % 4}
    rows = pd.DataFrame({"id": number, "text": number, "label": number % 2, **columns}).astype(str)
    rows.loc[0, "text"] = ""
    assert list(giveaways(rows)) == ["rating", "site"]
    split = with_split(Documents("rows", rows)).rows[1:]
    assert split.groupby("site")["split"].nunique().max() == 1 and split["group"].equals(split["site"])
    assert "site alone gives 100%" in caplog.text and "--no-auto-group" in caplog.text
    assert "group" not in with_split(Documents("rows", rows), auto_group=False).rows
    assert "group" not in with_split(Documents("rows", rows.drop(columns="site"))).rows


def test_recoverys_repeated_bodies_are_found(real_data):
    rows = read_input("recovery").rows
    train, test = (rows["text"][rows["split"] == part] for part in ("train", "test"))
    repeated = test[test.str.partition("\n\n")[2].isin(train.str.partition("\n\n")[2])]
    assert len(repeated) == 27 and has_near_copy(signatures(repeated), signatures(train)).all()
