"""Files and folders to a table of rows, exactly as they stand. Nothing is guessed about the values."""

import csv
import gzip
import io
import json
import logging
import re
import sys
import zlib
from pathlib import Path

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from data_pipeline.documents import SPLIT_NAMES, some
from data_pipeline.draft import Source
from data_pipeline.errors import InputError
from data_pipeline.formats import TREE_SUFFIXES, read_trees

log = logging.getLogger(__name__)
TEXT_SUFFIXES = (".txt", ".text", ".md")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_KINDS = ".csv, .tsv, .jsonl, .json, .parquet or .txt"


def read_table(path: Path, text_column: str, at_spaces: bool = False) -> pd.DataFrame:
    """A text file is one row with its name as id. In a folder of them, subfolders name the classes.

    For a file of trees, the text column holds what the file gives: a `Draft` or a `Tree`.
    """
    if str(path) == "-":
        return pd.DataFrame({"id": ["stdin"], text_column: [decode(sys.stdin.buffer.read(), path)]})
    if path.is_dir():
        return _read_folder(path, text_column, at_spaces)
    suffix = _suffix(path)
    if suffix == ".parquet":
        return _read_parquet(path)
    if suffix in (".csv", ".tsv"):
        return _read_delimited(_read_text(path), path, text_column)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _read_json(_read_text(path), path)
    if suffix in (*TEXT_SUFFIXES, *TREE_SUFFIXES, ""):
        return pd.DataFrame(
            _read_documents(path, path.name, at_spaces), columns=["id", text_column], dtype=object
        )
    raise InputError(
        f"{path}: cannot read a {suffix} file. Save it as {_KINDS}, or as trees: {', '.join(TREE_SUFFIXES)}."
    )


def decode(data: bytes, path: Path) -> str:
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeError as error:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from error


def _read_text(path: Path) -> str:
    try:
        return decode(
            gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes(), path
        )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _read_documents(path: Path, name: str, at_spaces: bool) -> list[tuple[str, Source]]:
    text = _read_text(path)
    if _suffix(path) not in TREE_SUFFIXES:
        return [(name, text)]
    try:
        found = read_trees(text, _suffix(path), at_spaces) or [(None, "")]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return [
        (own or (f"{name}:{number}" if len(found) > 1 else name), source)
        for number, (own, source) in enumerate(found, 1)
    ]


def _read_folder(folder: Path, text_column: str, at_spaces: bool) -> pd.DataFrame:
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = [name for name in names if not any(part.startswith((".", "__MACOSX")) for part in name.parts)]
    # Beside trees, text files are a read-me or the same documents again.
    trees, texts = (
        [name for name in names if _suffix(name) in kind] for kind in (TREE_SUFFIXES, TEXT_SUFFIXES)
    )
    if not (read := trees or texts):
        raise InputError(
            f"{folder} is not a corpus and holds no text files ({', '.join(TEXT_SUFFIXES)}) or trees."
        )
    if others := sorted(set(names) - set(read)):
        log.warning("%s: left out files of other kinds: %s", folder, some(map(str, others), 5))
    found = [
        (name, *document)
        for name in read
        for document in _read_documents(folder / name, name.as_posix(), at_spaces)
    ]
    rows = pd.DataFrame([row[1:] for row in found], columns=["id", text_column], dtype=object)
    if any(len(name.parts) > 1 for name in read):
        rows["label"] = [name.parent.name for name, *_ in found]
    if all(len(name.parts) == 3 and name.parts[0].lower() in SPLIT_NAMES for name in read):
        rows["split"] = [name.parts[0] for name, *_ in found]
    return rows


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        table = pq.read_table(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error
    return table.to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype)


def _read_delimited(text: str, path: Path, text_column: str) -> pd.DataFrame:
    import clevercsv

    # The header is the first line that names the text column; lines above it are a title.
    names_text = re.compile(
        rf"(^|[,;\t|])\s*\"?\s*{re.escape(text_column)}\s*\"?\s*([,;\t|]|$)", re.IGNORECASE
    )
    lines = io.StringIO(text, newline="").readlines()
    top = next((number for number, line in enumerate(lines[:20]) if names_text.search(line)), 0)
    dialect = clevercsv.Sniffer().sniff("".join(lines[top : top + 1]), delimiters=list(",;\t|"))
    delimiter = (dialect and dialect.delimiter) or ("\t" if ".tsv" in path.suffixes else ",")
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(lines[top:], delimiter=delimiter, strict=True)
    records: list[tuple[int, list[str]]] = []
    line = top + 1
    try:
        for fields in reader:
            records.append((line, fields))
            line = top + reader.line_num + 1
    except csv.Error as error:
        plain = [line.rstrip("\r\n").split("\t") for line in lines[top:]]
        if delimiter != "\t" or len({len(fields) for fields in plain if any(fields)}) > 1:
            raise InputError(
                f"{path}, line {line}: a quote is out of place ({error}). "
                "Put the field in double quotes, and double any quote inside it."
            ) from error
        records = list(enumerate(plain, top + 1))  # plain TSV, in which a quote is a character like any other
    while records and not any(records[-1][1]):
        records.pop()
    if not records:
        raise InputError(f"{path} is empty.")
    (_, header), *body = records
    # With one column, an empty line is a blank text. With more, it is only spacing.
    body = [(line, fields or [""]) for line, fields in body if len(header) == 1 or "".join(fields).strip()]
    for line, fields in body:
        if len(fields) < len(header) or "".join(fields[len(header) :]):
            raise InputError(
                f"{path}, line {line}: {len(fields)} fields, but the header has {len(header)}. "
                f"Put a text that holds {delimiter!r} or a line break in double quotes."
            )
    return pd.DataFrame([fields[: len(header)] for _, fields in body], columns=header, dtype=object)


def _read_json(text: str, path: Path) -> pd.DataFrame:
    """Objects one after another, as in JSON Lines, or one array of them."""
    decoder, space, records = json.JSONDecoder(), re.compile(r"[\s\ufeff]*"), []
    place = 0
    while (gap := space.match(text, place)) and gap.end() < len(text):
        try:
            value, place = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from error
        records += value if isinstance(value, list) else [value]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise InputError(
                f'{path}, row {number}: expected an object such as {{"text": "..."}}; got {record!r:.60}'
            )
    return pd.DataFrame(records, dtype=object)
