"""The baseline that classifies a frozen transformer's embeddings."""

from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from cachetools import LRUCache
from torch import nn

from data_pipeline.documents import Documents
from data_pipeline.jobs.progress import progress_bar
from data_pipeline.storage.digests import digest
from herogeo.baselines.text_encoder import TextEncoder
from herogeo.baselines.vocabulary import canonical_texts
from herogeo.engines.interface import to_device
from herogeo.learning.method import Method, Task
from herogeo.learning.weight_files import read_weights, write_weights
from herogeo.nn.hub import HubModel, fastest_dtype
from herogeo.recipes import Recipe

#: The values of logistic regression's `C` among which validation chooses.
_INVERSE_PENALTIES = (1e-3, 1e-2, 1e-1, 1.0)
#: Frozen embeddings, up to 256 MB of them, so that folds and seeds encode no text twice.
_embeddings = LRUCache[str, np.ndarray](2**28, getsizeof=lambda vectors: vectors.nbytes)


class Frozen(nn.Module, Method):
    """Logistic regression on the standardised mean of one layer of a frozen transformer.

    Validation chooses the penalty, and whether that layer is the last or the one two thirds up. The saved
    model holds only the regression, and records the transformer's revision.
    """

    def __init__(self, recipe: Recipe, source: HubModel, classes: int, last_layer: bool = True) -> None:
        super().__init__()
        self.recipe = recipe
        self.source = source
        self.last_layer = last_layer
        self.classifier = nn.Linear(source.config().hidden_size, classes, dtype=torch.float64)

    @classmethod
    def fit(cls, task: Task) -> tuple[Self, dict[str, Any]]:
        method = cls(task.recipe, HubModel.locate(task.recipe.leaves), len(task.classes)).to(task.device)
        train = method.encode(task.train, task.show_progress)
        validation = method.encode(task.validation, task.show_progress)
        train_gold, validation_gold = task.gold(task.train), task.gold(task.validation)
        logits = {}
        for choice in product((False, True), _INVERSE_PENALTIES):
            method._regress(train, train_gold, *choice)
            logits[choice] = method._logits(validation)
        last_layer, c = min(logits, key=lambda choice: _balanced_loss(logits[choice], validation_gold))
        if task.validation_is_spare:
            train = np.concatenate([train, validation])
            train_gold = np.append(train_gold, validation_gold)
        method._regress(train, train_gold, last_layer, c)
        return method, {"last_layer": last_layer, "C": c, "logits": logits[last_layer, c]}

    def scores(self, documents: Documents) -> np.ndarray:
        return self._logits(self.encode(documents))

    @torch.no_grad()
    def encode(self, documents: Documents, show_progress: bool = False) -> np.ndarray:
        """(documents, 2, width): what `TextEncoder` gives for the documents' canonical texts."""
        device = str(self.classifier.weight.device)
        dtype = fastest_dtype(device) if self.recipe.bfloat16 else torch.float32
        vectors = []
        with progress_bar(show_progress) as progress:
            # Each text is encoded alone, since in bfloat16 its batch would change the rounding.
            for text in progress.track(canonical_texts(documents), description="encoding"):
                key = digest(self.source.revision, self.recipe.leaf_tokens, str(dtype), device, text)
                if key not in _embeddings:
                    encoder = _frozen_encoder(self.source, self.recipe.leaf_tokens, dtype, device)
                    _embeddings[key] = encoder(encoder.tokenize([text]).ids)[0].numpy(force=True)
                vectors.append(_embeddings[key])
        return np.stack(vectors)

    def save(self, folder: Path) -> None:
        shape = {"classes": self.classifier.out_features, "last_layer": self.last_layer}
        write_weights(self.classifier, shape | {"revision": self.source.revision}, folder)

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        weights, shape = read_weights(folder)
        method = cls(recipe, HubModel.locate(recipe.leaves, shape.pop("revision")), **shape)
        method.classifier.load_state_dict(weights)
        return method

    @torch.no_grad()
    def _regress(self, vectors: np.ndarray, gold: np.ndarray, last_layer: bool, c: float) -> None:
        """Fit the regression, and copy it into `classifier` with the standardisation folded in."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        self.last_layer = last_layer
        scaler = StandardScaler()
        features = scaler.fit_transform(vectors[:, int(last_layer)].astype(float))
        regression = LogisticRegression(C=c, class_weight="balanced", max_iter=1000).fit(features, gold)
        weight = regression.coef_ / scaler.scale_
        bias = regression.intercept_ - weight @ scaler.mean_
        # For two classes scikit-learn has one row, which is the second class's. The first row stays zero.
        self.classifier.weight.zero_()[-len(bias) :].copy_(torch.from_numpy(weight))
        self.classifier.bias.zero_()[-len(bias) :].copy_(torch.from_numpy(bias))

    def _logits(self, vectors: np.ndarray) -> np.ndarray:
        features = to_device(vectors[:, int(self.last_layer)].astype(float), self.classifier.weight.device)
        return self.classifier(features).numpy(force=True)


def _balanced_loss(logits: np.ndarray, gold: np.ndarray) -> float:
    """The cross-entropy, with each class weighted equally."""
    losses = nn.functional.cross_entropy(torch.from_numpy(logits), torch.from_numpy(gold), reduction="none")
    return float((losses.numpy() / np.bincount(gold)[gold]).sum())


@lru_cache(1)
def _frozen_encoder(source: HubModel, tokens: int, dtype: torch.dtype, device: str) -> TextEncoder:
    return TextEncoder(source, tokens, dtype).to(device).eval()
