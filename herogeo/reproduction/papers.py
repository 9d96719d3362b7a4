"""The tables that can be rerun, and what the papers print in them. This module imports nothing heavy."""

from typing import NamedTuple

from herogeo.baseline_table import BASELINES

ARTICLES = "recovery-trees"
STATEMENTS = "constraint"  #: It stands in for MM-COVID's short statements.
FAKENEWSNET = "fakenewsnet"
SAMPLE = "sample"
#: The learning rates that the paper tries.
GRID = (1e-4, 1e-3, 1e-2, 1e-1)
#: The row that the paper calls HERO.
BEST = "attribute"


class Table(NamedTuple):
    """The data sets and the rows of one table."""

    data: tuple[str, ...]
    rows: tuple[str, ...]


_BOTH = ARTICLES, STATEMENTS
_CHAPTER = "lexical", "syntactic", "news", "content", "nmf", "tensor", "text-cnn", "lstm", "bilstm"
TABLES = {
    "variants": Table(_BOTH, ("unified", "level", BEST)),
    "aggregators": Table(_BOTH, (BEST, "attention")),
    "ablations": Table(_BOTH, (BEST, "no-discourse", "no-syntax", "no-structure")),
    "baselines": Table(_BOTH, (BEST, "hclf", "transformer", "text-gcn", "eann", "han", "drnn", "tfidf")),
    "chapter": Table(_BOTH, _CHAPTER),
    "style": Table(_BOTH, ("style",)),
    "dependencies": Table((FAKENEWSNET,), tuple(n for n in BASELINES if n.endswith(("-forest", "-svc")))),
}
#: The settings of each row that is a form of HERO. Any other row is a baseline's name.
HERO_ROWS: dict[str, dict[str, str]] = {
    **{variant: {"variant": variant} for variant in TABLES["variants"].rows},
    "attention": {"aggregator": "attention"},
    "no-discourse": {"ablate": "discourse"},
    "no-syntax": {"ablate": "syntax"},
    "no-structure": {"ablate": "both"},
}

#: Zhou et al. (2023), Tables II and III: macro-F1, micro-F1 and "AUC", on ReCOVery and on MM-COVID.
_SCORES = {
    "unified": ((0.801, 0.822, 0.827), (0.889, 0.891, 0.899)),
    "level": ((0.817, 0.838, 0.841), (0.878, 0.878, 0.892)),
    "attribute": ((0.850, 0.869, 0.866), (0.894, 0.896, 0.896)),
    "hclf": ((0.752, 0.801, 0.746), (0.566, 0.624, 0.577)),
    "transformer": ((0.774, 0.793, 0.810), (0.804, 0.809, 0.806)),
    "text-gcn": ((0.841, 0.869, 0.835), (0.826, 0.836, 0.817)),
    "eann": ((0.811, 0.864, 0.795), (0.825, 0.926, 0.833)),
    "han": ((0.847, 0.869, 0.844), (0.840, 0.856, 0.846)),
    "drnn": ((0.711, 0.778, 0.698), (0.845, 0.846, 0.848)),
}
#: HERO's lead in "AUC", where the paper gives only that.
_LEADS = {
    "attention": ("0.01 or more", "0.01 or more"),
    "no-discourse": ("0.03", "about 0"),
    "no-syntax": ("0.07 to 0.09", "over 0.10"),
    "no-structure": ("over 0.30", "over 0.10"),
}
#: Nagy and Kapusta (2021): every mean that their prose gives for FakeNewsNet.
_FOLD_MEANS = {
    "tfidf-forest": {"precision": 0.8061, "recall": 0.7489},
    "multiple-dgw-forest": {"precision": 0.8632, "recall": 0.7823},
    "tfidf-svc": {"precision_fake": 0.7769},
    "multiple-dgw-svc": {"precision_fake": 0.7622},
}


def printed(data: str, row: str) -> dict[str, str]:
    """What the paper has for a row, by our name for each score."""
    if data == FAKENEWSNET:
        return {name: f"{value:.3f}" for name, value in _FOLD_MEANS.get(row, {}).items()}
    if data not in _BOTH or row not in _SCORES | _LEADS:
        return {}
    column = _BOTH.index(data)
    if row in _LEADS:
        return {"lead": _LEADS[row][column]}
    scores = dict(zip(("macro_f1", "micro_f1", "balanced_accuracy"), _SCORES[row][column], strict=True))
    scores["lead"] = _SCORES[BEST][column][2] - scores["balanced_accuracy"]
    return {name: f"{value:.3f}" for name, value in scores.items()}


class Finding(NamedTuple):
    """A difference in style that the paper reports between fake and real articles."""

    measure: str  #: The name in `herogeo.analysis`.
    larger: bool  #: Whether the measure is larger in fake news.
    p: float  #: The paper's bound on the p-value.
    in_statements: bool  #: Whether the paper claims it for short statements too.


_SYNTAX = "size", "maximum width", "mean width", "depth", "mean leaf depth", "leaves"
FINDINGS = (
    Finding("children: mean", True, 0.001, True),
    Finding("kind: edu", False, 0.05, False),
    Finding("tag: NNS", False, 0.001, False),
    *(Finding(label, True, 0.001, False) for label in ("tag: IN", "phrase: PP", "tag: DT")),
    *(Finding(f"syntax: {measure}", True, 0.01, True) for measure in _SYNTAX),
    *(
        Finding(f"{tree}: {size}", False, 0.01, False)
        for tree in ("discourse", "whole")
        for size in _SYNTAX[:3]
    ),
)
