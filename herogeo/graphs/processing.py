"""From any input to a store of its trees, which is made once and made anew when the input changes."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pooch

from data_pipeline.corpus import corpus_digest, is_corpus, read_corpus, read_manifest
from data_pipeline.jobs.preprocess import preprocess
from data_pipeline.parsing import Parsing
from data_pipeline.readers import Columns, read_input
from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import location
from herogeo.graphs.store import Entry, Store, open_or_write
from herogeo.hero.batches import Numbering, numbered
from herogeo.model.inputs import as_documents

_FORMAT = 2
_FILE = "trees.arrow"


def tree_store(
    root: str | Path | Iterable[str],
    columns: Columns | None,
    parsing: Parsing | None,
    cache: str | Path | None,
    force: bool,
) -> Store:
    """The store of an input's trees. The arguments are `TreeDataset`'s.

    Nothing is written beside the input, which may be read-only.
    """
    folder = Path(cache or pooch.os_cache("herogeo") / "graphs").expanduser().absolute()
    if isinstance(root, str | os.PathLike):
        path = location(str(root))
        name = str(path.absolute() if path.exists() else root)
        if is_corpus(path) and not (columns or parsing):
            stamp = digest(_FORMAT, corpus_digest(path))
            return open_or_write(folder / digest(name) / _FILE, stamp, partial(_entries, name), force)
        documents = read_input(str(root), columns)
        content = documents.digest()
    else:
        documents = as_documents(root)
        name = content = documents.digest()
    home = folder / digest(name, repr(columns), repr(parsing))

    def parsed(shared: dict[str, Any]) -> Iterator[Entry]:
        preprocess(documents, home / "corpus", parsing)
        # The texts of a list are known only by their places, so none may be left out.
        return _entries(str(home / "corpus"), shared, keep_blank=not isinstance(root, str | os.PathLike))

    stamp = digest(_FORMAT, content, (parsing or Parsing()).info())
    return open_or_write(home / _FILE, stamp, parsed, force)


def _entries(corpus: str, shared: dict[str, Any], keep_blank: bool = False) -> Iterator[Entry]:
    """The corpus's documents, with words and labels as numbers. Their names are put in `shared`."""
    manifest = read_manifest(corpus)
    shared |= {name: manifest[name] for name in ("classes", "splits", "parser")}
    shared |= {"corpus": corpus, "digest": corpus_digest(corpus)}
    documents = read_corpus(corpus, texts=False)
    words, labels = Numbering(), Numbering()
    table = documents.rows.reindex(columns=["id", "label", "split"], fill_value="")
    records = numbered(documents.parsed_trees(), words, labels)
    for (row, *names), has_tree in zip(
        table.itertuples(), cast(np.ndarray, documents.present()), strict=True
    ):
        if has_tree or keep_blank:
            yield Entry._make([row, *names, next(records).tobytes() if has_tree else b""])
    shared |= {"words": list(words), "labels": list(labels)}
