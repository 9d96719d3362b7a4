"""Any graph that a `pre_transform` returns, as bytes, without pickle."""

import inspect
import json
import re
from collections.abc import Callable, Set
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor
from torch_geometric.data import Data

from data_pipeline.errors import InputError
from herogeo.graphs.layout import Names

_PLAIN = (bool, int, float, str, tuple)
_REMEDY = "Pass the function as `transform`, which may return anything."


def pack(graph: Data, label_names: Names) -> bytes:
    if type(graph) is not Data:
        raise InputError(f"pre_transform must return a Data, not {type(graph).__name__}. {_REMEDY}")
    tensors, described = dict[str, Tensor](), dict[str, list[Any]]()
    for name, value in graph.to_dict().items():
        if value is label_names:
            described[name] = ["labels"]
        elif isinstance(value, Names):
            described[name] = ["names", list(value)]
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            described[name], tensors[name] = ["array"], torch.from_numpy(value.copy())
        elif isinstance(value, Tensor) and value.layout == torch.strided:
            described[name], tensors[name] = ["tensor"], torch.empty(value.shape, dtype=value.dtype)
            tensors[name].copy_(value.detach())
        else:
            described[name] = ["plain", value.item() if isinstance(value, np.generic) else value]
    try:
        return json.dumps(described).encode() + b"\n" + save(tensors)
    except TypeError as error:
        raise InputError(f"only dense tensors and plain values can be stored ({error}). {_REMEDY}") from error


def unpack(content: bytes, label_names: Names) -> Data:
    head, _, rest = content.partition(b"\n")
    tensors, graph = load(rest), Data()
    for name, description in json.loads(head).items():
        match description:
            case ["labels"]:
                graph[name] = label_names
            case ["names", values]:
                graph[name] = Names(values)
            case ["plain", value]:
                graph[name] = value
            case [kind]:
                graph[name] = tensors[name].numpy() if kind == "array" else tensors[name]
    return graph


def identity(function: Callable[..., Any] | None) -> str:
    """What tells one transform or filter from another: its repr, its code and its plain settings."""
    if function is None:
        return ""
    if members := getattr(function, "transforms", None) or getattr(function, "filters", None):
        return str([identity(member) for member in members])
    settings, code = dict(getattr(function, "__dict__", {})), None
    if inspect.isfunction(function):
        outer, own = inspect.getclosurevars(function), function.__code__
        settings |= {**outer.globals, **outer.nonlocals}
        code = own.co_code, own.co_consts, own.co_names, function.__defaults__
    plain = sorted((name, value) for name, value in settings.items() if isinstance(value, _PLAIN))
    sets = {name: sorted(map(repr, value)) for name, value in settings.items() if isinstance(value, Set)}
    return re.sub(" at 0x[0-9a-fA-F]+", "", repr([function, code, plain, sets]))
