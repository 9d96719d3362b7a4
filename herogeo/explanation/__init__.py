"""Which passages (EDUs), phrases and words moved a prediction. See docs/explain.md."""

from collections.abc import Iterator

import numpy as np

from data_pipeline.documents import Documents, class_key, some
from data_pipeline.errors import InputError
from herogeo.explanation.views import Explanation
from herogeo.model.inputs import as_documents, parsed
from herogeo.model.model import Model
from herogeo.model.verdicts import judge, word_effects

__all__ = ["Explanation", "explain", "explain_documents"]


def explain(model: Model, text: str, toward: str | None = None) -> Explanation:
    """Find how far each part of a text moved a HERO model toward a class.

    Args:
        model: The model that judges the text.
        text: One raw text.
        toward: The class to explain. By default it is the one that the model predicts.

    Returns:
        The explanation, which shows itself in a notebook. Without a verdict, it has only a status.
    """
    (explanation,) = explain_documents(model, as_documents([text]), toward)
    return explanation


def explain_documents(
    model: Model,
    documents: Documents,
    toward: str | None = None,
    show_progress: bool = False,
    model_name: str = "",
) -> Iterator[Explanation]:
    """Yield what `explain` gives for each document, in order. `model_name` is what reports call the model."""
    numbers = {class_key(name): number for number, name in enumerate(model.classes)}
    if toward is not None and class_key(toward) not in numbers:
        raise InputError(f"the model has no class {toward!r}. Its classes are {some(model.classes)}.")
    described = _describe(model, model_name)
    for part in parsed(model, documents, show_progress):
        rows = zip(part.rows["id"], part.rows["text"], part.trees or [], *judge(model, part), strict=True)
        for name, text, tree, probabilities, status in rows:
            if tree is None or status != "ok":
                yield Explanation(name, text, status, model=described)
                continue
            target = int(np.argmax(probabilities)) if toward is None else numbers[class_key(toward)]
            by_class = dict(zip(model.classes, probabilities.tolist(), strict=True))
            effects = word_effects(model, tree, target).astype(float)
            yield Explanation(name, text, status, by_class, model.classes[target], tree, effects, described)


def _describe(model: Model, name: str) -> str:
    """For example, `runs/news, a HERO (level variant) trained on 1,420 documents of corpus`."""
    description = f"HERO ({model.recipe.variant} variant)"
    if {"documents", "corpus"} <= model.training.keys():
        description += f" trained on {model.training['documents']:,} documents of {model.training['corpus']}"
    return f"{name}, a {description}" if name else description
