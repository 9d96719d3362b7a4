"""From the first batch to the end of an epoch, the training loop never makes the host wait for the device.

Without a card, PyTorch's meta device stands in. It has no values, so any operation that reads one back, or
whose result has a size that depends on them, fails. Copies that would block are found by watching operations.
"""

import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import herogeo
from data_pipeline.corpus import read_corpus
from herogeo.engines.interface import to_device
from herogeo.hero.tree_network import HeroNetwork
from herogeo.learning import minibatch
from herogeo.learning.method import Task

aten = torch.ops.aten


class HostWaits(Exception):
    pass


class NoBlocking(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket in (aten._coalesce, aten.coalesce):
            raise HostWaits(operation)
        result = operation(*arguments, **options or {})
        given = [one for one in tree_leaves(arguments) if isinstance(one, torch.Tensor)]
        is_copied = any(one.is_cpu and one.ndim for one in given)
        if is_copied and any(getattr(one, "is_meta", False) for one in tree_leaves(result)):
            frame = sys._getframe()
            while frame and frame.f_code is not to_device.__code__:
                frame = frame.f_back
            if not frame:
                raise HostWaits(f"{operation} takes a host tensor that did not go through to_device")
        return result


class NoListsAsTensors(TorchFunctionMode):
    """On a card these are blocking copies. The meta device makes them without any operation."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        name = getattr(function, "__name__", "")
        index = arguments[1] if name in ("__getitem__", "__setitem__") else ()
        is_listed = any(
            isinstance(one, list | np.ndarray) for one in (index if type(index) is tuple else [index])
        )
        if (is_listed and arguments[0].is_meta) or (name in ("tensor", "new_tensor") and result.is_meta):
            raise HostWaits(f"{name} with values from the host")
        return result


@contextmanager
def never_waiting(device):
    if device == "meta":
        with NoBlocking(), NoListsAsTensors():
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    "wait",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x[[0]],
        lambda x: x.new_tensor([1]),
        lambda x: x[torch.tensor([0, 1])],
        lambda x: x + torch.ones(3).to(x.device),
        lambda x: torch.sparse_coo_tensor(x[None].long(), x, (3,), check_invariants=False).coalesce(),
    ],
)
def test_the_watch_catches_each_kind_of_wait(wait):
    with pytest.raises((HostWaits, RuntimeError, NotImplementedError)), never_waiting("meta"):
        wait(torch.ones(3, device="meta"))


class EpochEnded(Exception):
    pass


@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("kind", ["default", "attention", "wide"])
def test_a_whole_training_step_never_waits(corpus, device, kind, monkeypatch):
    documents = read_corpus(corpus)
    few = documents.where(documents.rows.index % 50 == 0)
    settings = {"aggregator": "attention", "readout": "root"} if kind == "attention" else {}
    recipe = herogeo.recipe(dim=10, pretrained=False, **settings)
    task = Task(few, few, sorted(set(documents.rows["label"])), recipe, device=device)
    network = HeroNetwork.untrained(task)
    if kind == "wide":
        readout = {"features": [4, 4], "widths": [3, 3], "labels": 5, "counted": [0, 1, 70]}
        network = HeroNetwork(herogeo.recipe(dim=10, readout="wide"), **network.shape | {"readout": readout})
    network.to(device)
    before = [weight._version for weight in network.words.parameters()]

    def end_epoch(_):
        raise EpochEnded

    with ExitStack() as watch, pytest.raises(EpochEnded):
        monkeypatch.setattr(network, "train", lambda: watch.enter_context(never_waiting(device)))
        monkeypatch.setattr(network, "logits", end_epoch)
        minibatch.fit(network, task)
    assert [weight._version for weight in network.words.parameters()] > before
