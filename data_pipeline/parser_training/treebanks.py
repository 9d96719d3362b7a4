"""The treebanks that the parser learns from, each read into the same two records."""

import json
import re
import tarfile
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import read_treebank
from data_pipeline.formats.conllu import read_conllu
from data_pipeline.formats.dis import read_dis
from data_pipeline.parser.draft import Draft, Tokens
from data_pipeline.readers import read_dataset
from data_pipeline.tree import NodeType

#: Where each phrase starts and ends, with its chain of labels.
Phrases = dict[tuple[int, int], str]


@dataclass(frozen=True)
class Sentence:
    """A layer that a treebank lacks is empty."""

    words: list[str]
    gaps: list[int] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    phrases: Phrases = field(default_factory=dict)
    heads: list[int] = field(default_factory=list)  #: a root heads itself
    dependencies: list[str] = field(default_factory=list)
    edu_starts: list[bool] = field(default_factory=list)
    automatic: bool = False


@dataclass(frozen=True)
class Annotated:
    """A treebank's document, with the layers that it annotates."""

    name: str
    sentences: list[Sentence]
    #: The discourse tree over EDUs, as (start, cut, end) to relation.
    relations: dict[tuple[int, int, int], str] = field(default_factory=dict)


def gum(folder: Path, split: str) -> list[Annotated]:
    """GUM's documents of a split, from the archives in `folder`."""
    files = _unpack(folder / "gum.tar.gz")
    documents = []
    for name in re.findall(r"\* (\w+)", files["gum/splits.md"].split(f"## {split}\n")[1].split("##")[0]):
        if f"gum/dep/{name}.conllu" in files:  # the list also names documents whose text is not distributed
            ((_, draft),) = read_conllu(files[f"gum/dep/{name}.conllu"])
            constituents = read_treebank(files[f"gum/const/{name}.ptb"])
            assert isinstance(draft, Draft) and constituents
            relations = _relations(read_dis(files[f"gum/rst/lisp_binary/{name}.dis"], at_spaces=True))
            sentences = _sentences(replace(draft, phrases=constituents.phrases))
            documents.append(Annotated(name, sentences, relations))
    return documents


def ewt(folder: Path, split: str) -> list[Annotated]:
    """The English Web Treebank's documents of a split."""
    documents = read_conllu(_unpack(folder / "ewt.tar.gz")[f"ewt/en_ewt-ud-{split}.conllu"])
    return [Annotated(str(name), _sentences(draft)) for name, draft in documents if isinstance(draft, Draft)]


def masc(folder: Path, split: str) -> list[Annotated]:
    """MASC's documents of a split."""
    files = _unpack(folder / "masc.tar.gz")
    names = json.loads(Path(__file__).with_name("masc_split.json").read_text())[split]
    drafts = {name: read_treebank(files[f"masc/trees/{name}.mrg"]) for name in names}
    return [Annotated(name, _sentences(draft)) for name, draft in drafts.items() if draft]


def news(split: str) -> list[Annotated]:
    """The automatic parses of ReCOVery that the HERO authors released. Class labels are not read."""
    source = read_dataset("recovery-trees")
    source = source.where(source.rows["split"] == split)
    documents = []
    for name, tree in zip(source.rows["id"], source.parsed_trees(), strict=True):
        tokens = Tokens(list(tree.words), tree.offsets, np.ones(len(tree.words), int))
        draft = Draft(tokens, tree.sentence_starts, tags=tree.tags(), phrases=tree.spans(NodeType.PHRASE))
        sentences = [replace(sentence, automatic=True) for sentence in _sentences(draft)]
        documents.append(Annotated(name, sentences))
    return documents


def _unpack(archive: Path) -> dict[str, str]:
    if not archive.is_file():
        raise InputError(f"{archive} is missing. docs/parser.md says what the treebank folder must hold.")
    with tarfile.open(archive) as tar:
        return {member.name: file.read().decode() for member in tar if (file := tar.extractfile(member))}


def _sentences(draft: Draft) -> list[Sentence]:
    assert draft.sentence_starts is not None
    places = np.arange(len(draft.tokens.words))
    edges = [*draft.sentence_starts.tolist(), len(places)]
    first = np.repeat(edges[:-1], np.diff(edges))
    layers = {
        "gaps": draft.tokens.gaps,
        "tags": draft.tags,
        "heads": None if draft.heads is None else np.where(draft.heads < 0, places, draft.heads) - first,
        "dependencies": draft.dependencies,
        "edu_starts": None if draft.unit_starts is None else np.isin(places, draft.unit_starts),
    }
    phrases: dict[int, Phrases] = {start: {} for start in edges}
    for start, end, label in zip(*(array.tolist() for array in draft.phrases or ()), strict=True):
        base = int(first[start])
        own = phrases[base]
        span = (start - base, end - base)
        own[span] = f"{label}+{own[span]}" if span in own else label
    return [
        Sentence(
            draft.tokens.words[start:end],
            phrases=phrases[start],
            **{name: values[start:end].tolist() for name, values in layers.items() if values is not None},
        )
        for start, end in pairwise(edges)
    ]


def _relations(draft: Draft) -> dict[tuple[int, int, int], str]:
    """A binary tree's nodes, each with its nuclearity and coarse class: `NS-elaboration`."""
    assert draft.relations is not None and draft.unit_starts is not None
    relations = {}
    reached = dict[int, int]()
    starts, ends = (np.searchsorted(draft.unit_starts, words).tolist() for words in draft.relations[:2])
    for start, end, label in zip(starts, ends, draft.relations.label, strict=True):
        # Lower nodes come first, so the left half is the last node that started here.
        coarse = label if "same-unit" in label else "-".join(label.split("-")[:2])
        relations[start, reached.get(start, start + 1), end] = coarse
        reached[start] = end
    return relations
