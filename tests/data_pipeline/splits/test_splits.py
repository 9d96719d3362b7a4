import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.splits import make_split, report_leaks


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
    assert caplog.messages == ["1 of 2 test documents share their text with a training one"]
