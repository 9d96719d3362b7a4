"""CoNLL-U: a word a line. Ours carries the whole tree in the MISC column, as `Tree=(S(NP*)`."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

import conllu
import numpy as np

from data_pipeline.arrays import bounds, strings
from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import brackets_at_words, read_brackets, tagged
from data_pipeline.formats.checks import check_heads, check_labels
from data_pipeline.formats.escapes import UNSAFE, escape, safe_label, unescape
from data_pipeline.formats.universal_tags import universal_tag
from data_pipeline.parser.draft import Draft, Gap, Source, Tokens
from data_pipeline.tree import EDU_LABEL, Tree

_UNSAFE_OR_SPECIAL = re.compile(rf"{UNSAFE}|[^\0-\x7f]")


def write_conllu(tree: Tree, name: str) -> str:
    """The document with the id `name`. XPOS has the Penn tags, and `Seg=B-seg` marks a unit's first word."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    sentence_prefix = re.sub(r"[ /%]", lambda match: quote(match[0], safe=""), name)
    spaced = np.append(tree.offsets[1:, 0] > tree.offsets[:-1, 1], True).tolist()
    paragraph_starts = set(tree.paragraph_starts.tolist())
    words = [_form(word) for word in tree.words]
    tags = tree.tags()
    heads = tree.heads.tolist()
    brackets = list(brackets_at_words(tree))
    lines = [f"# newdoc id = {name}"]
    for number, (start, end) in enumerate(tree.sentences(), 1):
        if start in paragraph_starts:
            lines.append("# newpar")
        text = "".join(words[word] + " " * spaced[word] for word in range(start, end))
        lines += [f"# sent_id = {sentence_prefix}-{number}", f"# text = {text.rstrip()}"]
        for word in range(start, end):
            relation = tree.dependencies[word] if heads else ""
            arc = f"{max(heads[word] - start + 1, 0)}\t{relation}" if heads else "_\t_"
            both_tags = f"{universal_tag(words[word], tags[word], relation)}\t{tags[word]}"
            opened, closed = brackets[word]
            notes = ["Seg=B-seg"] * (EDU_LABEL in opened) + ["SpaceAfter=No"] * (not spaced[word])
            notes.append("Tree=" + "".join(f"({safe_label(label)}" for label in opened) + "*" + ")" * closed)
            lines.append(f"{word - start + 1}\t{words[word]}\t_\t{both_tags}\t_\t{arc}\t_\t{'|'.join(notes)}")
        lines.append("")
    return "\n".join(lines) + "\n"


def _form(word: str) -> str:
    """The validator wants Unicode's form NFC, also right after a letter, and no replacement character."""
    is_valid = unicodedata.is_normalized("NFC", f"a{word}") and "\ufffd" not in word
    return escape(word) if is_valid else escape(word, _UNSAFE_OR_SPECIAL)


def read_conllu(text: str) -> list[tuple[str | None, Source]]:
    """The id and content of each `# newdoc`. A column counts only if every word of the document has it."""
    for columns in re.findall(r"#\s*global\.columns\s*=(.*)", text):
        if tuple(columns.lower().split()) != conllu.parser.DEFAULT_FIELDS:
            raise InputError("its global.columns are not the usual ten. Save it as plain CoNLL-U.")
    documents: list[tuple[str | None, list[conllu.TokenList]]] = []
    try:
        for sentence in conllu.parse(text):
            if not documents or {"newdoc", "newdoc id"} & set(sentence.metadata):
                documents.append((sentence.metadata.get("newdoc id"), []))
            if any(isinstance(token["id"], int) for token in sentence):
                documents[-1][1].append(sentence)
    except (conllu.exceptions.ParseException, ValueError) as error:
        raise InputError(f"not CoNLL-U: {error}") from error
    return [(name, _document(sentences) if sentences else "") for name, sentences in documents]


def _document(sentences: list[conllu.TokenList]) -> Draft | Tree:
    words: list[conllu.Token] = []
    gaps: list[int] = []
    heads: list[int] = []
    lengths: list[int] = []
    for number, sentence in enumerate(sentences, 1):
        own = [token for token in sentence if isinstance(token["id"], int)]
        _check_words(own, f"sentence {sentence.metadata.get('sent_id', number)}")
        starts_paragraph = any(key.startswith("newpar") for key in sentence.metadata)
        gaps[-1:] = [Gap.BLANK_LINE if starts_paragraph or not gaps else gaps[-1], *_gaps_after(sentence)]
        heads += [token["head"] + len(words) - 1 if token["head"] else -1 for token in own]
        words += own
        lengths.append(len(own))

    def column(name: str) -> np.ndarray | None:
        values = [word[name] for word in words]
        return None if {None, "_"} & set(values) else strings(safe_label(str(value)) for value in values)

    notes = [word["misc"] or {} for word in words]
    units = [
        i
        for i, note in enumerate(notes)
        if note.get("Seg") == "B-seg" or {"Discourse", "BeginSeg"} & set(note)
    ]
    dependencies = None if column("head") is None else column("deprel")
    draft = Draft(
        Tokens.spaced([unescape(word["form"]) for word in words], gaps[:-1]),
        sentence_starts=bounds(np.array(lengths))[:-1],
        unit_starts=np.union1d(units, [0]) if units else None,
        tags=column("xpos"),
        heads=None if dependencies is None else np.array(heads),
        dependencies=dependencies,
    )
    brackets = [note.get("Tree", "") for note in notes]
    return _whole_tree(draft, brackets) if all(brackets) else draft


def _check_words(words: list[conllu.Token], name: str) -> None:
    for place, word in enumerate(words, 1):
        if len(word) != 10 or word["id"] != place or not 0 <= (word["head"] or 0) <= len(words):
            raise InputError(f"{name}, word {place}: expected ten columns, ids from 1 and a head among them.")
        if not word["form"]:
            raise InputError(f"{name}, word {place}: its FORM is empty.")
    check_heads(np.array([(word["head"] or 0) - 1 for word in words]), name)


def _whole_tree(draft: Draft, brackets: list[str]) -> Tree:
    if draft.tags is None or draft.sentence_starts is None:
        raise InputError("a word has a Tree= note but no XPOS.")
    trees = list(
        read_brackets(
            "".join(
                around.replace("*", tagged(tag, word), 1)
                for around, tag, word in zip(brackets, draft.tags, draft.tokens.words, strict=True)
            )
        )
    )
    if len(trees) != 1 or trees[0] is None:
        raise InputError("the Tree= notes of a document do not form one tree.")
    tree = replace(
        trees[0],
        offsets=draft.tokens.offsets,
        sentence_starts=draft.sentence_starts.astype(np.int32),
        paragraph_starts=np.flatnonzero(draft.tokens.gaps == Gap.BLANK_LINE).astype(np.int32),
    )
    if draft.heads is not None and draft.dependencies is not None:
        tree = replace(tree, heads=draft.heads.astype(np.int32), dependencies=draft.dependencies)
    check_labels(tree.node_label, "the Tree= notes")
    return tree.check("the Tree= notes")


def _gaps_after(sentence: conllu.TokenList) -> Iterator[int]:
    """The words of one written token, such as `do` and `n't`, have no gap between them."""
    last_part = 0
    spaced = True
    for token in sentence:
        own_space = (token.get("misc") or {}).get("SpaceAfter") != "No"
        match token["id"]:
            case (_, "-", last):
                last_part = last
                spaced = own_space
            case int(number):
                yield int(own_space if number > last_part else spaced and number == last_part)
