"""Training, validation and test parts that do not leak. See docs/evaluation.md."""

from data_pipeline.splits.copies import fingerprints
from data_pipeline.splits.dealing import make_folds, make_hold_out, make_split
from data_pipeline.splits.leaks import report_leaks, shares_groups
from data_pipeline.splits.linking import families

__all__ = [
    "families",
    "fingerprints",
    "make_folds",
    "make_hold_out",
    "make_split",
    "report_leaks",
    "shares_groups",
]
