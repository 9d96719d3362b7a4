"""Which files `parse --out` may replace."""

import re
from pathlib import Path

from data_pipeline.documents import Documents
from data_pipeline.formats import write_tree
from data_pipeline.jobs.preprocess import parse_in_parts
from data_pipeline.parsing import Parsing
from data_pipeline.storage.files import check_replaceable, first_bytes

_OWN_START = re.compile(
    rb"(\(\)\n)*(\((NS|SN|NN)-\S+ )*\(EDU \(|(\(\)\n)+\Z"  # brackets
    rb'|\{"id": "[^\n]*?", "status": "[^"]*", "text": "[^\n]*?(", "tree": |\Z)'
    rb"|# newdoc id = .*\n(#.*\n)*1\t.*\bTree=\("  # CoNLL-U
)


def check_tree_file(out: Path, documents: Documents, parsing: Parsing) -> None:
    """Our `rs3` and `dis` look like anyone's, so such a file must hold the very tree that will be written."""

    def made_here(path: Path) -> bool:
        if _OWN_START.match(first_bytes(path)):
            return True
        trees = next(parse_in_parts(documents, parsing)).parsed_trees() if len(documents) == 1 else []
        return any(
            path.read_bytes() == write_tree(tree, form).encode() for tree in trees for form in ("rs3", "dis")
        )

    check_replaceable(out, made_here)
