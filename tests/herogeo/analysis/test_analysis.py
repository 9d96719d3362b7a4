import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from scipy import stats

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.tree import NodeType
from herogeo.analysis import analyze
from herogeo.analysis.examples import example_documents, excerpt
from herogeo.analysis.measures import in_english, measure
from herogeo.analysis.plots import box_plots, principal_components
from herogeo.analysis.statistics import class_differences
from herogeo.pages.colours import class_colours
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
    tests = class_differences(values.assign(constant=0.1), labels).set_index(["class", "measure"])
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
    tests = class_differences(shares, labels)
    assert tests["p"].isna().tolist() == [True, False] * 100 and tests["q"].min() > 0.05


@pytest.mark.parametrize("mixed", [False, True])
def test_groups_with_styles_of_their_own_fool_only_the_test_over_documents(mixed):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(24), random.integers(5, 60, 24))
    inside = (groups % 2 == 0) ^ (mixed & (random.random(len(groups)) < 0.15))
    labels = np.where(inside, "a", "b").astype(object)
    values = random.normal(size=(24, 1000))[groups] + random.normal(size=(len(groups), 1000))
    tests = class_differences(pd.DataFrame(values), labels, groups)
    assert (tests["p"] < 0.05).mean() > 0.4 and 0.01 < (tests["group_p"] < 0.05).mean() < 0.06
    shifted = class_differences(pd.DataFrame(values + 2 * inside[:, None]), labels, groups)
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
    assert not bound.found().any() and bound.summary()[-1].endswith("over groups: a, b.")


def test_a_box_stands_at_its_classs_quantiles():
    random = np.random.default_rng(0)
    labels = pd.Series(list("cab" * 30))
    measures = pd.DataFrame({"whole: size": random.gamma(2, 50, 90), "tag: JJ": random.random(90) / 10})
    for (name, figure), unit in zip(box_plots(measures, labels), (1, 100), strict=True):
        (axes,) = figure.axes
        whiskers, boxes = (np.array(lines.get_segments())[..., 0] for lines in axes.collections)
        medians, means = (line.get_xdata() for line in axes.lines)
        for row, tick in enumerate(axes.get_yticklabels()):
            own = measures[name][labels == tick.get_text()] * unit
            expected = [*np.percentile(own, [5, 95, 25, 75, 50]), own.mean()]
            np.testing.assert_allclose([*whiskers[row], *boxes[row], medians[row], means[row]], expected)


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
    assert done.stdout.splitlines()[1].startswith(analysis.largest()["measure"][0][:10])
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
    assert "end in .svg or .pdf" in cli("analyze", "news.csv", "--figure", "a.png", status=1).err
    assert "every test" in cli("analyze", "news.csv", "--table", "analysis.csv", status=1).err
    options = "--figure", "a.svg", "--table", "a.md"
    for name in ("a.md", "a.svg", "analysis.csv", "analysis.html"):
        Path(name).write_text("mine")
        assert f"{name} exists" in cli("analyze", "news.csv", *options, status=1).err
        assert Path(name).read_text() == "mine"
    cli("analyze", "news.csv", *options, "--force")
    assert "mine" not in {Path(name).read_text("utf-8") for name in ("a.md", "a.svg", "analysis.csv")}


def test_the_command_writes_a_figure_and_a_table_for_a_paper(cli):
    documents(list("01" * 20)).rows.to_csv("news.csv", index=False)
    cli("analyze", "news.csv", "--labels", "0=a_b,1=$c$", "--top", 4, "--figure", "a.pdf", "--table", "a.tex")
    assert Path("a.pdf").read_bytes().startswith(b"%PDF") and b"/Type3" not in Path("a.pdf").read_bytes()
    heading, *rows = [line for line in Path("a.tex").read_text().splitlines() if "&" in line]
    assert heading.startswith(r"measure & \$c\$ & a\_b & d & q") and len(rows) == 4


def test_the_figures_bars_are_the_largest_differences(tmp_path):
    analysis = analyze(documents(["a", "$b^{$"] * 20))
    (axes,) = analysis.figure(top=6).axes
    largest = analysis.largest(6)
    assert [bar.get_width() for bar in axes.patches] == largest["d"].abs().tolist()
    assert [to_hex(bar.get_edgecolor()) for bar in axes.patches] == [
        class_colours(["a", "$b^{$"])["$b^{$" if d > 0 else "a"] for d in largest["d"]
    ]
    with matplotlib.rc_context({"text.usetex": True}):
        analysis.save_figure(tmp_path / "a.svg", top=6)
    assert set(largest["measure"]) <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


def test_the_summary_says_what_the_groups_are():
    sites = ["x.org", "y.org", "z.org", "y.org"] * 5
    analysis = analyze(documents(list("ab" * 10), group=sites, year=2020, publisher=sites))
    assert "3 groups, one for each publisher (a 2, b 1), such as y.org, " in analysis.summary()[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("tag: JJ", ("safe", " , said Jo")),
        ("phrase: SINV", ("It is safe , said Jo", "")),
        ("phrase: NP", ("Rain", " fell .")),
        ("relation: NS-attribution", ("said Jo", "")),
        ("relation: SN-context", ("Rain fell .", " It is safe , said Jo")),
        ("whole: depth", ("", "")),
    ],
)
def test_an_excerpt_marks_the_construction(name, expected):
    tree = tree_of(
        "(SN-context (EDU (NP (NN Rain)) (VBD fell) (. .)) (NS-attribution"
        " (EDU (SINV (PRP It) (VBZ is) (JJ safe) (, ,))) (EDU (SINV (VBD said) (NNP Jo)))))"
    )
    tree = replace(tree, sentence_starts=np.array([0, 3]))
    assert excerpt(tree.text(), tree, name)[1:] == expected


@given(trees)
def test_every_measure_has_a_name_and_an_excerpt_from_the_text(tree):
    text = tree.text()
    for name in measure(tree):
        assert ":" not in in_english(name).name
        quoted = "".join(excerpt(text, tree, name)).strip("… ")
        assert quoted and quoted in text


def test_examples_come_from_the_class_with_more_and_from_different_groups():
    rows = pd.DataFrame({"label": list("aaaaaabb"), "group": list("xxxxyzww")})
    assert sorted(example_documents(pd.Series([0, 5, 6, 7, 1, 2, 9, 9.0]), rows)) == [6, 7]
    assert sorted(example_documents(pd.Series([0, 5, 6, 7, 1, 2, 1, 1.0]), rows)) == [2, 4, 5]
