"""Results as Markdown tables. Ours come first in a cell, and what the paper prints stands in brackets."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from data_pipeline.errors import InputError
from data_pipeline.storage.files import write_text
from herogeo.recipes import Recipe
from herogeo.reproduction.papers import ARTICLES, BEST, FINDINGS, SAMPLE, STATEMENTS, TABLES, printed

Results = list[dict[str, Any]]
_NOT_RUN = "not run"
_SCORES = {
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "balanced_accuracy": 'balanced accuracy ("AUC")',
    "auc": "ROC AUC",
}
_FOLD_SCORES = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "precision_fake": "precision, fake",
}
_TEST_FORMATS = {"mean": ".4g", "other_mean": ".4g", "d": "+.2f", "p": ".2g", "group_p": ".2g"}
_SETTINGS = {"batch_size": "batch", "epochs": "epochs", "patience": "patience"}
#: A page may also ask for one of two summaries, which set both data sets side by side.
_MARKED = re.compile(
    rf"(<!-- table: (summary|style-summary|{'|'.join(TABLES)}) -->\n).*?(<!-- end -->)", re.DOTALL
)


def markdown(name: str, results: Results, sample: bool = False) -> str:
    """The table with this name, once for each of its data sets, or for the sample."""
    if summary := {"summary": _summary, "style-summary": _style_summary}.get(name):
        return _as_markdown(*summary(results))
    lines_of = {"style": _findings, "dependencies": _folds}.get(name, _scores)
    tables = []
    for data in [SAMPLE] if sample else TABLES[name].data:
        header, *rows = lines_of(name, data, _on(data, results))
        tables.append(_as_markdown([f"on `{data}`", *header], *rows))
    return "\n".join(tables)


def filled(page: str, results: Results) -> str:
    """The page, with each table made anew between its `<!-- table: NAME -->` and `<!-- end -->`."""
    return _MARKED.sub(lambda match: f"{match[1]}\n{markdown(match[2], results)}\n{match[3]}", page)


def check_page(page: Path) -> None:
    """Raise an `InputError` unless the page has a marked table."""
    if not (page.is_file() and _MARKED.search(page.read_text("utf-8", errors="replace"))):
        raise InputError(
            f"{page} has no lines like <!-- table: variants --> and <!-- end --> to fill between."
        )


def update(page: Path, results: Results) -> None:
    """Fill the page's tables, and keep the results beside it. Those of other runs in that file stay."""
    data = page.with_suffix(".results.jsonl")
    earlier = map(json.loads, data.read_text("utf-8").splitlines()) if data.is_file() else []
    by_run = {json.dumps([r["data"], r["row"], r["settings"]]): r for r in [*earlier, *results]}
    kept = [by_run[run] for run in sorted(by_run) if by_run[run]["data"] != SAMPLE]
    write_text([json.dumps(result) + "\n" for result in kept], data)
    write_text([filled(page.read_text("utf-8"), kept)], page)


def chosen(results: Results, row: str) -> Results:
    """A row's runs under one choice of settings: that with most seeds, and then the best on validation."""
    groups = defaultdict(list)
    for result in results:
        if result["row"] == row:
            choice = result["corpus"], result.get("vectors"), result["settings"] | {"seed": 0}
            groups[json.dumps(choice, sort_keys=True)].append(result)
    return max(
        groups.values(), key=lambda runs: (len(runs), mean(r.get("validation", 0) for r in runs)), default=[]
    )


def _as_markdown(header: list[str], *rows: list[str]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [header, ["---"] * len(header), *rows])


def _summary(results: Results) -> Iterable[list[str]]:
    """The test scores of every row of every table, once."""
    data_sets = ARTICLES, STATEMENTS
    first, *others = _SCORES.values()
    yield ["", *(heading for data in data_sets for heading in (f"`{data}`: {first}", *others))]
    for row in dict.fromkeys(
        row for table in TABLES.values() if table.data == data_sets for row in table.rows
    ):
        if row != "style":
            runs = {data: chosen(_on(data, results), row) for data in data_sets}
            yield [f"`{row}`", *(cell for data in data_sets for cell in _score_cells(runs[data], data, row))]


def _style_summary(results: Results) -> Iterable[list[str]]:
    """Each finding's effect size and p-values."""
    tests = {data: chosen(_on(data, results), "style") for data in (ARTICLES, STATEMENTS)}
    yield ["", f"`{ARTICLES}`: d", "p", "p by publisher", f"`{STATEMENTS}`: d", "p"]
    for finding in FINDINGS:
        cells = [finding.measure]
        for data, keys in ((ARTICLES, ("d", "p", "group_p")), (STATEMENTS, ("d", "p"))):
            is_claimed = data == ARTICLES or finding.in_statements
            test = tests[data][0]["tests"].get(finding.measure, {}) if tests[data] and is_claimed else {}
            cells += [format(test[key], _TEST_FORMATS[key]) if key in test else "" for key in keys]
        yield cells


def _on(data: str, results: Results) -> Results:
    return [result for result in results if result["data"] == data]


def _score_cells(runs: Results, data: str, row: str) -> list[str]:
    paper = printed(data, row)
    return [_beside(_spread([run["test"][key] for run in runs]), paper.get(key)) for key in _SCORES]


def _scores(name: str, data: str, results: Results) -> Iterable[list[str]]:
    rows = TABLES[name].rows
    has_lead = rows[0] == BEST
    hero = chosen(results, BEST)
    yield [*_SCORES.values(), *["HERO's lead"] * has_lead, "seeds", "settings", "best epoch", "CPU s"]
    for row in rows:
        runs = chosen(results, row)
        cells = _score_cells(runs, data, row)
        if has_lead:
            lead = f"{_balanced(hero) - _balanced(runs):+.3f}" if hero and runs else _NOT_RUN
            cells.append("" if row == BEST else _beside(lead, printed(data, row).get("lead")))
        yield [f"`{row}`", *cells, *(_run_cells(runs) if runs else ["0", "", "", ""])]


def _run_cells(runs: Results) -> list[str]:
    """The cells for the number of seeds, the settings, the best epochs and the mean time."""
    first = runs[0]
    settings = first["settings"]
    words = [first["classifier"]] if "classifier" in first else []
    if "epochs" in first:
        words.append(f"lr {settings.get('lr', Recipe.lr):g}")
        words += [f"{name} {settings[key]}" for key, name in _SETTINGS.items() if key in settings]
    runs = sorted(runs, key=lambda run: run["settings"].get("seed", 0))
    epochs = ", ".join(f"{run['best_epoch']} of {run['epochs']}" for run in runs if "epochs" in run)
    bound = "over " if any(run["resumed"] for run in runs) else ""
    return [str(len(runs)), ", ".join(words), epochs, f"{bound}{mean(r['cpu_seconds'] for r in runs):.0f}"]


def _folds(name: str, data: str, results: Results) -> Iterable[list[str]]:
    yield [*_FOLD_SCORES.values(), "folds"]
    for row in TABLES[name].rows:
        runs = chosen(results, row)
        paper = printed(data, row)
        values = {key: [value for run in runs for value in run["folds"][key]] for key in _FOLD_SCORES}
        cells = [_beside(_spread(scores), paper.get(key)) for key, scores in values.items()]
        yield [f"`{row}`", *cells, str(len(values["accuracy"]))]


def _findings(name: str, data: str, results: Results) -> Iterable[list[str]]:
    runs = chosen(results, "style")
    grouped = any("group_p" in test for run in runs for test in run["tests"].values())
    header = ["the paper: in fake news", "fake", "real", "Cohen's d", "p", *["p by publisher"] * grouped]
    yield [*header, "outcome"]
    for finding in FINDINGS:
        if data == STATEMENTS and not finding.in_statements:
            continue
        claim = [finding.measure, f"{'larger' if finding.larger else 'smaller'}, p < {finding.p}"]
        test = runs[0]["tests"].get(finding.measure, {}) if runs else {}
        if "p" not in test:
            yield [*claim, *[""] * (len(header) - 1), "not measurable" if runs else _NOT_RUN]
            continue
        if (test["d"] > 0) == finding.larger:
            outcome = "holds" if test["p"] < finding.p else "weaker" if test["p"] < 0.05 else "no difference"
        else:
            outcome = "reversed" if test["p"] < 0.05 else "no difference"
        keys = [key for key in _TEST_FORMATS if grouped or key != "group_p"]
        yield [*claim, *(format(test.get(key, 1), _TEST_FORMATS[key]) for key in keys), outcome]


def _balanced(runs: Results) -> float:
    return mean(run["test"]["balanced_accuracy"] for run in runs)


def _spread(values: Sequence[float]) -> str:
    if not values:
        return _NOT_RUN
    return f"{mean(values):.3f}" + (f" ± {stdev(values):.3f}" if len(values) > 1 else "")


def _beside(ours: str, paper: str | None) -> str:
    return f"{ours} ({paper})" if paper else ours
