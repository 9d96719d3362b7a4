"""Where a method goes wrong. Both functions read a frame of predictions, and give JSON values."""

from typing import Any

import pandas as pd
from sklearn.metrics import f1_score, precision_recall_fscore_support


def by_class(predictions: pd.DataFrame) -> dict[str, Any]:
    """`per_class`, with precision, recall and F1; and `confusion`, as counts[gold class][predicted class]."""
    gold, predicted = (predictions[name].to_numpy(str) for name in ("label", "prediction"))
    present, named = sorted(set(gold.tolist())), sorted({*gold.tolist(), *predicted.tolist()})
    columns = precision_recall_fscore_support(gold, predicted, labels=present, zero_division=0)
    table = pd.DataFrame(dict(zip(("precision", "recall", "f1", "n"), columns, strict=True)), present)
    counts = pd.crosstab(gold, predicted).reindex(index=present, columns=named, fill_value=0)
    return {"per_class": table.astype({"n": int}).to_dict("index"), "confusion": counts.to_dict("index")}


def by_value(predictions: pd.DataFrame, column: str) -> dict[str, dict[str, Any]]:
    """For each value of a column, commonest first: `n`, `micro_f1` (accuracy) and `macro_f1`.

    Macro-F1 is None for a value that lacks a class, since it would be a mean over other classes.
    """
    values = predictions[column].astype("string").fillna("")
    gold, predicted = (predictions[name].to_numpy(str) for name in ("label", "prediction"))
    classes = sorted(set(gold))
    found = {}
    for value, places in sorted(values.groupby(values).indices.items(), key=lambda item: -len(item[1])):
        own, answered = gold[places], predicted[places]
        has_all = len(set(own)) == len(classes)
        macro_f1 = float(f1_score(own, answered, labels=classes, average="macro")) if has_all else None
        found[value] = {"n": len(own), "micro_f1": float((own == answered).mean()), "macro_f1": macro_f1}
    return found
