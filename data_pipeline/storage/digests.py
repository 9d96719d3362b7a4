"""Names for content, the same in every process and on every machine."""

import json
from dataclasses import is_dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np

_LENGTH = 32


def digest(*values: Any) -> str:
    """Of what JSON can hold, and of arrays and dataclasses within it."""
    return bytes_digest(json.dumps(values, default=_plain).encode())


def bytes_digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:_LENGTH]


def path_digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, sha256).hexdigest()[:_LENGTH]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else (value.dtype.str, bytes_digest(value.tobytes()))
    return vars(value) if is_dataclass(value) else repr(value)
