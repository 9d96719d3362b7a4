"""The treebanks that the parser learns from, each read into the same two records."""

import json
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import conllu

from data_pipeline.datasets import read_dataset
from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import read_brackets
from data_pipeline.parser.tokens import Gap
from data_pipeline.tree import NodeType, Tree

#: Where each phrase starts and ends, with its chain of labels.
Phrases = dict[tuple[int, int], str]
_DIS_NODE = re.compile(r"\( (Nucleus|Satellite) \((?:span|leaf) (\d+) ?(\d*)\) \(rel2par ([\w-]+)\)")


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
    name: str
    sentences: list[Sentence]
    #: The discourse tree over EDUs, as (start, cut, end) to relation.
    relations: dict[tuple[int, int, int], str] = field(default_factory=dict)


def gum(folder: Path, split: str) -> list[Annotated]:
    files = _unpack(folder / "gum.tar.gz")
    listed = re.findall(r"\* (\w+)", files["gum/splits.md"].split(f"## {split}\n")[1].split("##")[0])
    documents = []
    for name in listed:
        if f"gum/dep/{name}.conllu" in files:
            (document,) = _read_conllu(files[f"gum/dep/{name}.conllu"])
            trees = read_brackets(files[f"gum/const/{name}.ptb"])
            sentences = [
                replace(sentence, phrases=_phrases(tree))
                for sentence, tree in zip(document.sentences, trees, strict=True)
            ]
            documents.append(Annotated(name, sentences, _read_dis(files[f"gum/rst/lisp_binary/{name}.dis"])))
    return documents


def ewt(folder: Path, split: str) -> list[Annotated]:
    return _read_conllu(_unpack(folder / "ewt.tar.gz")[f"ewt/en_ewt-ud-{split}.conllu"])


def masc(folder: Path, split: str) -> list[Annotated]:
    files = _unpack(folder / "masc.tar.gz")
    documents = []
    for name in json.loads(files["masc/splits.json"])[split]:
        text = files[f"masc/trees/{name}.mrg"].replace("(NP-SBJ *PRO*-1)", "")  # a trace that lacks its tag
        text = text.replace(" -LSB-)", " [)").replace(" -RSB-)", " ])")
        trees = read_brackets(text, ignored_tags=("-NONE-", "CODE", "SU"))
        documents.append(Annotated(name, [Sentence(list(t.words), tags=list(t.tags()), phrases=_phrases(t)) for t in trees]))
    return documents


def news(split: str) -> list[Annotated]:
    """The automatic parses of ReCOVery that the HERO authors released. Class labels are not read."""
    documents = []
    source = read_dataset("recovery-trees")
    for row, tree in zip(source.rows.to_dict("records"), source.trees or [], strict=True):
        if row["split"] == split and tree is not None:
            starts, tags = tree.sentence_starts.tolist(), tree.tags()
            phrases: list[Phrases] = [{} for _ in starts]
            for (start, end), label in _phrases(tree).items():
                sentence = int(tree.sentence_starts.searchsorted(start, side="right")) - 1
                phrases[sentence][start - starts[sentence], end - starts[sentence]] = label
            sentences = [
                Sentence(list(tree.words[start:end]), tags=list(tags[start:end]), phrases=own, automatic=True)
                for (start, end), own in zip(tree.sentences(), phrases, strict=True)
            ]
            documents.append(Annotated(row["id"], sentences))
    return documents


def _unpack(archive: Path) -> dict[str, str]:
    if not archive.is_file():
        raise InputError(f"{archive} is missing. docs/parser.md says what the treebank folder must hold.")
    with tarfile.open(archive) as tar:
        return {member.name: file.read().decode() for member in tar if (file := tar.extractfile(member))}


def _phrases(tree: Tree) -> Phrases:
    """Phrases without function tags, indices or the treebank's top node."""
    phrases: Phrases = {}
    is_phrase = tree.node_type == NodeType.PHRASE
    for label, (start, end) in zip(tree.node_label[is_phrase], tree.word_spans()[is_phrase].tolist(), strict=True):
        label = re.split(r"[-=|]", label)[0]
        if label not in ("", "ROOT"):
            phrases[start, end] = f"{label}+{phrases[start, end]}" if (start, end) in phrases else label
    return phrases


def _read_conllu(text: str) -> list[Annotated]:
    documents: list[Annotated] = []
    for tokens in conllu.parse(text):
        if "newdoc id" in tokens.metadata:
            documents.append(Annotated(tokens.metadata["newdoc id"], []))
        words = [token for token in tokens if isinstance(token["id"], int)]
        edu_starts = ["Discourse" in (word["misc"] or {}) for word in words]
        starts_paragraph = any(key.startswith("newpar") for key in tokens.metadata)
        sentence = Sentence(
            words=[word["form"] for word in words],
            gaps=[Gap.BLANK_LINE if starts_paragraph else Gap.SPACE, *_gaps_after(tokens)][:-1],
            tags=[word["xpos"] or "NFP" for word in words],
            heads=[(word["head"] or word["id"]) - 1 for word in words],
            dependencies=[word["deprel"] for word in words],
            edu_starts=edu_starts if any(edu_starts) else [],
        )
        documents[-1].sentences.append(sentence)
    return documents


def _gaps_after(tokens: conllu.TokenList) -> Iterator[int]:
    """The words of one written token, such as `do` and `n't`, have no gap between them."""
    last_part, spaced = 0, True
    for token in tokens:
        own_space = (token["misc"] or {}).get("SpaceAfter") != "No"
        match token["id"]:
            case (_, "-", last):
                last_part, spaced = last, own_space
            case int(number):
                yield int(own_space if number > last_part else spaced and number == last_part)


def _read_dis(text: str) -> dict[tuple[int, int, int], str]:
    """A binary RST tree, with each relation's nuclearity and coarse class: `NS-elaboration`."""
    relations = {}
    waiting: dict[int, list[tuple[int, str, str]]] = {}  # left children, by where their sibling starts
    ends = [int(text.split(")")[0].split()[-1])]
    for role, first, last, relation in _DIS_NODE.findall(text):
        start, end = int(first) - 1, int(last or first)
        while ends[-1] <= start:
            ends.pop()
        if end < ends[-1]:
            waiting.setdefault(end, []).append((start, role, relation))
        else:
            left_start, left_role, left_relation = waiting[start].pop()
            name = relation if left_relation == "span" else left_relation
            coarse = name if name == "same-unit" else name.split("-")[0]
            relations[left_start, start, end] = f"{left_role[0]}{role[0]}-{coarse}"
        ends.append(end)
    return relations
