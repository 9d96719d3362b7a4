"""The training loop that the parser's three networks share."""

import json
import logging
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.numpy import save_file

from data_pipeline.parser_training.layers import TrainableLayers
from data_pipeline.storage.files import replacing

Batch = TypeVar("Batch")
log = logging.getLogger(__name__)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Flush denormal numbers to zero within the block, as arithmetic on them is slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_without_denormals()
def fit(
    file: Path,
    labels: object,
    batches: Callable[[random.Random], Sequence[Batch]],
    loss: Callable[[TrainableLayers, Batch], torch.Tensor],
    validate: Callable[[], dict[str, float]],
    *,
    epochs: int,
    rate: float,
    decay: float,
) -> None:
    """AdamW with a short warm-up and a linear fall to zero. `file` is rewritten after each epoch."""
    torch.manual_seed(0)
    generator = random.Random(0)
    net = TrainableLayers()
    for batch in batches(generator)[:20]:
        loss(net, batch)  # makes the layers
    optimizer = torch.optim.AdamW(net.parameters(), rate, betas=(0.9, 0.98), weight_decay=decay, fused=True)
    for epoch in range(epochs):
        steps = batches(generator)
        total = 0.0
        for step, batch in enumerate(steps):
            done = (epoch + (step + 0.5) / len(steps)) / epochs
            optimizer.param_groups[0]["lr"] = rate * min(done / 0.02, 1, (1 - done) / 0.75)
            optimizer.zero_grad()
            value = loss(net, batch)
            value.backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimizer.step()
            total += value.item() / len(steps)
        with replacing(file) as staged:
            save_file(net.export(), staged, metadata={"labels": json.dumps(labels)})
        scores = ", ".join(f"{name} {score:.2f}" for name, score in validate().items())
        log.info("%s, epoch %d of %d: loss %.4f; dev %s", file.stem, epoch + 1, epochs, total, scores)
