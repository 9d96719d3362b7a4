"""Several methods on the same documents: on a corpus's own split, in folds, or across corpora."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, TypeVar

import pandas as pd

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import parse_in_parts, with_split
from data_pipeline.readers.labels import Labels
from data_pipeline.storage.digests import digest
from herogeo.engines.threads import thread_count
from herogeo.scoring.answers import Answers, ScoredDocuments
from herogeo.scoring.contenders import Contender, Finished, Trained, contenders
from herogeo.scoring.kept_runs import Run, keep_run, load_run, method_key
from herogeo.scoring.partitions import Folds, Partition, partition
from herogeo.scoring.sources import Source, read_labelled

log = logging.getLogger(__name__)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Comparison:
    """What `compare` found.

    Attributes:
        table: a row of scores for each method, with the methods' names as its index. With several corpora,
            a row for each `method`, `train` and `test`. A method that failed has its cause in `error`.
        predictions: a row for each method, seed and scored document.
        folds: each document's `id` and `fold`, or its `split` if there are no folds.
        records: the table's rows as JSON values.
    """

    table: pd.DataFrame
    predictions: pd.DataFrame
    folds: pd.DataFrame
    records: list[dict[str, Any]]


def compare(
    corpus: Source | Sequence[Source],
    methods: Mapping[str, Any] | Iterable[str],
    folds: Folds = None,
    seeds: int = 1,
    *,
    labels: Labels = None,
    auto_group: bool = True,
    fresh: bool = False,
    device: str = "cpu",
) -> Comparison:
    """Train and score several methods on the same documents. Gains are on the first method.

    A method that fails is logged, and the others go on. Only if all fail is an `InputError` raised.

    Args:
        corpus: a corpus, any other input with labels, or a frame. With a list, each method is trained on
            each corpus and scored on the test part of each.
        methods: for each name, a recipe, a text such as `hero:dim=50`, a scikit-learn classifier of raw
            texts, or finished predictions by id (a mapping, Series, frame or file). A list of such
            texts as `hero:dim=50` serves too.
        folds: None for the corpus's split, a number of folds to make, a column of folds, or each row's fold.
        seeds: how often each method is trained. Scores are means over the seeds.
        labels: new names for the classes, as `--labels` takes them or as a mapping.
        auto_group: whether folds keep apart the values of a column that gives the label away.
        fresh: whether to train again where an earlier run was kept.
        device: the PyTorch device for recipes.
    """
    sources = list(corpus) if isinstance(corpus, list | tuple) else [corpus]
    if not sources or seeds < 1 or isinstance(methods, str):
        raise InputError("compare needs a corpus, a mapping or list of methods, and one seed or more.")
    if len(sources) > 1 and folds is not None:
        raise InputError("several corpora are compared on their own splits. Leave out the folds.")
    named = dict(methods) if isinstance(methods, Mapping) else {text: text for text in methods}
    entries = {name: _attempt(name, contenders, method, seeds, device) for name, method in named.items()}
    needs_trees = any(isinstance(own, list) and isinstance(own[0], Trained) for own in entries.values())
    corpora = [_prepared(read_labelled(source, labels), needs_trees, auto_group) for source in sources]
    partitions = [partition(documents, folds, auto_group) for documents in corpora]
    classes = _shared_classes(partitions)
    records, frames = [], []
    for source in partitions:
        results = {
            name: own
            if isinstance(own, Exception)
            else _attempt(name, _runs, name, own, source, partitions, fresh)
            for name, own in entries.items()
        }
        for number, target in enumerate(partitions):
            pair = {"train": source.name, "test": target.name} if len(partitions) > 1 else {}
            own_records, own_frames = _scored(results, number, target.scored(source, classes), pair)
            records += own_records
            frames += own_frames
    if named and not frames:
        raise InputError(" ".join(f"{row['method']} failed: {row['error']}" for row in records))
    for warning in dict.fromkeys(warning for row in records for warning in row.get("warnings", ())):
        log.warning("%s", warning)
    table = pd.DataFrame(records, index=[row["method"] for row in records])
    # The row of a method that failed would turn the counts into floats.
    table = table.astype({name: "Int64" for name in ("n", "leaked") if "error" in table})
    predictions = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return Comparison(
        table, predictions, pd.concat([own.table() for own in partitions], ignore_index=True), records
    )


def _attempt(name: str, step: Callable[..., Result], *arguments: Any) -> Result | Exception:
    """The result of one step of a method, or the exception that it raised."""
    try:
        return step(*arguments)
    except Exception as error:
        log.error("%s failed: %s", name, _cause(error))
        log.debug("the traceback of %s", name, exc_info=True)
        # The traceback would keep the failed model's memory from the methods that follow.
        return error.with_traceback(None)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _prepared(documents: Documents, needs_trees: bool, auto_group: bool) -> Documents:
    """A corpus as it is. Other input gets a split and, if a method needs them, trees, as in `preprocess`."""
    if documents.trees is not None and {"split", "status"} <= set(documents.rows):
        return documents
    documents = with_split(documents, auto_group=auto_group)
    if not needs_trees:
        return documents
    parts = list(parse_in_parts(documents, None, thread_count(), show_progress=True))
    rows = pd.concat([part.rows for part in parts], ignore_index=True)
    return replace(parts[0], rows=rows, trees=[tree for part in parts for tree in part.trees or []])


def _shared_classes(partitions: Sequence[Partition]) -> list[str]:
    first = partitions[0]
    for other in partitions[1:]:
        if set(map(class_key, other.classes)) != set(map(class_key, first.classes)):
            raise InputError(
                f"{first.name} has the classes {some(first.classes)}, but {other.name} has "
                f"{some(other.classes)}. Give them the same names, with preprocess --labels."
            )
    return first.classes


def _runs(
    name: str, own: list[Contender], source: Partition, targets: Sequence[Partition], fresh: bool
) -> dict[Any, Run]:
    """For each seed, the answers for every target's scored documents, each by a model that left out its fold.

    This is the one loop over folds.
    """
    classes, found = targets[0].classes, {}
    for contender in own:
        code = None if isinstance(contender, Finished) else method_key(contender)
        in_folds = []
        for fold in range(len(source)):
            key = code and digest(code, source.digest, [target.digest for target in targets], fold)
            place = f", fold {fold + 1} of {len(source)}" if len(source) > 1 else ""
            what = f"{name}, seed {contender.seed}{place}" if len(own) > 1 else f"{name}{place}"
            if key and not fresh and (run := load_run(key)):
                log.info("%s: kept from an earlier run", what)
            else:
                log.info("running %s", what)
                started = time.perf_counter()
                answers = contender.answer(
                    source.training(fold), [one.test(fold) for one in targets], classes
                )
                run = Run(answers, time.perf_counter() - started)
                if key:
                    keep_run(key, run)
            in_folds.append(run)
        pooled = [target.pooled([run.answers[n] for run in in_folds]) for n, target in enumerate(targets)]
        found[contender.seed] = Run(pooled, sum(run.seconds for run in in_folds))
    return found


def _scored(
    results: Mapping[str, dict[Any, Run] | Exception],
    target: int,
    scored: ScoredDocuments,
    pair: dict[str, str],
) -> tuple[list[dict[str, Any]], list[pd.DataFrame]]:
    """Each method's row of the table, and each run's predictions, for the target with this number."""
    records: list[dict[str, Any]] = []
    frames = []
    reference: list[Answers] = []
    for name, runs in results.items():
        heading = {"method": name, **pair}
        if isinstance(runs, Exception):
            records.append(heading | {"error": _cause(runs)})
            continue
        answers = [run.answers[target] for run in runs.values()]
        seconds = fmean(run.seconds for run in runs.values())
        records.append(heading | scored.scores(answers, reference) | {"seconds": seconds})
        reference = reference or answers
        for seed, own in zip(runs, answers, strict=True):
            frame = scored.predictions(own)
            frames.append(pd.DataFrame(heading | {"seed": seed}, frame.index).join(frame))
    return records, frames
