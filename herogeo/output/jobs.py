"""`predict` and `embed` as sharded jobs, and the file that each ends in."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import pyarrow as pa

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs.preprocess import plan
from data_pipeline.storage.files import is_stream
from data_pipeline.storage.outputs import check_output, move_to_output
from data_pipeline.storage.staging import staging, work_folder
from data_pipeline.storage.table_files import TABLE_SUFFIXES, checked_suffix, write_table_file, write_tables
from herogeo import embedding_files as matrices
from herogeo.engines.threads import stream_in_threads, thread_count
from herogeo.model.inputs import check_parser, parsing_for
from herogeo.model.model import Model, load
from herogeo.output.tables import embeddings, predictions
from herogeo.recipes import HERO, Level


@dataclass(frozen=True)
class _Answers:
    """Turns parsed parts into tables: of embeddings at a `level`, or else of predictions."""

    model: Model | None  #: None for a Dask worker, which loads it from `folder` and checks the `digest`
    folder: Path | None
    level: Level | None
    device: str
    digest: str

    def __call__(self, parts: Iterable[Documents]) -> Generator[pa.Table, None, None]:
        model = self.model or _loaded(self.folder, self.device, self.digest)
        table_of = partial(embeddings, model, level=self.level) if self.level else partial(predictions, model)

        def of_part(part: Documents) -> pa.Table:
            return table_of(replace(part, trees=list(part.trees or [])))  # Each tree is read only once.

        # A transformer, a baseline or a GPU spreads its own work.
        if model.recipe.method == HERO and not model.recipe.leaves and self.device == "cpu":
            yield from stream_in_threads(of_part, parts)
        else:
            yield from map(of_part, parts)


def answer(
    model: Model,
    documents: Documents,
    out: Path | None,
    level: Level | None = None,
    *,
    scheduler: str | None = None,
    folder: Path | None = None,
    device: str = "cpu",
    force: bool = False,
) -> None:
    """Write the documents' predictions or embeddings. A run that was stopped goes on where it was.

    Args:
        model: The model that answers.
        documents: Parsed or raw documents.
        out: A file, whose extension picks the format, or None for standard output.
        level: What gets an embedding. With None, each document gets a prediction.
        scheduler: The address of a Dask cluster that does the work.
        folder: Where the cluster's workers find the model. None stands for the bundled one.
        device: The workers' PyTorch device.
        force: Whether to replace a file that herogeo did not write, or that has been changed.
    """
    suffix = _suffix(out, level)
    job = plan(documents, parsing_for(model, documents), thread_count(), scheduler, out is not None)
    # A part has 20 MB of node vectors.
    job = replace(job, most_parts=1) if level == "node" else job.with_larger_parts()
    check_parser(model, job.documents.parser)
    folder = folder.absolute() if folder and folder.exists() else None  # The name `bundled` is no folder.
    job = replace(job, convert=_Answers(None if scheduler else model, folder, level, device, model.digest))
    if out is None or is_stream(out):
        return write_tables(map(_table, job.contents(_shard_content)), out, suffix)
    _check_outputs(out, force)
    with staging(work_folder(out), out) as staged:
        shards = job.files(_shard_content, staged, (model.digest, level, device))
        tables = (_table(shard.read_bytes()) for shard in shards)
        finished = staged.folder / "whole"
        ids = [] if suffix in TABLE_SUFFIXES else documents.rows["id"].tolist()
        with finished.open("wb") as file:
            if suffix in TABLE_SUFFIXES:
                write_table_file(tables, file, suffix)
            else:
                matrices.write_matrix(tables, file, suffix, ids, model.dim)
        if suffix == ".npy":
            _publish_ids(ids, finished, out, force)
        move_to_output(finished, out, force)


def _suffix(out: Path | None, level: Level | None) -> str:
    if out is None:
        return ".jsonl" if level else ".csv"
    return checked_suffix(out, TABLE_SUFFIXES + (matrices.MATRIX_SUFFIXES if level == "document" else ()))


def _check_outputs(out: Path, force: bool) -> None:
    check_output(out, force)
    if out.suffix.lower() == ".npy":
        check_output(matrices.ids_path(out), force)


def _publish_ids(ids: list[str], matrix: Path, out: Path, force: bool) -> None:
    """The earlier matrix is deleted first, so that vectors never stand beside the wrong ids."""
    matrices.write_ids(ids, matrix, finished := matrix.with_name("ids"))
    _check_outputs(out, force)
    out.resolve().unlink(missing_ok=True)
    move_to_output(finished, matrices.ids_path(out), force)


@lru_cache(1)
def _loaded(folder: Path | None, device: str, digest: str) -> Model:
    model = load(folder, device=device)
    if model.digest != digest:
        raise InputError(f"a worker found another model in {folder or 'its herogeo'}. All need the same one.")
    return model


def _shard_content(tables: Iterable[pa.Table]) -> bytes:
    table = pa.concat_tables(tables)
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _table(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()
