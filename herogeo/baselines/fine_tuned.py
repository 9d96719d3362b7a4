"""The baseline that fine-tunes a pretrained transformer."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.documents import Documents
from herogeo.baselines.text_encoder import TextEncoder, Tokenized
from herogeo.baselines.vocabulary import canonical_texts
from herogeo.learning.method import Task
from herogeo.learning.minibatch import Network
from herogeo.learning.weight_files import read_weights, write_weights
from herogeo.nn.hub import HubModel, fastest_dtype
from herogeo.recipes import Recipe


class FineTuned(Network):
    """A linear classifier on the mean of the last layer, trained with the whole transformer.

    The saved model holds the transformer in the hub's own layout, and so needs no download.
    """

    pass_size = 2048

    def __init__(self, recipe: Recipe, source: HubModel, classes: int) -> None:
        super().__init__(recipe, revision=source.revision, classes=classes)
        self.encoder = TextEncoder(source, recipe.leaf_tokens, torch.float32)
        # A step uses few of the vocabulary's rows, and so need not fill a gradient for the rest.
        self.encoder.transformer.get_input_embeddings().sparse = True
        self._attention = self.encoder.transformer.config._attn_implementation
        self.dropout = nn.Dropout(0.1)
        self.classifier = nn.Linear(self.encoder.transformer.config.hidden_size, classes)

    @classmethod
    def untrained(cls, task: Task) -> Self:
        return cls(task.recipe, HubModel.locate(task.recipe.leaves), len(task.classes))

    def examples(self, documents: Documents) -> Tokenized:
        return self.encoder.tokenize(canonical_texts(documents))

    def forward(self, batch: Sequence[np.ndarray]) -> Tensor:
        # Scoring is in float32, where a text's answer depends neither on its batch nor on the processor.
        device = self.classifier.weight.device.type
        rounded = self.training and self.recipe.bfloat16 and fastest_dtype(device) == torch.bfloat16
        # With dropout, PyTorch's own attention would fall back to float32 on a CPU.
        self.encoder.transformer.set_attn_implementation("eager" if rounded else self._attention)
        with torch.autocast("cpu", torch.bfloat16, enabled=rounded):
            vectors = self.encoder(batch)[:, -1]
        return self.classifier(self.dropout(vectors))

    def save(self, folder: Path) -> None:
        self.encoder.tokenizer.save_pretrained(folder)
        self.encoder.transformer.save_pretrained(folder)
        write_weights(self.classifier, self.shape, folder)

    @classmethod
    def load(cls, folder: Path, recipe: Recipe) -> Self:
        weights, shape = read_weights(folder)
        network = cls(recipe, HubModel(recipe.leaves, folder, shape["revision"]), shape["classes"])
        network.classifier.load_state_dict(weights)
        return network
