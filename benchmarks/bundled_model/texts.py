"""The texts that the bundled encoder learns from: an excerpt of each article, and some headlines."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

#: An excerpt of this many words fits into one of the teacher's windows.
EXCERPT_WORDS = 170
#: The largest publishers give this many excerpts at most, and small ones give two from each article.
MOST_FROM_A_PUBLISHER, SMALL_PUBLISHER = 1800, 300
HEADLINES = 12_000
SHINGLE_WORDS = 12
_AFTER_SENTENCE = re.compile(r"(?<=[a-z]{2}[.!?]\s)|(?<=[.!?][\"”]\s)|(?<=\n\n)")


def articles(data: Path) -> pd.DataFrame:
    """All of `pretraining/`, shuffled, without copies and stubs. `source` names each one's collection."""
    files = sorted((data / "pretraining").glob("*.parquet"))
    rows = pd.concat([pd.read_parquet(file).assign(source=file.stem.split("-")[0]) for file in files])
    rows = rows[rows.text.str.count(" ") > 50].drop_duplicates("text")
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def without_scored_texts(rows: pd.DataFrame, data: Path) -> pd.DataFrame:
    """Drops each row of which a tenth stands in a text that the probes or ReCOVery score."""
    scored = [pd.read_parquet(file).text for file in (data / "probes").glob("*.parquet")]
    scored.append(pd.read_csv(data / "news/recovery/recovery-news-data.csv.gz").body_text.dropna())
    scored.append(pd.read_csv(data / "news/constraint/english_test_with_labels.csv").tweet)
    known = {shingle for text in pd.concat(scored) for shingle in _shingles(text, 1)}
    shares = [np.mean([one in known for one in _shingles(text, 6)] or [0]) for text in rows.text]
    return rows[np.array(shares) < 0.1]


def pretraining_texts(data: Path) -> pd.DataFrame:
    """`id`, `text`, `publisher` and `author`. No row has a label, or a publisher that ReCOVery links to."""
    rows = articles(data).query("not in_recovery").groupby("publisher").head(MOST_FROM_A_PUBLISHER)
    is_small = rows.groupby("publisher").id.transform("size") < SMALL_PUBLISHER
    random, excerpts = np.random.default_rng(0), []
    for row, count in zip(rows.itertuples(), 1 + is_small, strict=True):
        passages = list(_passages(_AFTER_SENTENCE.split(f"{row.title}\n\n{row.text}")))
        # Openings and endings say most about a publisher, so they are drawn more often.
        odds = np.ones(len(passages))
        odds[0] += 1
        odds[-1] += 0.5
        drawn = random.choice(len(passages), min(count, len(passages)), replace=False, p=odds / odds.sum())
        excerpts += [(passages[place], row.publisher, row.author) for place in drawn]
    excerpts += [(row.title, row.publisher, "") for row in rows[:HEADLINES].itertuples() if row.title]
    texts = pd.DataFrame(excerpts, columns=["text", "publisher", "author"]).drop_duplicates("text")
    texts = without_scored_texts(texts, data).sample(frac=1, random_state=0)
    return texts.assign(id=[f"excerpt {number}" for number in range(len(texts))])


def _passages(sentences: Iterable[str]) -> Iterator[str]:
    passage = ""
    for sentence in sentences:
        if passage.strip() and len((passage + sentence).split()) > EXCERPT_WORDS:
            yield passage.strip()
            passage = ""
        passage += sentence
    yield passage.strip()


def _shingles(text: str, step: int) -> list[int]:
    words = re.findall(r"[a-z0-9]+", text.lower())
    starts = range(0, max(len(words) - SHINGLE_WORDS + 1, 1), step)
    return [hash(tuple(words[start : start + SHINGLE_WORDS])) for start in starts]
