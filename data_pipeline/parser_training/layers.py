"""The parser's layers in PyTorch, each made when its name is first used."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import bounds
from data_pipeline.parser.layers import Rows


class TrainableLayers(nn.Module):
    """`Layers` for training."""

    def embed(self, name: str, ids: np.ndarray, count: int, width: int) -> Tensor:
        def make() -> nn.Module:
            return nn.EmbeddingBag.from_pretrained(torch.randn(count, width) * 0.05, freeze=False, mode="sum")

        return self._layer(name, make)(torch.as_tensor(ids).long())

    def shared(self, x: Rows) -> Tensor:
        return x

    def linear(self, name: str, x: Rows, width: int, relu: bool = False) -> Tensor:
        out = self._layer(name, lambda: nn.Linear(x.shape[1], width))(torch.as_tensor(x))
        return out.relu() if relu else out

    def bilstm(self, name: str, x: Rows, lengths: np.ndarray, width: int) -> Tensor:
        # Two one-way LSTMs with the padding last: exact, and much faster on a CPU than packed sequences.
        edges = bounds(lengths)
        steps = np.arange(lengths.max())[:, None]
        real = steps < lengths
        halves = []
        for side, places in (("forward", edges[:-1] + steps), ("backward", edges[1:] - 1 - steps)):
            lstm = self._layer(f"{name}/{side}", lambda: _lstm(x.shape[1], width // 2))
            padded = x.index_select(0, torch.from_numpy(places.clip(0, len(x) - 1).ravel()))
            states = lstm(padded.view(*places.shape, -1))[0].flatten(0, 1)
            back = np.empty(len(x), np.int64)
            back[places[real]] = np.flatnonzero(real)
            halves.append(states.index_select(0, torch.from_numpy(back)))
        return self.join(halves)

    def dropout(self, x: Rows, rate: float, whole_rows: bool = False) -> Tensor:
        x = torch.as_tensor(x)
        if not self.training:
            return x
        # Random bytes, drawn eight at a time: torch's own dropout would take a fifth of a step.
        count = len(x) if whole_rows else x.numel()
        noise = torch.empty(count // 8 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
        return x * (noise[:count].view(len(x), -1) >= round(rate * 256)).float().div_(1 - rate)

    def join(self, parts: Sequence[Rows]) -> Tensor:
        return torch.cat(list(parts), dim=1)

    def dots(self, left: Rows, right: Rows, i: np.ndarray, j: np.ndarray) -> Tensor:
        return (left @ right.T)[i, j]

    def export(self) -> dict[str, np.ndarray]:
        """The weights in half precision, under the names that `CompiledLayers` reads."""
        weights = {}
        for name, layer in self.named_children():
            own = layer.state_dict()
            if isinstance(layer, nn.LSTM):
                bias = own["bias_ih_l0"] + own["bias_hh_l0"]
                own = {"input.weight": own["weight_ih_l0"], "state.weight": own["weight_hh_l0"], "bias": bias}
            elif isinstance(layer, nn.EmbeddingBag):
                own = {"table": own["weight"]}
            prefix = name.removesuffix("_layer").replace("/", ".")
            weights.update({f"{prefix}.{part}": value.half().numpy() for part, value in own.items()})
        return weights

    def _layer(self, name: str, make: Callable[[], nn.Module]) -> nn.Module:
        if f"{name}_layer" not in self._modules:
            self.add_module(f"{name}_layer", make())
        return self.get_submodule(f"{name}_layer")


def padded_pair_scores(left: Tensor, right: Tensor, places: np.ndarray) -> Tensor:
    """(sentences, longest, longest): `left[i] · right[j]` for the words at `places`, a sentence a row."""
    index = torch.from_numpy(places)
    return functional.embedding(index, left) @ functional.embedding(index, right).mT


def _lstm(inputs: int, width: int) -> nn.LSTM:
    lstm = nn.LSTM(inputs, width)
    weights = lstm.state_dict()
    for gate in weights["weight_hh_l0"].chunk(4):
        nn.init.orthogonal_(gate, gain=0.8)
    weights["bias_hh_l0"].chunk(4)[1].fill_(1.0)  # start by remembering
    return lstm
