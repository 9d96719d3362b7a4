"""Which engine runs, by name, device and width."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor

from data_pipeline.errors import InputError, need
from data_pipeline.simd.floats import HAS_BFLOAT16
from herogeo.engines.interface import AggregatorKind, Engine, can_be_paired
from herogeo.recipes import EngineName

#: The Triton kernels hold a tile's states in registers, which bounds their width.
GPU_WIDEST = 512
#: The card on which `make gpu` has passed. Until one is named here, `auto` means scatter on CUDA.
GPU_PASSED_ON: str | None = None


def choose_engine(
    name: EngineName, leaves: Tensor, aggregator: AggregatorKind = "bigru", may_round: bool = False
) -> Engine:
    """With `may_round`, `auto` takes bfloat16 where that can run."""
    cuda, obstacle = leaves.device.type == "cuda", _fused_obstacle(leaves, aggregator)
    no_rounding = obstacle or _rounding_obstacle(leaves)
    if cause := {"fused": obstacle, "bfloat16": no_rounding}.get(name):
        raise InputError(f"the {name} engine runs {cause}; use {'scatter' if obstacle else 'fused'}")
    if name == "bfloat16" or (name == "auto" and may_round and not no_rounding):
        return partial(import_module("herogeo.engines.cpu.fused").encode, rounded=True)
    if name == "auto":
        trusted = not cuda or (GPU_PASSED_ON and find_spec("triton"))
        name = "fused" if trusted and not obstacle else "scatter"
    if name == "fused" and cuda:
        need("triton", "gpu")
        return import_module("herogeo.engines.gpu.fused").encode
    if name == "fused":
        return import_module("herogeo.engines.cpu.fused").encode
    encode = import_module(f"herogeo.engines.{name}").encode
    return encode if aggregator == "bigru" else partial(encode, aggregator=aggregator)


def _fused_obstacle(leaves: Tensor, aggregator: AggregatorKind) -> str | None:
    if aggregator != "bigru":
        return f"the Bi-GRU, not the {aggregator} aggregator"
    if leaves.dtype != torch.float32 or leaves.device.type not in ("cpu", "cuda"):
        return f"float32 on a CPU or on CUDA, not {leaves.dtype} on {leaves.device}"
    if leaves.device.type == "cuda" and leaves.shape[1] > GPU_WIDEST:
        return f"widths up to {GPU_WIDEST} on CUDA, not {leaves.shape[1]}"
    return None


def _rounding_obstacle(leaves: Tensor) -> str | None:
    if leaves.device.type != "cpu" or not HAS_BFLOAT16:
        return "on a CPU with AVX-512 BF16"
    if not can_be_paired(leaves.shape[1]):
        return f"widths from 64 that are multiples of 4, not {leaves.shape[1]}"
    return None
