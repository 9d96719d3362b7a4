"""Which engine runs, and why."""

import logging
from functools import cache, partial
from importlib import import_module
from typing import NamedTuple

import torch
from torch import Tensor

from data_pipeline.errors import InputError
from data_pipeline.simd.floats import HAS_BFLOAT16
from herogeo.engines.gpu import check
from herogeo.engines.interface import AggregatorKind, Engine, can_be_paired
from herogeo.recipes import EngineName

log = logging.getLogger(__name__)
#: The Triton kernels hold a tile's states in registers, which bounds their width.
GPU_WIDEST = 512


class Choice(NamedTuple):
    """What `auto` stands for, with a phrase that says why."""

    name: EngineName
    reason: str
    is_setback: bool = False  #: whether the user should hear of it, since a faster engine was expected


def choose_engine(
    name: EngineName, leaves: Tensor, aggregator: AggregatorKind = "bigru", may_round: bool = False
) -> Engine:
    """The engine with this name, for leaves of this device, type and width. InputError if it cannot run.

    With `may_round`, `auto` takes bfloat16 where that can run.
    """
    on_cuda = leaves.device.type == "cuda"
    if name == "auto":
        name, reason, is_setback = auto_choice(leaves, aggregator, may_round)
        if is_setback:
            _warn_once(f"using the slower scatter engine: {reason}. See `herogeo doctor`.")
    elif reason := obstacle(name, leaves, aggregator):
        raise InputError(f"{reason}; use {'scatter' if obstacle('fused', leaves, aggregator) else 'fused'}")
    elif name == "fused" and on_cuda and torch.are_deterministic_algorithms_enabled():
        _warn_once("the fused engine is not deterministic on CUDA; `auto` and `scatter` are.")

    if name == "bfloat16":
        return partial(import_module("herogeo.engines.cpu.fused").encode, rounded=True)
    if name == "fused":
        return import_module(f"herogeo.engines.{'gpu' if on_cuda else 'cpu'}.fused").encode
    encode = import_module(f"herogeo.engines.{name}").encode
    return encode if aggregator == "bigru" else partial(encode, aggregator=aggregator)


def runs_triton(name: EngineName, leaves: Tensor, aggregator: AggregatorKind) -> bool:
    """Whether `choose_engine` gives the Triton kernels for these arguments."""
    if leaves.device.type != "cuda":
        return False
    return (auto_choice(leaves, aggregator).name if name == "auto" else name) == "fused"


def auto_choice(leaves: Tensor, aggregator: AggregatorKind = "bigru", may_round: bool = False) -> Choice:
    """The fastest engine that is known to be right. On a new card, this runs the card's check."""
    if reason := _fused_limit(leaves, aggregator):
        return Choice("scatter", f"the fused engine runs {reason}")
    if leaves.device.type == "cpu":
        if may_round and not _bfloat16_limit(leaves):
            return Choice("bfloat16", "this processor multiplies in bfloat16")
        return Choice("fused", "it is the fastest in float32 on a CPU")
    if torch.are_deterministic_algorithms_enabled():
        return Choice("scatter", "deterministic algorithms are asked for, and the fused engine is not one")
    passed, reason = check.check_card(leaves.device)
    return Choice("fused" if passed else "scatter", reason, is_setback=not passed)


def obstacle(name: EngineName, leaves: Tensor, aggregator: AggregatorKind = "bigru") -> str:
    """Why this engine cannot run on such leaves; empty if it can."""
    if name not in ("fused", "bfloat16"):
        return ""
    if limit := _fused_limit(leaves, aggregator) or (name == "bfloat16" and _bfloat16_limit(leaves)):
        return f"the {name} engine runs {limit}"
    if leaves.device.type == "cuda" and (tool := check.missing_tool()):
        return f"the fused engine cannot run: {tool}"
    return ""


def _fused_limit(leaves: Tensor, aggregator: AggregatorKind) -> str:
    if aggregator != "bigru":
        return f"the Bi-GRU, not the {aggregator} aggregator"
    if leaves.dtype != torch.float32 or leaves.device.type not in ("cpu", "cuda"):
        return f"float32 on a CPU or on CUDA, not {leaves.dtype} on {leaves.device}"
    if leaves.device.type == "cuda" and leaves.shape[1] > GPU_WIDEST:
        return f"widths up to {GPU_WIDEST} on CUDA, not {leaves.shape[1]}"
    return ""


def _bfloat16_limit(leaves: Tensor) -> str:
    if leaves.device.type != "cpu" or not HAS_BFLOAT16:
        return "on a CPU with AVX-512 BF16"
    if not can_be_paired(leaves.shape[1]):
        return f"widths from 64 that are multiples of 4, not {leaves.shape[1]}"
    return ""


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
