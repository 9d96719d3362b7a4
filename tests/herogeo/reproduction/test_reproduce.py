import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

import herogeo
from data_pipeline.corpus import read_corpus
from herogeo.learning import checkpoints, minibatch
from herogeo.reproduction import experiments, tables
from herogeo.reproduction.folder import Folder
from herogeo.reproduction.papers import FINDINGS, GRID
from herogeo.reproduction.plan import Plan
from herogeo.scoring.evaluation import evaluate

PAGE = Path(__file__).parents[3] / "docs/reproduction.md"


def folder_with(corpus, path):
    (path / "corpora").mkdir(parents=True)
    (path / "corpora/sample").symlink_to(corpus)
    return Folder(path)


def result(row, test, validation=0.5, **settings):
    scores = dict.fromkeys(("macro_f1", "micro_f1", "balanced_accuracy", "auc"), test)
    about = {"data": "recovery-trees", "row": row, "corpus": "", "settings": settings}
    run = {"epochs": 9, "best_epoch": 4, "cpu_seconds": 7, "resumed": False}
    return about | run | {"test": scores, "validation": validation}


def line_of(row, table):
    return next(line for line in table.splitlines() if line.startswith((f"| `{row}`", f"| {row} ")))


def test_the_docs_tables_are_made_from_their_results():
    page, lines = PAGE.read_text("utf-8"), PAGE.with_suffix(".results.jsonl").read_text("utf-8").splitlines()
    assert all(f"<!-- table: {name} -->" in page for name in ("summary", "style-summary", "dependencies"))
    assert tables.filled(page, [json.loads(line) for line in lines]) == page


def test_the_plan_is_the_papers():
    runs = Plan(tables=["variants", "baselines"], data=["constraint"]).runs()
    assert [run.recipe.seed for run in runs] == [0] * 10 + [1] * 3 + [2] * 3
    assert runs[2].recipe == herogeo.recipe("paper")
    grid = Plan(rows=["han", "hclf"], data=["constraint"], grid=True, patience=3, batch_size=4).runs()
    assert [(run.row, run.recipe.lr, run.recipe.patience) for run in grid[1:]] == [
        ("han", lr, 3) for lr in GRID
    ]
    assert grid[1].recipe.batch_size == 4
    assert grid[0].recipe == herogeo.recipe("paper", method="hclf")


@pytest.mark.parametrize("sample", [False, True])
def test_no_run_takes_anything_of_the_default_recipe(sample):
    for run in Plan(sample=sample, grid=True).runs():
        own = run.recipe
        assert own.name == "paper" and own.readout == "root", run
        assert not (own.pretrained or own.leaves or own.ngrams or own.share_weights or own.bfloat16), run


def test_validation_chooses_the_rate_and_seeds_give_the_spread():
    hero = [result("attribute", 0.8), result("attribute", 0.9, seed=1)]
    han = [result("han", 0.9, 0.6, lr=0.1), result("han", 0.7, 0.8, lr=0.01)]
    table = tables.markdown("baselines", hero + han)
    assert line_of("attribute", table).startswith("| `attribute` | 0.850 ± 0.071 (0.850) |")
    assert line_of("han", table).endswith("| 0.700 | +0.150 (0.022) | 1 | lr 0.01 | 4 of 9 | 7 |")
    assert line_of("eann", table).startswith("| `eann` | not run (0.811) |")


@pytest.mark.parametrize(
    ("d", "p", "outcome"),
    [(1, 1e-4, "holds"), (1, 0.01, "weaker"), (-1, 0.01, "reversed"), (1, 0.3, "no difference")],
)
def test_a_finding_is_judged_by_its_direction_and_the_papers_bound(d, p, outcome):
    tests = {"children: mean": {"mean": 1, "other_mean": 1, "d": d, "p": p}}
    table = tables.markdown("style", [result("style", 0) | {"tests": tests}])
    assert line_of("children: mean", table).endswith(f"| {outcome} |")


def test_the_command_parses_runs_and_does_nothing_twice(cli):
    command = "reproduce", "--sample", "--rows", "tfidf,no-structure,style,dgw-svc"
    first = cli(*command)
    results = {found["row"]: found for found in Folder(Path("reproduction")).results()}
    documents = read_corpus("reproduction/corpora/sample")
    expected = evaluate(herogeo.train(documents, herogeo.recipe(method="tfidf")), documents)
    assert results["tfidf"]["test"].items() <= expected.items()
    assert f"{expected['macro_f1']:.3f}" in line_of("tfidf", first.out) and "not run" in line_of(
        "han", first.out
    )
    assert results["no-structure"]["epochs"] == 2 and len(results["dgw-svc"]["folds"]["accuracy"]) == 10
    assert set(results["style"]["tests"]) == {finding.measure for finding in FINDINGS}
    again = cli(*command)
    assert again.out == first.out and "running" in first.err and "running" not in again.err


@pytest.mark.parametrize("row", ["eann", "text-gcn"])
def test_a_stopped_run_goes_on_to_the_same_result(row, corpus, tmp_path, monkeypatch):
    runs = Plan(rows=[row], sample=True, epochs=3).runs()
    whole, broken = (folder_with(corpus, tmp_path / name) for name in ("whole", "broken"))
    whole.complete(runs)
    validate = minibatch._validate

    def stop_in_the_last_epoch(at, *rest):
        if len(at.history) == 2:
            raise KeyboardInterrupt
        return validate(at, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints.Checkpoint, "is_due", lambda self: True)
        patch.setattr(minibatch, "_validate", stop_in_the_last_epoch)
        broken.complete(runs)
    assert not broken.results()
    broken.complete(runs)
    (expected,), (found,) = whole.results(), broken.results()
    assert found == expected | {"resumed": True, "cpu_seconds": found["cpu_seconds"]}
    assert not list(broken.path.glob("running/*.safetensors"))


def test_two_workers_share_the_runs(corpus, tmp_path, monkeypatch):
    folder, runs = folder_with(corpus, tmp_path), Plan(rows=["hclf", "tfidf"], sample=True).runs()
    done, second_started = [], Event()

    def train_and_test(documents, recipe, *_):
        if recipe.method == "tfidf":
            second_started.set()
        assert second_started.wait(60)  # so the first run ends only if the other worker has passed it by
        done.append(recipe.method)
        return {}

    monkeypatch.setattr(experiments, "train_and_test", train_and_test)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(folder.complete, [runs, runs]))
    assert sorted(done) == [found["row"] for found in folder.results()] == ["hclf", "tfidf"]


def test_the_summary_has_each_row_once_with_both_data_sets():
    table = tables.markdown(
        "summary", [result("attribute", 0.8), result("lstm", 0.7) | {"data": "constraint"}]
    )
    assert table.count("`attribute`") == 1 and "style" not in table
    assert line_of("attribute", table).startswith("| `attribute` | 0.800 (0.850) |")
    assert line_of("lstm", table) == "| `lstm` |" + " not run |" * 4 + " 0.700 |" * 4


def test_a_page_keeps_its_prose_and_earlier_results(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- table: variants -->\nold\n<!-- end -->\nAfter\n")
    for row in ("level", "unified"):
        tables.update(page, [result(row, 0.123)])
    text = page.read_text("utf-8")
    assert text.startswith("Before\n") and text.endswith("After\n") and "old" not in text
    assert all("0.123" in line_of(row, text) for row in ("level", "unified"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table-2"], "the table is one of variants"),
        (["variants", "--rows", "han"], "the row is one of unified"),
        (["--rows", "han", "--data", "fakenewsnet"], "no table has han on fakenewsnet"),
        (["--grid", "--lr", "0.1"], "leave out --lr"),
        (["--page", "none.md"], "none.md has no lines"),
    ],
)
def test_a_mistake_is_named_before_any_work(cli, arguments, message):
    assert message in cli("reproduce", "--sample", *arguments, status=1).err
    assert not Path("reproduction").exists()
