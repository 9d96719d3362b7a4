"""A pretrained transformer from the Hugging Face hub as an encoder of whole texts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.arrays import slices_within_budget
from herogeo.engines.interface import to_device
from herogeo.nn.hub import HubModel

log = logging.getLogger(__name__)


@dataclass
class Tokenized:
    """Texts as token ids, for the training loop."""

    ids: list[np.ndarray]
    sizes: np.ndarray

    def batch(self, members: np.ndarray) -> list[np.ndarray]:
        return [self.ids[member] for member in members]


class TextEncoder(nn.Module):
    """A transformer with its tokenizer, which reads a text's first `tokens` tokens (0: as many as it can)."""

    def __init__(self, source: HubModel, tokens: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.tokenizer, self.transformer = source.load(dtype)
        limit = self.tokenizer.model_max_length
        positions = getattr(self.transformer.config, "max_position_embeddings", limit)
        if limit > positions:  # The tokenizer does not say. RoBERTa cannot use its first two positions.
            limit = positions - 2
        if tokens > limit:
            log.warning("%s takes at most %d tokens, so it reads that many of each text", source.name, limit)
        self.tokens = min(tokens or limit, limit)

    def tokenize(self, texts: list[str]) -> Tokenized:
        """Each text's token ids. The rest of a long text is cut off."""
        ids = []
        for part in slices_within_budget(
            map(len, texts), 10**6
        ):  # The tokenizer holds on to the tokens that it cuts off.
            found = self.tokenizer(texts[part], truncation=True, max_length=self.tokens)["input_ids"]
            ids += [np.array(tokens or [0], np.int32) for tokens in found]
        return Tokenized(ids, np.array(list(map(len, ids))))

    def forward(self, texts: Sequence[np.ndarray]) -> Tensor:
        """(texts, 2, width) float32: the mean token state two thirds up the layers, and in the last layer."""
        lengths = np.array(list(map(len, texts)))
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self.tokenizer.pad_token_id or 0, np.int64)
        padded[is_token] = np.concatenate(texts)
        ids, mask = (to_device(array, self.transformer.device) for array in (padded, is_token))
        found = self.transformer(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
        layers = len(found.hidden_states) - 1
        states = torch.stack([found.hidden_states[max(2 * layers // 3, 1)], found.last_hidden_state], dim=1)
        return (states.float() * mask[:, None, :, None]).sum(2) / mask.sum(1)[:, None, None]
