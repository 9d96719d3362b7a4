"""The bundled verdict: a logistic regression on the frozen encoder's embeddings, and what it learns from."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from texts import articles, without_scored_texts
from torch.nn import functional

from data_pipeline.parser.draft import Tokens
from data_pipeline.parser_training import treebanks
from data_pipeline.readers import read_input

#: Each source's total weight, and the probability of `fake` that its fake and its real texts are taught.
#: Where style tells little, as in gossip, or a label is only a publisher's rating, that stays nearer even.
SOURCES = {
    "recovery": (3.0, 0.9, 0.05),
    "fakenewsnet": (0.3, 0.85, None),
    "constraint": (1.0, 0.95, 0.05),
    "allsides": (1.5, 0.55, 0.1),
    "gossipcop": (0.7, 0.6, 0.4),
    "fakehealth": (0.5, None, 0.1),
    "prose": (3.0, None, 0.08),
    "liar": (0.3, 0.5, 0.5),
}
#: A text of this many words keeps half of its logits.
HALF_TRUST_WORDS = 40
RIDGE, SHORTCUT_PENALTY = 0.02, 1.0
LONGEST, PROSE_WORDS = 4500, 500
LINKS = (
    "https://t.co/x7Gh2KpQ",
    "https://www.example.org/news/2020/story.html",
    "example.com/a?b=1",
    "bit.ly/2abc",
)
_COVID = re.compile(r"(?i)\b(?:covid(?:-?19)?|corona ?virus|sars-cov-2|pandemic)\b")


def labelled_texts(data: Path) -> pd.DataFrame:
    """`text`, `source`, `is_fake` and `group`. No test part, probe, GUM or CoAID text is among them."""
    parts = []
    for name in ("recovery", "constraint", "fakenewsnet", "liar"):
        rows = read_input(name).rows
        rows = rows[rows["split"].isin(["train", "validation"])] if "split" in rows else rows
        if name == "fakenewsnet":  # The probes have all of its real articles but a few failed downloads.
            rows = without_scored_texts(rows[rows["label"] == "fake"], data)
        rows = rows.sample(min(len(rows), 1500 if name == "liar" else 4000), random_state=0)
        parts.append(rows.assign(source=name, is_fake=rows["label"] == "fake"))
    rows = articles(data).query("not in_recovery").groupby("publisher").head(60)
    rows = without_scored_texts(rows.assign(text=rows.title + "\n\n" + rows.text, group=rows.publisher), data)
    rating = rows.publisher.map(
        pd.read_csv(data / "pretraining/publishers.csv", index_col="domain").reliability_label
    )
    is_reference = rows.publisher == "wikipedia.org"
    parts += [
        rows[is_reference].assign(source="prose", is_fake=False),
        rows.assign(is_fake=rating < 0)[(rows.source == "allsides") & rating.isin([-1, 1]) & ~is_reference],
        rows.assign(is_fake=rows.label == "fake")[(rows.source == "gossipcop") & ~is_reference][:1000],
        rows.assign(is_fake=False)[rows.source == "fakehealth"][:500],
        _ordinary_prose(data / "treebanks").assign(source="prose", is_fake=False),
    ]
    rows = pd.concat(parts, ignore_index=True)[["text", "source", "is_fake", "group"]]
    return rows[rows.text.str.strip() != ""].reset_index(drop=True)


def shortcut_pairs(rows: pd.DataFrame) -> pd.DataFrame:
    """`text` and `changed`: pairs that differ in a link or in COVID's names, and must get one verdict."""
    random = np.random.default_rng(0)
    texts = rows.text.sample(2500, random_state=0).str[:600]
    linked = [f"{text}{random.choice([' ', chr(10) * 2])}{random.choice(LINKS)}" for text in texts]
    about_covid = rows.text[rows.text.str[:600].str.contains(_COVID)].sample(1000, random_state=0).str[:600]
    renamed = [_COVID.sub(random.choice(["flu", "crisis", "storm", "illness"]), text) for text in about_covid]
    return pd.DataFrame({"text": [*texts, *about_covid], "changed": linked + renamed})


def fitted_classifier(rows: pd.DataFrame, vectors: np.ndarray, shifts: np.ndarray) -> torch.nn.Linear:
    """Logits of `fake` and `real`. `rows` needs `words`; `shifts` is what the shortcuts do to embeddings."""
    weight, of_fake, of_real = np.array([SOURCES[source] for source in rows.source], float).T
    by_source = rows.groupby("source").is_fake
    weight /= by_source.transform("nunique") * rows.groupby(["source", "is_fake"]).text.transform("size")
    target, weight, trust, vectors, shifts = (
        torch.tensor(np.asarray(array), dtype=torch.float32)
        for array in (
            np.where(rows.is_fake, of_fake, of_real),
            weight / weight.sum(),
            rows.words / (rows.words + HALF_TRUST_WORDS),
            vectors,
            shifts,
        )
    )
    slopes, bias = torch.zeros(vectors.shape[1], requires_grad=True), torch.zeros((), requires_grad=True)
    optimiser = torch.optim.LBFGS([slopes, bias], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = functional.binary_cross_entropy_with_logits(
            trust * (vectors @ slopes + bias), target, weight, reduction="sum"
        )
        total = total + RIDGE * slopes.square().sum() + SHORTCUT_PENALTY * (shifts @ slopes).square().mean()
        total.backward()
        return total

    optimiser.step(loss)
    classifier, signs = torch.nn.Linear(len(slopes), 2), torch.tensor([0.5, -0.5])
    classifier.load_state_dict({"weight": signs.outer(slopes.detach()), "bias": signs * bias.detach()})
    return classifier


def shortened(texts: pd.Series) -> list[str]:
    """Each text up to a length at which its embedding has settled."""
    return [text if len(text) < LONGEST else text[:LONGEST].rsplit(" ", 1)[0] for text in texts]


def _ordinary_prose(folder: Path) -> pd.DataFrame:
    """Blogs, mail, reviews, answers, letters, fiction and talk, from the treebanks EWT and MASC."""
    found = []
    for document in treebanks.ewt(folder, "train") + treebanks.masc(folder, "train"):
        sentences = [Tokens.spaced(one.words, one.gaps).text() for one in document.sentences]
        piece = np.cumsum([len(one.split()) for one in sentences]) // PROSE_WORDS
        found += [(text, document.name) for text in pd.Series(sentences).groupby(piece).agg(" ".join)]
    return pd.DataFrame(found, columns=["text", "group"])
