"""Parsed documents to standard output, a file, or a folder with a file each."""

import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.files import check_unused, replacing
from data_pipeline.formats import SINGLE, Format, write_tree


def export(parts: Iterable[Documents], count: int, form: Format, out: Path | None) -> None:
    """`count` documents. In `rs3` and `dis`, which hold one each, several go to the new folder `out`."""
    written = (
        (name, write_tree(tree, form, name, text, status))
        for part in parts
        for tree, name, text, status in zip(
            part.trees or [], *(part.rows[c] for c in ("id", "text", "status")), strict=True
        )
    )
    if form in SINGLE and count > 1:
        if out is None:
            raise InputError(
                f"a .{form} file holds one document, and there are {count}. Name a folder with --out."
            )
        check_unused(out)
        with replacing(out) as folder:
            folder.mkdir()
            for number, (name, text) in enumerate(written, 1):
                # The row number keeps the order, and keeps apart ids that differ only in what is replaced.
                stem = f"{number:0{len(str(count))}}-" + re.sub(r"[^\w-]+", "_", name)[:50]
                if text:
                    (folder / f"{stem}.{form}").write_text(text, "utf-8")
        return
    with ExitStack() as stack:
        file = (
            stack.enter_context(stack.enter_context(replacing(out)).open("w", encoding="utf-8"))
            if out
            else sys.stdout
        )
        file.writelines(text for _, text in written)
