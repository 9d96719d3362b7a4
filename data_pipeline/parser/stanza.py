"""Stanza as the source of tokens, sentences, tags, phrases and dependencies."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from data_pipeline.arrays import bounds, slices_within_budget, strings
from data_pipeline.errors import InputError, need
from data_pipeline.parser.canonical import Canonical, canonical
from data_pipeline.parser.draft import Draft
from data_pipeline.parser.tokens import tokens_at
from data_pipeline.tree import Spans

_CUTTERS = "tokenize,mwt"
_ANALYSERS = "pos,lemma,depparse,constituency"
PROCESSORS = f"{_CUTTERS},{_ANALYSERS}"
#: The processors' models and those that they read. Others, such as for named entities, change no tree.
_MODEL_FOLDERS = (*PROCESSORS.split(","), "pretrain", "forward_charlm", "backward_charlm")
_BATCH_CHARACTERS = 100_000
_FUNCTION_TAGS = re.compile(r"(?<=.)[-=].*")


class StanzaParser:
    """English models from a folder, offline, or else from Stanza's own, which downloads what it lacks."""

    def __init__(self, models: Path | None = None) -> None:
        self._models = models

    @cached_property
    def version(self) -> str:
        """Stanza's version, and a digest of the names and sizes of the model files that parsing uses."""
        english = self._folder / "en"
        if not all(any(english.glob(f"{name}/*.pt")) for name in PROCESSORS.split(",")):
            _ = self._pipeline  # downloads them, or says how to
        files = sorted(file for name in _MODEL_FOLDERS for file in english.glob(f"{name}/*.pt"))
        listing = [(file.relative_to(self._folder).as_posix(), file.stat().st_size) for file in files]
        return f"{_stanza().__version__}-{hashlib.sha256(repr(listing).encode()).hexdigest()[:12]}"

    def drafts(self, texts: Sequence[str]) -> list[Draft]:
        """Every layer below the EDUs, for texts that are not blank."""
        return [
            draft
            for run in slices_within_budget(map(len, texts), _BATCH_CHARACTERS)
            for draft in self._batch(texts[run])
        ]

    def _batch(self, texts: Sequence[str]) -> Iterator[Draft]:
        plain = list(map(canonical, texts))
        # Two passes, so that the words that get analysed are exactly those that have a place in the text.
        cut = self._pipeline.bulk_process([each.text for each in plain], _CUTTERS)
        documents = [
            _stanza().Document([list(_words(sentence, each.text)) for sentence in each.sentences], each.text)
            for each in cut
        ]
        return map(_draft, plain, self._pipeline.bulk_process(documents, _ANALYSERS))

    @cached_property
    def _folder(self) -> Path:
        return self._models or Path(_stanza().resources.common.DEFAULT_MODEL_DIR)

    @cached_property
    def _pipeline(self) -> Any:
        stanza, folder = _stanza(), self._folder.absolute().as_posix()
        method = None if self._models else stanza.DownloadMethod.REUSE_RESOURCES
        try:
            return stanza.Pipeline(
                "en", folder, processors=PROCESSORS, download_method=method, use_gpu=True, verbose=False
            )
        except (OSError, ValueError) as error:
            quoted = re.sub(r'["$`\\]', r"\\\g<0>", repr(folder))
            fetch = f"import stanza; stanza.download('en', model_dir={quoted}, processors='{PROCESSORS}')"
            raise InputError(
                f"Stanza's English models cannot be loaded from {folder} ({error}). "
                f'Fetch them with:\npython -c "{fetch}"'
            ) from error


def _stanza() -> ModuleType:
    return need("stanza", "stanza")


def _words(sentence: Any, text: str) -> Iterator[dict[str, Any]]:
    """A sentence's words, placed in the text. A token stays whole if its words do not spell it."""
    for token in sentence.tokens:
        start, forms = token.start_char, [word.text for word in token.words]
        # The token's own text has its spaces collapsed, and is "<UNK>" if it is very long.
        written = text[start : token.end_char].rstrip()
        spelled = len(forms) > 1 and re.fullmatch(r"\s*".join(f"({re.escape(f)})" for f in forms), written)
        if spelled:
            for form, (first, end) in zip(forms, spelled.regs[1:], strict=True):
                yield {"text": form, "start_char": start + first, "end_char": start + end}
        else:
            yield {"text": token.text.rstrip(), "start_char": start, "end_char": start + len(written)}


def _draft(plain: Canonical, document: Any) -> Draft:
    words, lengths = list(document.iter_words()), np.array([len(each.words) for each in document.sentences])
    starts, heads = bounds(lengths)[:-1], np.array([word.head for word in words])
    tokens = tokens_at(plain.text, [(word.start_char, word.end_char) for word in words])
    return Draft(
        tokens._replace(offsets=plain.offsets(tokens.offsets)),
        sentence_starts=starts,
        tags=strings(word.xpos for word in words),
        phrases=Spans.of(_phrases([sentence.constituency for sentence in document.sentences])),
        heads=np.where(heads == 0, -1, np.repeat(starts, lengths) + heads - 1),
        dependencies=strings(word.deprel for word in words),
    )


def _phrases(roots: Sequence[Any]) -> Iterator[tuple[int, int, str]]:
    """The nodes between the roots and the tags, in post-order."""
    pending: list[tuple[Any, int | None]] = [(top, None) for root in roots for top in root.children]
    pending.reverse()
    word = 0
    while pending:
        node, start = pending.pop()
        if node.is_preterminal():
            word += 1
        elif start is None:
            pending += [(node, word), *((child, None) for child in reversed(node.children))]
        else:
            yield start, word, _FUNCTION_TAGS.sub("", node.label)
