"""What the user says about an input."""

from dataclasses import dataclass

import pyarrow.csv

from data_pipeline.readers.text import Decoder

#: What pandas takes for a missing value. Arrow publishes all but two of that list.
MISSING_MARKS = frozenset([*pyarrow.csv.ConvertOptions().null_values, "None", "<NA>"]) - {""}


@dataclass(frozen=True)
class Columns:
    """The user's names for the columns. None means the usual name, if there is such a column.

    `text` may list several columns, as in `title,body`, which are joined with a blank line between.
    """

    id: str | None = None
    text: str | None = None
    label: str | None = None
    group: str | None = None
    split: str | None = None

    def named(self, role: str) -> str:
        """The name to look for, where `role` is one of this class's fields."""
        return (getattr(self, role) or role).strip()

    def text_names(self) -> set[str]:
        """The names, in lower case, of which a header must have one."""
        whole = self.named("text").lower()
        return {whole, *map(str.strip, whole.split(","))} - {""}


@dataclass(frozen=True)
class Reading:
    """The settings that every reader of one input shares."""

    columns: Columns
    decoder: Decoder
    missing_marks: frozenset[str]  #: those of `MISSING_MARKS` that `--labels` does not name as classes
    given_tokens: bool  #: whether spaces separate the tokens of an RST file
