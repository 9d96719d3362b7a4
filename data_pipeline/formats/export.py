"""Parsed documents to standard output, a file, or a folder with a file each."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.formats import Format, write_tree
from data_pipeline.storage.files import check_unused, replacing
from data_pipeline.storage.outputs import write_output

_BY_SUFFIX: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "json",
    ".conllu": "conllu",
    ".rs3": "rs3",
    ".dis": "dis",
}


def export(
    parts: Iterable[Documents], count: int, form: Format | None, out: Path | None, force: bool = False
) -> None:
    """Write `count` documents, by default in the format that the name of `out` suggests, or as brackets.

    A file of `rs3` or `dis` holds one document, so several go to the new folder `out`.
    """
    form = form or _BY_SUFFIX.get(out.suffix.lower() if out else "", "brackets")
    if form not in ("rs3", "dis") or count == 1:
        return write_output((text for _, text in _written(parts, form)), out, force)
    if out is None:
        raise InputError(f"a .{form} file holds one document, not {count}. Name a folder with --out.")
    check_unused(out)
    with replacing(out) as folder:
        folder.mkdir()
        for number, (name, text) in enumerate(_written(parts, form), 1):
            # The row number keeps the order, and keeps apart ids that differ only in what is replaced.
            stem = f"{number:0{len(str(count))}}-" + re.sub(r"[^\w-]+", "_", name)[:50]
            if text:
                (folder / f"{stem}.{form}").write_text(text, "utf-8")


def _written(parts: Iterable[Documents], form: Format) -> Iterator[tuple[str, str]]:
    for part in parts:
        rows = part.rows[["id", "text", "status"]].itertuples(index=False)
        for tree, (name, text, status) in zip(part.trees or [], rows, strict=True):
            yield name, write_tree(tree, form, name, text, status)
