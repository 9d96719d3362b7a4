"""Classes: renaming, merging and dropping them with `--labels`, and finding their column."""

import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from shlex import quote

import pandas as pd

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError

log = logging.getLogger(__name__)
#: Each label in the input and its new name, as a mapping or as the text `0=fake,1=real`.
Labels = Mapping[str, str] | str | None
_LABEL_NAME = re.compile("label|class|target|verdict|rating|veracity|fake|real|reliab|categor|^y$", re.I)
#: A column with more distinct values than this is not taken for classes.
_MOST_CLASSES = 50
_SAMPLED_ROWS = 1000


def label_names(labels: Labels) -> dict[str, str]:
    """Each old label's new name, or "" to drop it. In a text, `fake` alone stands for `fake=fake`."""
    if isinstance(labels, str):
        entries = [entry.rpartition("=") for entry in labels.split(",")]
        pairs = [(old if equals else new, new) for old, equals, new in entries]
    else:
        pairs = [(str(old), "" if new is None else str(new)) for old, new in (labels or {}).items()]
    names = {old.strip(): new.strip() for old, new in pairs}
    if "" in names or len({class_key(old) for old in names}) < len(pairs):
        raise InputError(f"--labels must name each label once, as in 0=fake,1=real; got {labels!r}.")
    return names


def relabel(documents: Documents, labels: Labels) -> Documents:
    """The same documents with their classes renamed. A dropped class's documents stay, without a label.

    `0=fake,1=real` keeps those two classes and drops any other. `satire=` drops one and keeps the others.
    """
    names = label_names(labels)
    if not names:
        return documents
    if "label" not in documents.rows:
        raise InputError(f"{documents.name} has no labels for --labels to rename. See --label-column.")
    counts = documents.rows["label"].value_counts().drop("", errors="ignore")
    renamed = _renamed(list(counts.index), names, documents.name)
    if dropped := [f"{old} ({count})" for old, count in counts.items() if not renamed[old]]:
        log.warning("classes dropped by --labels, with their numbers of documents: %s", some(dropped))
    new_labels = documents.rows["label"].map(renamed | {"": ""})
    return replace(documents, rows=documents.rows.assign(label=new_labels))


def suggest_label_column(rows: pd.DataFrame, source: str, is_in_parts: bool) -> None:
    """For rows without labels, log the likeliest place of the classes: a column, or else the files' names."""
    candidates = []
    for name in rows.columns.difference(["id", "text", "group", "split"]):
        size = len(set(map(str, rows[name].iloc[:: len(rows) // _SAMPLED_ROWS + 1].dropna())))
        is_named_so = bool(_LABEL_NAME.search(name))
        if size <= _MOST_CLASSES and (is_named_so or 1 < size <= len(rows) / 2):
            candidates.append((not is_named_so, "label" not in name.lower(), size, name))
    places = [(f"the column {name!r}", name) for *_, name in sorted(candidates)[:1]]
    places += [("the files' names", "file")] * is_in_parts
    if places:
        advice = [f"For classes in {place}, add --label-column {quote(name)}" for place, name in places]
        log.warning("%s has no column 'label'. %s", source, ". ".join(advice))


def _renamed(classes: list[str], names: dict[str, str], source: str) -> dict[str, str]:
    """The new name of each class that the documents have."""
    new_names = {class_key(old): new for old, new in names.items()}
    keys = {class_key(name) for name in classes}
    absent = [old for old in names if class_key(old) not in keys]
    unnamed = [name for name in classes if class_key(name) not in new_names]
    # A small test set may lack a class. Beside a class that is not named, though, this is a typing error.
    if absent and (unnamed or not classes):
        raise InputError(f"--labels names {some(absent)}, but the labels of {source} are {some(classes)}.")
    kept = {new for new in names.values() if new}
    if unnamed and len(kept) == 1:
        raise InputError(f"--labels would leave one class, and drop {some(unnamed)}. Name all that you keep.")
    return {name: new_names.get(class_key(name), "" if kept else name) for name in classes}
