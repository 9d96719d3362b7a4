"""The methods that HERO is compared with. This table imports none of them."""

from typing import Any, NamedTuple


class Baseline(NamedTuple):
    """Where a baseline is implemented, and its settings in the two recipes."""

    home: str  #: The `module:class` of its `Method`.
    summary: str
    paper: dict[str, Any]  #: The fields of `Recipe` that differ from the paper's for HERO.
    default: dict[str, Any]  #: What the default recipe changes in those, besides the word vectors.
    is_network: bool = False  #: Whether it has epochs and a learning rate.


def _estimator(home: str, summary: str, **paper: Any) -> Baseline:
    return Baseline(f"herogeo.baselines.{home}", summary, paper, {})


def _network(home: str, summary: str, **paper: Any) -> Baseline:
    default = {"learn_words": True, "balance_classes": True, "lr": 2e-3, "lr_falls": True}
    length = {"epochs": 6, "min_steps": 100}
    return Baseline(f"herogeo.baselines.{home}", summary, {"batch_size": 16} | paper, default | length, True)


_HUB = {"leaves": "distilbert/distilroberta-base", "leaf_tokens": 256, "bfloat16": True}
_FINE_TUNING = {
    "lr": 3e-5,
    "lr_falls": True,
    "clip": 1.0,
    "epochs": 3,
    "min_steps": 100,
    "batch_size": 16,
    "balance_classes": True,
}
BASELINES: dict[str, Baseline] = {
    "tfidf": _estimator("tfidf:Tfidf", "TF-IDF of words and word pairs, and a linear SVM"),
    "fine-tuned": Baseline(
        "herogeo.baselines.fine_tuned:FineTuned",
        "a pretrained transformer from the hub, fine-tuned",
        _HUB | _FINE_TUNING,
        {},
        is_network=True,
    ),
    "frozen": _estimator(
        "frozen:Frozen", "a pretrained transformer's embeddings, and logistic regression", **_HUB
    ),
    "hclf": _estimator("hclf:Hclf", "counts of words, tags, rules and relations; the best of 7 classifiers"),
    "eann": _network("convolutional:Eann", "a Text-CNN with an event adversary", learn_words=True),
    "han": _network("recurrent:Han", "Bi-GRUs with attention over words, then over sentences"),
    "drnn": _network("drnn:Drnn", "a recursive network over discourse dependencies", clip=5.0),
    "text-gcn": Baseline(
        "herogeo.baselines.text_gcn:TextGcn",
        "convolutions over one graph of words and documents",
        {"lr": 0.01, "epochs": 200},  # As in the original, where an epoch is a single step.
        {"lr": 0.02, "patience": 40, "balance_classes": True},
        is_network=True,
    ),
    "transformer": _network("transformer:Transformer", "a Transformer encoder, from scratch", lr=1e-3),
    "lexical": _estimator("content:Content", "counts and lengths of words"),
    "syntactic": _estimator("content:Content", "frequencies of words, word pairs, punctuation and tags"),
    "news": _estimator("content:Content", "quoted words, links and paragraphs"),
    "content": _estimator("content:Content", "the lexical, syntactic and news features together"),
    "nmf": _estimator("content:Content", "topics from the news-word matrix", dim=50),
    "tensor": _estimator("content:Content", "topics from the news-word-word tensor, by CP-APR", dim=50),
    "text-cnn": _network("convolutional:TextCnn", "convolutions over words, and their maxima"),
    "lstm": _network("recurrent:Lstm", "an LSTM over the words"),
    "bilstm": _network("recurrent:BiLstm", "an LSTM in each direction"),
    **{
        f"{weighting}-{short}": _estimator("dependencies:Weighted", f"{name} and {classifier}")
        for short, classifier in (("forest", "a random forest"), ("svc", "a linear SVC"))
        for weighting, name in (("tfidf", "TfIdf"), ("dgw", "Dgw"), ("multiple-dgw", "MultipleDgw"))
    },
}
