"""Digests of content, which are the same in every process and on every machine."""

import json
from dataclasses import is_dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

import numpy as np

_LENGTH = 32


def digest(*values: Any) -> str:
    """A digest of JSON-like values, which may contain arrays and dataclasses."""
    return bytes_digest(json.dumps(values, default=_plain).encode())


def bytes_digest(content: bytes) -> str:
    """The first 32 hexadecimal digits of the SHA-256 digest."""
    return sha256(content).hexdigest()[:_LENGTH]


def path_digest(path: Path) -> str:
    """The `bytes_digest` of a file's content, which is read in pieces."""
    with path.open("rb") as file:
        return file_digest(file, sha256).hexdigest()[:_LENGTH]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.dtype == object else (value.dtype.str, bytes_digest(value.tobytes()))
    return vars(value) if is_dataclass(value) else repr(value)
