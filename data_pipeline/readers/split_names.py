"""The parts of a split, as people name them in a column, a file's name or a folder's."""

import logging
import re
from collections.abc import Collection, Iterable

from data_pipeline.documents import SPLIT_NAMES, some
from data_pipeline.errors import InputError

log = logging.getLogger(__name__)
#: `eval` is the validation part where there is a test part too, and otherwise the test part.
_EVAL = "eval"
_NAMES = SPLIT_NAMES | {
    "devel": "validation",
    "development": "validation",
    "holdout": "test",
    "heldout": "test",
    "eval": _EVAL,
    "evaluation": _EVAL,
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def is_split_name(name: str) -> bool:
    """Whether the whole name is one that a part goes by, such as `Dev`."""
    return name.lower() in _NAMES


def splits_of_values(values: Iterable[str]) -> dict[str, str]:
    """The part that each value of a split column stands for. All must pass `is_split_name`."""
    return _with_eval_settled({value: _NAMES[value.lower()] for value in values})


def splits_in_names(names: Collection[str], source: object) -> dict[str, str]:
    """The part that each file or folder is named for: `news_train.csv` is the training part.

    The result is empty if the names give no split. It is an error if they give one for only some.
    """
    named = {name: split for name in names if (split := _split_in_name(name))}
    others = [name for name in names if name not in named]
    if not others:
        return _with_eval_settled(named)
    if len(set(named.values())) > 1:
        raise InputError(
            f"{source}: {some(named, 5)} are named as parts of a split, but not {some(others, 5)}. "
            "Put train, validation or test in each name, or move the others away."
        )
    if named:
        log.warning("%s: no split is given, as only %s is named like a part of one", source, some(named, 5))
    return {}


def _split_in_name(name: str) -> str | None:
    for step in name.split("/"):
        words = (re.sub(r"(?<=.)(set|data)$", "", word.lower()) for word in _WORD.findall(step))
        if len(splits := {_NAMES[word] for word in words if word in _NAMES}) == 1:
            return splits.pop()
    return None


def _with_eval_settled(splits: dict[str, str]) -> dict[str, str]:
    meaning = "validation" if "test" in splits.values() else "test"
    return {name: meaning if split == _EVAL else split for name, split in splits.items()}
