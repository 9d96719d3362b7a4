"""The three kinds of run. Each returns its results as JSON values."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import StratifiedKFold

from data_pipeline.documents import Documents
from data_pipeline.splits import families
from herogeo.analysis import analyze
from herogeo.baselines.dependencies import pipeline
from herogeo.learning.metrics import score
from herogeo.model.training import train
from herogeo.model.verdicts import probabilities_of
from herogeo.recipes import Recipe
from herogeo.reproduction.papers import FINDINGS

_FOLDS = 10


def train_and_test(documents: Documents, recipe: Recipe, checkpoint: Path, device: str) -> dict[str, Any]:
    """Train, and score every test document that has a tree."""
    model = train(documents, recipe, device=device, checkpoint=checkpoint, show_progress=True)
    test = documents.where(documents.rows["split"] == "test").labelled()
    gold = np.array([model.classes.index(label) for label in test.rows["label"]])
    found = {
        "test": score(gold, probabilities_of(model, test)),
        "validation": model.training["validation"]["macro_f1"],
    }
    if history := model.training.get("history"):
        curve = [epoch["validation"]["macro_f1"] for epoch in history]
        found |= {"epochs": len(history), "best_epoch": model.training["best_epoch"], "curve": curve}
    return found | {
        name: model.training[name] for name in ("classifier", "classifiers") if name in model.training
    }


def cross_validate(documents: Documents, recipe: Recipe) -> dict[str, Any]:
    """Each fold's scores. Of near copies only the first takes part, so that none is on both sides."""
    documents = documents.labelled()
    # The paper's folds keep no groups apart.
    copies = families(documents.rows.drop(columns="group", errors="ignore"))
    documents = documents.where(~pd.Series(copies).duplicated())
    trees = list(documents.parsed_trees())
    fake = (documents.rows["label"] == "fake").to_numpy()
    folds = []
    for fitting, test in StratifiedKFold(_FOLDS, shuffle=True, random_state=recipe.seed).split(fake, fake):
        fitted = pipeline(recipe.method, recipe.seed).fit([trees[i] for i in fitting], fake[fitting])
        verdicts = fitted.predict([trees[i] for i in test])
        precision, recall, f1, _ = precision_recall_fscore_support(fake[test], verdicts, zero_division=0)
        fold = {"accuracy": np.mean(verdicts == fake[test]), "f1": f1.mean()}
        for name, by_class in (("precision", precision), ("recall", recall)):
            fold |= {name: by_class.mean(), f"{name}_fake": by_class[1], f"{name}_real": by_class[0]}
        folds.append(fold)
    return {"documents": len(trees), "folds": pd.DataFrame(folds).to_dict("list")}


def style(documents: Documents) -> dict[str, Any]:
    """The tests of the paper's findings. `mean` is of fake news, and `other_mean` of real."""
    tests = analyze(documents).tests.set_index("measure").filter(["mean", "other_mean", "d", "p", "group_p"])
    tests = tests[tests.index.isin([finding.measure for finding in FINDINGS])]
    return {"tests": {measure: test.dropna().to_dict() for measure, test in tests.iterrows()}}
