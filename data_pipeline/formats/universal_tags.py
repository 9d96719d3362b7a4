"""Universal part-of-speech tags (UPOS), derived from Penn tags and dependency relations."""

_PENN_TAGS = {
    "ADJ": "JJ JJR JJS AFX",
    "ADP": "IN RP",
    "ADV": "RB RBR RBS WRB",
    "AUX": "MD",
    "CCONJ": "CC",
    "DET": "DT PDT",
    "INTJ": "UH",
    "NOUN": "NN NNS",
    "NUM": "CD LS",
    "PART": "POS TO",
    "PRON": "EX PRP PRP$ WDT WP WP$",
    "PROPN": "NNP NNPS ADD",
    "PUNCT": ". , : `` '' -LRB- -RRB- HYPH NFP",
    "SYM": "$ # SYM",
    "VERB": "VB VBD VBG VBN VBP VBZ",
}
_BY_TAG = {tag: universal for universal, tags in _PENN_TAGS.items() for tag in tags.split()}
#: The tags that a word in each of these relations may have. Any other becomes the first.
_BY_RELATION = {
    "advmod": ("ADV", "ADJ", "CCONJ", "DET", "PART", "SYM"),
    "aux": ("AUX",),
    "case": ("ADP", "PART", "ADV", "VERB", "SYM"),
    "cc": ("CCONJ", "ADV", "SYM"),
    "cop": ("AUX",),
    "det": ("DET",),
    "expl": ("PRON",),
    "mark": ("SCONJ", "PART", "ADV", "VERB"),
    "nummod": ("NUM", "NOUN", "SYM"),
    "punct": ("PUNCT",),
}


def universal_tag(word: str, tag: str, relation: str) -> str:
    """The UPOS of a word with this Penn tag and dependency relation. The relation may be "" if unknown.

    The relation settles what the tag leaves open: `is` (VBZ) is AUX as a copula, and otherwise VERB.
    """
    universal = _BY_TAG.get(tag, "X")
    relation = relation.partition(":")[0]
    if tag == "RB" and word.lower() in ("not", "n't"):
        universal = "PART"
    elif tag == "TO" and relation == "case":
        universal = "ADP"
    if allowed := _BY_RELATION.get(relation):
        return universal if universal in allowed else allowed[0]
    if universal == "PUNCT" and relation not in ("root", ""):
        return "SYM"
    if tag == "DT" and relation in ("nsubj", "obj", "iobj", "obl"):
        return "PRON"
    return universal
