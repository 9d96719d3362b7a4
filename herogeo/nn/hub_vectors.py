"""Each word's vector in its context, from a frozen encoder on the Hugging Face hub."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from data_pipeline.arrays import slices_within_budget
from data_pipeline.errors import InputError
from data_pipeline.storage.digests import digest
from data_pipeline.tree import Tree
from herogeo.engines.threads import torch_threads
from herogeo.nn.hub import HubModel

#: In tokens: what the encoder sees at once, and what one call holds.
_WINDOW, _CALL = 256, 1024


class TextVectors(NamedTuple):
    first_token: np.ndarray  #: (width,) float32: the mean of the windows' first tokens, which sum them up
    words: np.ndarray  #: (words read, width) float16


class HubVectors:
    """Reads the first `tokens` tokens of each text (0: all), a window at a time.

    A vector is the output of `layer`, or without one the mean of the upper third of the layers.
    """

    def __init__(
        self, model: HubModel, tokens: int, device: str, dtype: torch.dtype, layer: int | None = None
    ) -> None:
        self._model, self._device, self._dtype = model, device, dtype
        self._tokens, self._layer = tokens, layer
        #: Equal for two readers that give the same vectors.
        self.identity = digest(model.revision, tokens, layer, str(dtype))

    def read(self, trees: Sequence[Tree]) -> Iterator[TextVectors]:
        """The vectors of each tree's `text()`."""
        tokenizer, _ = self._loaded
        cut = tokenizer(
            [tree.text() for tree in trees],
            truncation=True,
            max_length=_WINDOW,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        owner = np.array(cut["overflow_to_sample_mapping"])
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        read = np.flatnonzero(place * _WINDOW < (self._tokens or np.inf))
        ids = cut["input_ids"]
        states: dict[int, np.ndarray] = {}
        # Only windows of one length share a call. Padding would change the rounding, and so a text's answer.
        sizes = np.array([len(ids[window]) for window in read])
        for size in np.unique(sizes).tolist():
            windows = read[sizes == size].tolist()
            for part in slices_within_budget([size] * len(windows), _CALL):
                states |= zip(windows[part], self._states([ids[one] for one in windows[part]]), strict=True)
        for number, tree in enumerate(trees):
            own = read[owner[read] == number]
            start, end = np.concatenate([cut["offset_mapping"][window] for window in own]).T
            found = [states.pop(window) for window in own]
            first = np.average([part[0] for part in found], axis=0, weights=[len(part) for part in found])
            words = _by_word(tree, start[end > start], end[end > start], np.concatenate(found)[end > start])
            yield TextVectors(first.astype(np.float32), words)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        if self._layer and self._layer > (depth := self._model.config().num_hidden_layers):
            raise InputError(f"{self._model.name} has {depth} layers, and so no layer {self._layer}.")
        layers: dict[str, Any] = {"num_hidden_layers": self._layer} if self._layer else {}
        tokenizer, encoder = self._model.load(self._dtype, **layers)
        return tokenizer, encoder.to(self._device)

    @torch.no_grad()
    @torch_threads()
    def _states(self, ids: list[list[int]]) -> np.ndarray:
        """(windows, tokens, width) float16."""
        _, encoder = self._loaded
        found = encoder(
            input_ids=torch.tensor(ids, device=self._device), output_hidden_states=not self._layer
        )
        if self._layer:
            return found.last_hidden_state.half().numpy(force=True)
        layers = found.hidden_states[1:]
        upper = torch.stack(layers[2 * len(layers) // 3 :]).float()
        # In some encoders the states grow from layer to layer.
        return functional.layer_norm(upper, upper.shape[-1:]).mean(0).half().numpy(force=True)


def _by_word(tree: Tree, start: np.ndarray, end: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The mean of the tokens that overlap each word, up to the last word that one does."""
    words = tree.offsets[tree.offsets[:, 0] < end.max(initial=0)]
    first, last = np.searchsorted(end, words[:, 0], side="right"), np.searchsorted(start, words[:, 1])
    sums = np.pad(tokens.cumsum(axis=0, dtype=np.float32), ((1, 0), (0, 0)))
    return ((sums[last] - sums[first]) / np.maximum(last - first, 1)[:, None]).astype(np.float16)
