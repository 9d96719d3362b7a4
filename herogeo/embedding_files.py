"""Document embeddings as one matrix with its ids: written as .npy or safetensors, read from any format."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from safetensors.numpy import load

from data_pipeline.errors import InputError
from data_pipeline.storage.digests import path_digest
from data_pipeline.storage.files import location, opening
from data_pipeline.storage.table_files import TABLE_SUFFIXES, read_answers

MATRIX_SUFFIXES = (".npy", ".safetensors")


def read_embeddings(path: str | Path) -> tuple[list[str], np.ndarray]:
    """The ids and the (documents, dim) float32 vectors that `embed` wrote. A row without a vector is NaN."""
    file = location(path)
    suffix = file.suffix.lower()
    suffixes = TABLE_SUFFIXES + MATRIX_SUFFIXES
    if suffix not in suffixes or not file.is_file():
        raise InputError(f"{path} is no file of embeddings. Give one of embed's: {', '.join(suffixes)}.")
    with opening(f"the file of embeddings {path}", "Run embed again."):
        if suffix == ".safetensors":
            tensors = load(file.read_bytes())
            return json.loads(tensors["ids"].tobytes()), tensors["embeddings"]
        if suffix == ".npy":
            return _read_npy(file)
        table = read_answers(file)
        if "embedding" not in table.column_names or "node" in table.column_names:
            raise InputError(f"{path} has no vector for each document. Write it with embed --level document.")
        dim = pc.max(pc.list_value_length(table["embedding"])).as_py() or 0
        return table["id"].to_pylist(), as_matrix(table, dim)


def as_matrix(table: pa.Table, dim: int) -> np.ndarray:
    """(rows, dim): a table's `embedding` column as float32, with NaN where a row has none."""
    column = table["embedding"]
    matrix = np.full((len(table), dim), np.nan, "<f4")
    present = column.is_valid().to_numpy()
    matrix[present] = pc.list_flatten(column).to_numpy().reshape(present.sum(), dim)
    return matrix


def write_matrix(tables: Iterable[pa.Table], file: IO[bytes], suffix: str, ids: list[str], dim: int) -> None:
    """Write the tables' embeddings as one (len(ids), dim) matrix, with one table in memory at a time."""
    listed = b""
    if suffix == ".npy":
        header = {"descr": "<f4", "fortran_order": False, "shape": (len(ids), dim)}
        np.lib.format.write_array_header_1_0(file, header)
    else:
        listed = json.dumps(ids).encode()  # The ids are a tensor, since a header may have only 100 MB.
        file.write(_safetensors_header(len(ids), dim, len(listed)))
    for table in tables:
        file.write(as_matrix(table, dim).tobytes())
    file.write(listed)


def ids_path(npy: Path) -> Path:
    """The file beside a `.npy` matrix that lists its rows' ids."""
    return npy.with_suffix(".ids.json")


def write_ids(ids: list[str], npy: Path, file: Path) -> None:
    """Write the ids to `file`, with the digest of the matrix `npy` that they belong to."""
    file.write_text(json.dumps({"made_by": "herogeo", "npy_digest": path_digest(npy), "ids": ids}), "utf-8")


def _read_npy(path: Path) -> tuple[list[str], np.ndarray]:
    listed = json.loads(ids_path(path).read_bytes()) if ids_path(path).is_file() else {}
    if not isinstance(listed, dict) or listed.get("npy_digest") != path_digest(path):
        raise InputError(f"{ids_path(path)} is missing, or is not that of {path}. Run embed again.")
    with path.open("rb") as file:
        return listed["ids"], np.load(file, allow_pickle=False)


def _safetensors_header(rows: int, dim: int, id_bytes: int) -> bytes:
    end = rows * dim * 4
    header = {
        "__metadata__": {"made_by": "herogeo", "ids": "the tensor `ids` is a JSON list, as bytes"},
        "embeddings": {"dtype": "F32", "shape": [rows, dim], "data_offsets": [0, end]},
        "ids": {"dtype": "U8", "shape": [id_bytes], "data_offsets": [end, end + id_bytes]},
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text
