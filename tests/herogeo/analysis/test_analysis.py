import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.tree import NodeType
from herogeo.analysis import analyze
from herogeo.analysis.measures import measure
from herogeo.analysis.plots import box_plots, principal_components
from herogeo.analysis.statistics import compare
from tests.herogeo.report_inputs import chain, tree_of

TEXTS = ["It rained.", "The dam broke because it rained.", "Go!", "They said that prices rose, but few left."]
SHAPE = ["size", "maximum width", "mean width", "depth", "mean leaf depth", "leaves"]


def under(labels, children):
    return st.builds(
        lambda label, below: f"({label} {' '.join(below)})",
        st.sampled_from(labels),
        st.lists(children, min_size=1, max_size=3),
    )


phrases = st.recursive(st.sampled_from(["(NN a)", "(IN b)"]), lambda below: under(["NP", "PP"], below))
trees = st.recursive(under(["EDU"], phrases), lambda below: under(["NN-joint"], below), max_leaves=6).map(
    tree_of
)


def documents(labels, **columns):
    texts = [TEXTS[row % len(TEXTS)] for row in range(len(labels))]
    rows = {"id": [f"d{row}" for row in range(len(labels))], "text": texts, "label": labels}
    return Documents("mine", pd.DataFrame(rows | columns))


def walked(tree, root, leaf_type):
    """The shape of the tree below a node, a level at a time."""
    levels, leaves, level = [], [], [root]
    while level:
        leaves += [len(levels) for node in level if tree.node_type[node] == leaf_type]
        levels.append(len(level))
        inner = [node for node in level if tree.node_type[node] != leaf_type]
        level = np.flatnonzero(np.isin(tree.parent, inner)).tolist()
    return sum(levels), max(levels), np.mean(levels), len(levels) - 1, np.mean(leaves), len(leaves)


def test_the_measures_of_a_small_tree():
    found = measure(tree_of("(NS-causal (EDU (NP (DT The) (NN dam)) (VBD broke)) (EDU (NN rain)))"))
    assert [found[f"whole: {name}"] for name in SHAPE] == [12, 4, 12 / 5, 4, 3.5, 4]
    assert [found[f"discourse: {name}"] for name in SHAPE] == [3, 2, 1.5, 1, 1, 2]
    assert [found[f"syntax: {name}"] for name in SHAPE] == pytest.approx([5.5, 2, 1.5, 2.5, 7 / 3, 2])
    assert (found["children: mean"], found["children: maximum"]) == (11 / 8, 2)
    shares = ["kind: word", "kind: edu", "tag: NN", "phrase: NP", "relation: NS-causal"]
    assert [found[name] * 12 for name in shares] == [4, 2, 2, 1, 1]


@given(trees)
def test_measures_agree_with_a_plain_walk(tree):
    found, root = measure(tree), len(tree) - 1
    units = np.flatnonzero(tree.node_type == NodeType.EDU)
    expected = {
        "whole": walked(tree, root, NodeType.WORD),
        "discourse": walked(tree, root, NodeType.EDU),
        "syntax": np.mean([walked(tree, unit, NodeType.WORD) for unit in units], axis=0),
    }
    for family, values in expected.items():
        assert [found[f"{family}: {name}"] for name in SHAPE] == pytest.approx(values)
    assert found["children: maximum"] == max(Counter(tree.parent.tolist()).values())
    assert sum(value for name, value in found.items() if name.startswith("kind")) == pytest.approx(1)


def test_a_tree_may_be_deeper_than_pythons_stack():
    assert measure(chain(3000, 1))["discourse: depth"] == 2999


def test_the_tests_are_welchs_with_one_correction_over_all_classes():
    random, labels = np.random.default_rng(0), np.array(list("aabbbc") * 10, object)
    values = pd.DataFrame({"x": random.normal(labels == "a", 1 + (labels == "b")), "y": random.random(60)})
    tests = compare(values.assign(constant=0.1), labels).set_index(["class", "measure"])
    for name in "abc":
        own, rest = values[labels == name], values[labels != name]
        expected, found = stats.ttest_ind(own, rest, equal_var=False), tests.loc[name].loc[["x", "y"]]
        np.testing.assert_allclose(found[["t", "p"]].T, [expected.statistic, expected.pvalue])
        np.testing.assert_allclose(
            found["d"], (own.mean() - rest.mean()) / ((own.var() + rest.var()) / 2) ** 0.5
        )
        assert tests.loc[(name, "constant"), ["d", "p", "q"]].isna().all()
    np.testing.assert_allclose(tests["q"].dropna(), stats.false_discovery_control(tests["p"].dropna()))


def test_a_rare_label_is_not_found_to_differ_by_chance():
    labels = np.array(["few"] * 50 + ["many"] * 1000, object)
    shares = pd.DataFrame(np.random.default_rng(0).random((1050, 200)) < [0.02, 0.5] * 100, dtype=float)
    assert stats.ttest_ind(shares[:50], shares[50:], equal_var=False).pvalue.min() < 1e-5
    tests = compare(shares, labels)
    assert tests["p"].isna().tolist() == [True, False] * 100 and tests["q"].min() > 0.05


@pytest.mark.parametrize("mixed", [False, True])
def test_groups_with_styles_of_their_own_fool_only_the_test_over_documents(mixed):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(24), random.integers(5, 60, 24))
    inside = (groups % 2 == 0) ^ (mixed & (random.random(len(groups)) < 0.15))
    labels = np.where(inside, "a", "b").astype(object)
    values = random.normal(size=(24, 1000))[groups] + random.normal(size=(len(groups), 1000))
    tests = compare(pd.DataFrame(values), labels, groups)
    assert (tests["p"] < 0.05).mean() > 0.4 and 0.01 < (tests["group_p"] < 0.05).mean() < 0.06
    shifted = compare(pd.DataFrame(values + 2 * inside[:, None]), labels, groups)
    assert (shifted["group_q"] < 0.05).mean() > 0.9


def test_unusable_rows_are_named_and_shift_nothing(model, caplog):
    texts = [" ", *TEXTS, "No label.", "Alone."]
    analysis = analyze(documents(["a", "a", "b", "a", "b", "", "c"], text=texts), model)
    assert analysis.rows["id"].tolist() == ["d1", "d2", "d3", "d4"] and analysis.left_out == 3
    assert analysis.measures["whole: leaves"].tolist() == [3, 7, 2, 10]
    assert analysis.tests.set_index("measure").loc["whole: leaves", ["mean", "other_mean"]].tolist() == [
        2.5,
        8.5,
    ]
    np.testing.assert_allclose(analysis.embeddings, model.embed(TEXTS), atol=1e-5)
    assert "not parsed: d0" in caplog.text and "left out: d5, d6" in caplog.text


@pytest.mark.parametrize(
    ("labels", "said"), [("aaa", r"a \(3\)"), ("aab", r"b \(1\)"), (["", ""], "no labels")]
)
def test_two_classes_are_needed(labels, said):
    with pytest.raises(InputError, match=f"two classes.*{said}"):
        analyze(documents(list(labels)))


def test_a_class_from_one_group_is_never_found_to_differ():
    labels = list("ab" * 20)
    free, bound = analyze(documents(labels, group=[""] * 40)), analyze(documents(labels, group=labels))
    assert not free.grouped and free.found().any() and "--group-column" in free.summary()[1]
    assert not bound.found().any() and bound.summary()[2].endswith("over groups: a, b.")


def test_a_box_stands_where_its_axis_says(corpus):
    analysis = analyze(corpus)
    plot = box_plots(analysis.measures, analysis.rows["label"], analysis.tests.assign(found=False))["whole"][
        0
    ]
    labels, places = np.array(plot["ticks"], float).T
    for box in plot["boxes"]:
        sizes = analysis.measures["whole: size"][analysis.rows["label"] == box["name"]]
        read = np.interp(list(box["places"].values()), places, labels)
        np.testing.assert_allclose(
            read, [*sizes.quantile([0.05, 0.25, 0.5, 0.75, 0.95]), sizes.mean()], rtol=0.01
        )


def test_the_plane_is_scikit_learns():
    from sklearn.decomposition import PCA

    vectors = np.random.default_rng(0).normal(3, [1, 5, 2, 0.5], (50, 4))
    (places, shares), expected = principal_components(vectors), PCA(2).fit(vectors)
    np.testing.assert_allclose(abs(places), abs(expected.transform(vectors)), atol=1e-9)
    np.testing.assert_allclose(shares, expected.explained_variance_ratio_)


def test_the_command_writes_both_files_without_torch(corpus, tmp_path):
    code = "import typer; from herogeo.cli.reports import analyze; typer.run(analyze)"
    command = [sys.executable, "-X", "importtime", "-c", code, corpus, "--out", tmp_path / "style.html"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 0 and " pandas\n" in done.stderr and " torch\n" not in done.stderr
    analysis, written = analyze(corpus), pd.read_csv(tmp_path / "style.csv")
    pd.testing.assert_frame_equal(written, analysis.tests.assign(found=analysis.found()), check_dtype=False)
    assert analysis.largest()[0]["measure"] in done.stdout.splitlines()[1]
    assert (tmp_path / "style.html").read_text("utf-8") == analysis.html()


@pytest.mark.parametrize("labels", [["=1+1", "[red]\x1b[2J"], ["=1+1", "[red]\x1b[2J", "third"]])
def test_class_names_stay_text(cli, labels):
    documents(labels * 4, text=TEXTS * len(labels)).rows.to_csv("news.csv", index=False)
    printed = cli("analyze", "news.csv", "--top", 500).out
    assert "\x1b" not in printed and "[red]" in printed
    assert "'=1+1" in set(pd.read_csv("analysis.csv")["class"])


def test_the_command_replaces_only_its_own_files(cli):
    documents(list("abab")).rows.to_csv("news.csv", index=False)
    assert cli("analyze", "news.csv").out == cli("analyze", "news.csv").out
    assert "overwrite the input" in cli("analyze", "news.csv", "--out", "news.html", status=1).err
    assert "end in .html" in cli("analyze", "news.csv", "--out", "report.pdf", status=1).err
    assert "--units" in cli("analyze", "news.csv", "--embeddings", "--units", "edu", status=1).err
    for name in ("analysis.csv", "analysis.html"):
        Path(name).write_text("mine")
        assert f"{name} exists" in cli("analyze", "news.csv", status=1).err
        assert Path(name).read_text() == "mine"
