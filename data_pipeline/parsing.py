"""The choice of parser. Workers import only this, and so start without pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from data_pipeline.errors import InputError
from data_pipeline.parser.canonical import is_blank
from data_pipeline.parser.draft import Draft, Source
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.stanza import StanzaParser
from data_pipeline.parser.tokens import draft
from data_pipeline.tree import Tree

_builtin, _stanza = cache(Parser), cache(StanzaParser)


class ParserInfo(NamedTuple):
    """Where trees came from. A model's scores hold only for trees like those it was trained on."""

    name: str
    version: str
    units: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}" + (f" ({self.units} units)" if self.units else "")


@dataclass(frozen=True)
class Parsing:
    """How texts become trees. The discourse tree is always the built-in parser's.

    Documents that have trees keep them, unless a `parser` or `units` is named that they do not have.
    """

    parser: str | None = None  #: `builtin` (the default), or `stanza` for all below the EDUs
    units: str | None = None  #: `edu` (the default) or `sentence`
    stanza_models: Path | None = None

    def __post_init__(self) -> None:
        for option, choices in {"parser": ("builtin", "stanza"), "units": ("edu", "sentence")}.items():
            if (value := getattr(self, option)) not in (None, *choices):
                raise InputError(f"the {option} is one of {', '.join(choices)}; got {value!r}")

    def info(self) -> ParserInfo:
        """The name, version and units that a corpus and a model record."""
        version = _builtin().version
        if self.parser == "stanza":
            version = f"{_stanza(self.stanza_models).version}+{version}"
        return ParserInfo(self.parser or "builtin", version, self.units or "edu")

    def accepts(self, info: ParserInfo) -> bool:
        """A file of trees states no units, and so has any."""
        return self.parser in (None, info.name) and (not info.units or self.units in (None, info.units))

    def parse(self, sources: Sequence[Source]) -> list[Tree | None]:
        """A tree for each, or None for a blank text."""
        kept = [None if isinstance(item, str) and is_blank(item) else item for item in sources]
        texts = [item for item in kept if isinstance(item, str)]
        cut = _stanza(self.stanza_models).drafts(texts) if self.parser == "stanza" else map(draft, texts)
        fresh = iter(cut)
        items = [next(fresh) if isinstance(item, str) else item for item in kept]
        drafts = (item for item in items if isinstance(item, Draft))
        trees = _builtin().complete(drafts, sentence_units=self.units == "sentence")
        return [next(trees) if isinstance(item, Draft) else item for item in items]
