"""Whether `explain` names the EDUs that matter.

    python benchmarks/faithfulness.py CORPUS MODEL

In each document, the tenth of the EDUs that speak most for the predicted class is cut from the text, and the
rest is parsed and judged again. So are as many random EDUs, and, since the top ones may be longer, random
EDUs with at least as many words. Printed are the mean fall of that class's log-odds, with its standard error,
and the share of verdicts that change.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import herogeo
from data_pipeline.readers import read_input
from herogeo.explanation import explain

TOP, RANDOM, AS_LONG = "top-ranked", "random, as many EDUs", "random, as many words"


def without(text, edus):
    cut = edus.sort_values("start")
    kept = zip([0, *cut["end"]], [*cut["start"], None], strict=True)
    return " ".join(text[start:end].strip(" ") for start, end in kept).strip()


def removals(model, texts, share=0.1, draws=3, seed=0):
    """A row for each document and way of cutting. Documents without a verdict or a second EDU have none."""
    random, rows = np.random.default_rng(seed), []
    for number, text in enumerate(texts):
        whole = explain(model, text)
        if whole.status != "ok" or len(edus := whole.ranked("edu")) < 2:
            continue
        top = edus.nlargest(max(1, round(share * len(edus))), "effect")
        cuts = [(TOP, top)]
        for _ in range(draws):
            drawn = edus.sample(frac=1, random_state=random)
            enough = np.searchsorted(drawn["words"].cumsum(), top["words"].sum()) + 1
            cuts += [(RANDOM, drawn.head(len(top))), (AS_LONG, drawn.head(enough))]
        scores = model.predict_proba([without(text, cut) for _, cut in cuts])
        for (name, _), probabilities in zip(cuts, scores, strict=True):
            if not np.isnan(probabilities).any():
                rest = replace(whole, probabilities=dict(zip(model.classes, probabilities, strict=True)))
                rows.append((name, number, whole.log_odds - rest.log_odds, rest.label != whole.label))
    table = pd.DataFrame(rows, columns=["removed", "document", "fall", "changed"])
    return table.groupby(["removed", "document"], sort=False).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("model", type=Path)
    parser.add_argument("--split", default="validation")
    parser.add_argument("--documents", type=int, help="a random choice of this many; by default all")
    options = parser.parse_args()
    rows = read_input(options.corpus).rows
    texts = rows["text"][rows["split"] == options.split].sample(frac=1, random_state=0)
    by_way = removals(herogeo.load(options.model), texts.iloc[: options.documents]).groupby(
        "removed", sort=False
    )
    columns = {"documents": ("fall", "size"), "fall": ("fall", "mean"), "error": ("fall", "sem")}
    print(by_way.agg(**columns, changed=("changed", "mean")).round(3).to_string())


if __name__ == "__main__":
    main()
