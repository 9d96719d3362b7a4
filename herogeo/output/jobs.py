"""`predict` and `embed` as sharded jobs, and the file that each ends in."""

import csv
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import plan
from data_pipeline.storage.files import check_replaceable, first_bytes, is_stream, move
from data_pipeline.storage.staging import staging
from data_pipeline.storage.table_files import TABLE_SUFFIXES, checked_suffix, write_table_file, write_tables
from herogeo import embedding_files as matrices
from herogeo.model.model import Model, load
from herogeo.output.tables import embeddings, predictions
from herogeo.recipes import Level

_EMBEDDING_COLUMNS = ("id,embedding,status", "id,node,parent,type,label,start,end,embedding,status")


@dataclass(frozen=True)
class _Answers:
    """What is made of a shard: embeddings at a `level`, or with none, predictions."""

    model: Model | None  #: None for a Dask worker, which loads it from `folder` and checks the `digest`
    folder: Path | None
    level: Level | None
    device: str
    digest: str

    def __call__(self, parts: Iterable[Documents]) -> bytes:
        model = self.model or _loaded(self.folder, self.device, self.digest)
        tables = [
            embeddings(model, one, self.level) if self.level else predictions(model, one) for one in parts
        ]
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), tables[0].schema) as writer:
            writer.write_table(pa.concat_tables(tables))
        return sink.getvalue().to_pybytes()


def answer(
    model: Model,
    documents: Documents,
    out: Path | None,
    level: Level | None = None,
    *,
    scheduler: str | None = None,
    folder: Path | None = None,
    device: str = "cpu",
) -> None:
    """Write embeddings at a `level`, or else predictions. Dask workers load the model from `folder`."""
    suffixes = TABLE_SUFFIXES + matrices.MATRIX_SUFFIXES * (level == "document")
    suffix = checked_suffix(out, suffixes) if out else ".jsonl" if level else ".csv"
    dim = model.embed_trees([]).shape[1] if level else 0
    job = plan(documents, model.parsing(documents), torch.get_num_threads(), scheduler, out is not None)
    job = replace(job, most_parts=1) if level == "node" else job  # a part has 20 MB of node vectors
    model.check_parser(job.documents.parser)
    folder = folder.absolute() if folder and folder.exists() else None  # or else it is `bundled`
    finish = _Answers(None if scheduler else model, folder, level, device, model.digest)
    if out is None or is_stream(out):
        return write_tables(map(_table, job.contents(finish)), out, suffix)
    _check_replaceable(out, suffix)
    target = out.resolve()
    with staging(target.with_name(f".{target.name}.herogeo"), out) as staged:
        tables = (
            _table(path.read_bytes()) for path in job.files(finish, staged, (model.digest, level, device))
        )
        whole, ids = staged.folder / "whole", []
        with whole.open("wb") as file:
            if suffix in TABLE_SUFFIXES:
                write_table_file(tables, file, suffix)
            else:
                matrices.write_matrix(tables, file, suffix, ids := documents.rows["id"].tolist(), dim)
        _check_replaceable(out, suffix)  # hours may have passed
        if suffix == ".npy":  # at no moment do vectors stand beside the wrong ids
            matrices.write_ids(ids, whole, staged.folder / "ids")
            target.unlink(missing_ok=True)
            move(staged.folder / "ids", matrices.ids_path(out))
        move(whole, target)


@lru_cache(1)
def _loaded(folder: Path | None, device: str, digest: str) -> Model:
    model = load(folder, device=device)
    if model.digest != digest:
        raise InputError(f"a worker found another model in {folder or 'its herogeo'}. All need the same one.")
    return model


def _table(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def _check_replaceable(out: Path, suffix: str) -> None:
    if suffix == ".npy":
        check_replaceable(
            matrices.ids_path(out), lambda path: first_bytes(path).startswith(matrices.IDS_START)
        )
        check_replaceable(out, matrices.has_own_ids)
    elif suffix == ".safetensors":
        check_replaceable(out, lambda path: first_bytes(path)[8:].startswith(matrices.SAFETENSORS_START))
    else:
        check_replaceable(out, lambda path: _has_own_columns(path, suffix))


def _has_own_columns(path: Path, suffix: str) -> bool:
    try:
        with path.open("rb") as file:
            if suffix == ".parquet":
                names = pq.read_schema(file).names
            else:
                line = file.readline(2**20).decode()
                names = list(json.loads(line)) if suffix == ".jsonl" else next(csv.reader([line]))
        scores = names[2:-1]
        if names[:2] == ["id", "label"] and scores and all(name.startswith("p_") for name in scores):
            return names[-1] == "status"
        return ",".join(names) in _EMBEDDING_COLUMNS
    except (ValueError, TypeError, AttributeError, OSError, csv.Error):
        return False
