"""What `herogeo doctor` reports: this machine, the engine that each device gets, and the engines' speeds."""

import platform
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
import torch
from llvmlite import binding
from torch import Tensor

from data_pipeline.simd.floats import FEATURES
from herogeo.engines import synthetic
from herogeo.engines.choice import auto_choice, choose_engine, obstacle
from herogeo.engines.forest import Forest
from herogeo.engines.gpu import check
from herogeo.engines.interface import Engine
from herogeo.engines.threads import thread_count
from herogeo.recipes import RECIPES, EngineName

_PACKAGES = "herogeo", "torch", "torch-geometric", "triton", "numba", "numpy"
_USEFUL_FEATURES = "avx2", "fma", "avx512bw", "avx512vnni", "avx512bf16", "neon"
_DIM = RECIPES["default"].dim
_WORDS_A_TREE = 800
_BATCHES = {"cpu": [16], "cuda": [16, 256]}
_SECONDS_A_TIMING = 1.0


def diagnose(*, check_again: bool = False, timings: bool = False) -> dict[str, Any]:
    """The report, as JSON values: `versions`, `processor`, `devices` and, if asked for, `timings`.

    A card that has not been checked is checked now. `check_again` ignores a remembered result.
    """
    devices = [torch.device("cpu"), *(torch.device("cuda", n) for n in range(torch.cuda.device_count()))]
    versions = {"python": platform.python_version()} | {name: _version(name) for name in _PACKAGES}
    report = {
        "versions": versions | {"cuda": torch.version.cuda or "not in this PyTorch"},
        "processor": {
            "name": f"{platform.machine()} {binding.get_host_cpu_name()}",
            "features": [name for name in _USEFUL_FEATURES if f"+{name}" in FEATURES.split(",")],
            "threads": thread_count(),
        },
        "devices": [_describe(device, check_again) for device in devices],
    }
    if timings:
        report["timings"] = [row for device in devices[:2] for row in _timings(device)]
    return report


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _describe(device: torch.device, check_again: bool) -> dict[str, Any]:
    found: dict[str, Any] = {"device": str(device)}
    if device.type == "cuda":
        if check_again:
            check.forget(device)
        found |= check.describe_card(device) | {"check": check.check_card(device)._asdict()}
    leaves = torch.empty(0, _DIM, device=device)
    for task, may_round in (("training", True), ("inference", False)):
        choice = auto_choice(leaves, may_round=may_round)
        found[task] = {"engine": choice.name, "reason": choice.reason}
    return found


def _timings(device: torch.device) -> Iterator[dict[str, Any]]:
    """Words a second of each engine that is safe here. The host's time for the schedule is included."""
    leaves, weights = synthetic.inputs(_DIM, device)
    names: list[EngineName] = ["scatter"]
    if auto_choice(leaves).name == "fused":
        names += ["fused"] if obstacle("bfloat16", leaves) else ["fused", "bfloat16"]
    for trees in _BATCHES[device.type]:
        forest = synthetic.articles(trees, _WORDS_A_TREE)
        for name in names:
            run = partial(_run, choose_engine(name, leaves), leaves, forest, weights)
            row: dict[str, Any] = {"device": str(device), "engine": name, "width": _DIM, "trees": trees}
            for task, is_training in (("training", True), ("inference", False)):
                row[task] = round(trees * _WORDS_A_TREE / _seconds(partial(run, is_training), device))
            yield row


def _run(engine: Engine, leaves: Tensor, forest: Forest, weights: Tensor, is_training: bool) -> None:
    with torch.set_grad_enabled(is_training):
        roots = engine(leaves, forest, weights).of(np.flatnonzero(forest.parent < 0))
        if is_training:
            torch.autograd.grad(roots.square().sum(), [leaves, weights])


def _seconds(work: Callable[[], None], device: torch.device) -> float:
    """The mean time of a call, after one that compiles the kernels."""
    synchronize = partial(torch.get_device_module(device).synchronize, device)
    work()
    synchronize()
    started = time.perf_counter()
    calls = 0
    while not calls or time.perf_counter() - started < _SECONDS_A_TIMING:
        work()
        calls += 1
    synchronize()
    return (time.perf_counter() - started) / calls
