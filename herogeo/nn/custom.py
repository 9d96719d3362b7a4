"""A user's own PyG aggregation inside the encoder: one instance for each of the variant's weight sets."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from data_pipeline.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.nn.aggr import Aggregation

#: Makes a new aggregation from (children, dim) to (parents, dim), given `dim`.
AggregationFactory = Callable[[int], "Aggregation"]


class CustomAggregations(nn.Module):
    """An aggregation for each name. All start with the same weights, which keeps their mean meaningful.

    With `share_weights`, `shared` holds a further one, and the parameters in `own` are differences from it.
    """

    def __init__(
        self, factory: AggregationFactory, dim: int, names: Sequence[str], share_weights: bool
    ) -> None:
        super().__init__()
        self.own = nn.ModuleDict({name: _made(factory, dim) for name in names})
        if len({id(weight) for weight in self.own.parameters()}) < len(names) * len(self.parameter_names()):
            raise InputError("the aggregator must make a new Aggregation, with new weights, at each call")
        self.shared = deepcopy(self.own[names[0]]) if share_weights else None
        self._start_alike()

    def reset_parameters(self) -> None:
        """Draw new weights. Inner layers go first, so that an aggregation's own rule has the last word."""
        for module in reversed(list(self.modules())[1:]):
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]
        self._start_alike()

    def parameter_names(self) -> list[str]:
        """The names of one aggregation's parameters."""
        return [name for name, _ in next(iter(self.own.values())).named_parameters()]

    def with_weights(self, number: int, weights: dict[str, Tensor]) -> nn.Module:
        """The aggregation with this number, computing with these tensors in place of its parameters.

        `torch.func.functional_call` would change the module itself, which other threads may be running.
        """
        module = list(self.own.values())[number]
        if all(weights[name] is weight for name, weight in module.named_parameters()):
            return module
        replacements = {id(weight): weights[name] for name, weight in module.named_parameters()}
        return deepcopy(module, replacements | {id(buffer): buffer for buffer in module.buffers()})

    @torch.no_grad()
    def _start_alike(self) -> None:
        start = next(iter(self.own.values())) if self.shared is None else self.shared
        for module in self.own.values():
            module.load_state_dict(start.state_dict())
        if self.shared is not None:
            for difference in self.own.parameters():
                difference.zero_()


def _made(factory: AggregationFactory, dim: int) -> nn.Module:
    from torch_geometric.nn.aggr import Aggregation

    example = "such as `lambda dim: LSTMAggregation(dim, dim)`"
    if isinstance(factory, nn.Module):
        raise InputError(f"the aggregator must be a function that makes an Aggregation, {example}")
    try:
        aggregation = factory(dim)
    except TypeError as error:
        raise InputError(
            f"the aggregator must take the width alone, {example}; it raised: {error}"
        ) from error
    if not isinstance(aggregation, Aggregation):
        raise InputError(f"the aggregator must make a PyG Aggregation; got {type(aggregation).__name__}")
    if any(map(nn.parameter.is_lazy, aggregation.parameters())):
        with torch.no_grad():  # A lazy layer gets its weights at its first call.
            aggregation(torch.zeros(4, dim), torch.tensor([0, 0, 1, 1]), dim_size=2)
    return aggregation
