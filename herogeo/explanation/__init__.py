"""Which EDUs, phrases and words moved a prediction. See docs/explain.md."""

from collections.abc import Iterator

import numpy as np

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError
from herogeo.explanation.views import Explanation
from herogeo.model.model import Model, as_documents

__all__ = ["Explanation", "explain", "explain_documents"]


def explain(model: Model, text: str, toward: str | None = None) -> Explanation:
    """How each part of a text moved the model toward a class, by default the one that it predicts."""
    (explanation,) = explain_documents(model, as_documents([text]), toward)
    return explanation


def explain_documents(
    model: Model, documents: Documents, toward: str | None = None, show_progress: bool = False
) -> Iterator[Explanation]:
    """One for each row, in order. A row without a verdict has only its status."""
    numbers = {class_key(name): number for number, name in enumerate(model.classes)}
    if toward is not None and class_key(toward) not in numbers:
        raise InputError(f"the model has no class {toward!r}. Its classes are {some(model.classes)}.")
    for part in model.parsed(documents, show_progress):
        rows = zip(part.rows["id"], part.rows["text"], part.trees or [], *model.judge(part), strict=True)
        for name, text, tree, probabilities, status in rows:
            if tree is None or status != "ok":
                yield Explanation(name, text, status)
                continue
            target = int(np.argmax(probabilities)) if toward is None else numbers[class_key(toward)]
            by_class = dict(zip(model.classes, probabilities.tolist(), strict=True))
            effects = model.word_effects(tree, target).astype(float)
            yield Explanation(name, text, status, by_class, model.classes[target], tree, effects)
