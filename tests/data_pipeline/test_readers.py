import gzip
import io
import json
import sys
from types import SimpleNamespace

import pandas as pd
import pytest

from data_pipeline.errors import InputError
from data_pipeline.readers import Columns, read_input

ROWS = pd.DataFrame(
    {
        "id": ["007", "8", "9", "10"],
        "text": ['Café “open”; it’s, "fine"\nsecond line', "NA", "", "null\tand a tab"],
        "label": ["fake", "real", "real", "fake"],
    }
)
CSV = ROWS.to_csv(index=False)
FILES = {
    "clean.csv": CSV.encode(),
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "windows.CSV": ROWS.to_csv(index=False, sep=";", lineterminator="\r\n").encode("cp1252"),
    "titled.csv": ("Export of 3 May\n\n" + CSV + ",,\n\n").encode(),
    "capitals.csv": CSV.replace("id,text,label", "ID, Text ,LABEL")
    .replace("8,NA,real", "8,NA, real ")
    .encode(),
    "tabs.tsv": ROWS.to_csv(index=False, sep="\t").encode(),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": ROWS.to_json(orient="records", lines=True).encode(),
    "array.json": ROWS.to_json(orient="records", indent=2).encode(),
    "table.parquet": ROWS.to_parquet(),
}


def read(folder, name, content, **columns):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_input(folder / name, Columns(**columns)).rows


@pytest.mark.parametrize("name", FILES)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    assert read(tmp_path, name, FILES[name]).to_dict("list") == ROWS.to_dict("list")


def test_named_columns_and_the_others(tmp_path):
    rows = read(
        tmp_path,
        "a.csv",
        "body,text,verdict,status,part\nHello,x,1,new,Dev\n",
        text="body",
        label="verdict",
        split="part",
    )
    assert rows.to_dict("records") == [
        {
            "id": "1",
            "text": "Hello",
            "label": "1",
            "split": "validation",
            "source_text": "x",
            "source_status": "new",
        }
    ]


def test_one_class_spelt_two_ways(tmp_path):
    assert (
        read(tmp_path, "a.csv", "text,label\na,1\nb,1.0\nc,1\nd,Fake\ne,fake\nf,fake\n")["label"].tolist()
        == ["1"] * 3 + ["fake"] * 3
    )


def test_json_values_of_any_kind(tmp_path):
    records = [
        {"id": 2**70, "text": "cut \ud83d", "label": 1, "extra": [1]},
        {"text": None, "label": 0.0, "extra": "x"},
    ]
    rows = read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records)))
    assert rows.values.tolist() == [[str(2**70), "cut \ufffd", "1", "[1]"], ["row-2", "", "0", '"x"']]


def test_an_empty_line_in_a_single_column_is_a_row(tmp_path):
    assert read(tmp_path, "a.csv", "text\none\n\nthree\n\n").values.tolist() == [
        ["1", "one"],
        ["2", ""],
        ["3", "three"],
    ]


def test_quotes_in_a_plain_tsv_merge_no_rows(tmp_path):
    rows = read(tmp_path, "a.tsv", 'text\tlabel\n"Open quote\ta\n"Hi," she said\tb\n')
    assert rows["text"].tolist() == ['"Open quote', '"Hi," she said']


def test_a_folder_takes_its_labels_from_subfolders(tmp_path):
    for name in ["fake/a.txt", "real/b.txt", "real/.hidden.txt", "real/photo.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert read_input(tmp_path).rows.values.tolist() == [
        ["fake/a.txt"] * 2 + ["fake"],
        ["real/b.txt"] * 2 + ["real"],
    ]


def test_a_folder_of_splits_with_a_readme_deeper_folders_and_a_link(tmp_path):
    for name in ["news/README.md", "news/train/fake/2020/a.txt", "elsewhere/b.txt", "news/test/.keep"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Text.")
    (tmp_path / "news/test/real").symlink_to(tmp_path / "elsewhere")
    rows = read_input(tmp_path / "news").rows
    assert rows[["split", "label"]].values.tolist() == [["test", "real"], ["train", "fake"]]


def test_quotes_that_happen_to_pair_up_across_a_tsvs_lines_merge_no_rows(tmp_path):
    rows = read(tmp_path, "a.tsv", 'text\tlabel\n"Open\ta\nmiddle\tb\nclosed"\tc\n')
    assert rows["label"].tolist() == ["a", "b", "c"]


def test_an_empty_row_keeps_its_number_where_rows_have_no_ids(tmp_path):
    rows = read(tmp_path, "a.csv", "text,label\nOne.,a\n,\nThree.,b\n")
    assert rows.values.tolist() == [["1", "One.", "a"], ["2", "", ""], ["3", "Three.", "b"]]


def test_evenly_spaced_ids_in_a_parquet_index(tmp_path):
    table = pd.DataFrame({"text": ["a", "b"]}, pd.RangeIndex(101, 103, name="id"))
    assert read(tmp_path, "a.parquet", table.to_parquet())["id"].tolist() == ["101", "102"]


def test_standard_input_is_one_document(monkeypatch):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO("Één.\nTwo.".encode())))
    assert read_input("-").rows.values.tolist() == [["stdin", "Één.\nTwo."]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "body,label\nx,y\n", "no column 'text'; its columns are body, label.*--text-column"),
        ("a.csv", "text,label\nx,y\none, two,y\n", "line 3: 3 fields"),
        ("a.csv", "text,label\nbroken\nline,y\n", "line 2: 1 fields"),
        ("a.csv", 'text,label\nx,y\n"open,y\nz,y\n', "line 3: a quote"),
        ("a.csv", "text,text\nx,y\n", "2 columns named 'text'"),
        ("a.csv", "text,split\nx,holdout\n", "row 1: the split is 'holdout'"),
        ("a.csv", "id,type,body\n1,text,One.\n2,link,Two.\n", "no column 'text'"),
        ("a.csv", "text\nIt’s open\n".encode() + b"caf\xe9\n", "Save it as UTF-8"),
        ("a.csv", "text\nIt is open\n".encode("utf-16-le"), "Save it as UTF-8"),
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv.gz", "text\nx\n", "damaged"),
        ("a.jsonl", '{"text": "x"}\n{"text": \n', "line 3: not valid JSON"),
        ("a.jsonl", '"x"\n', "row 1: expected an object"),
        ("a.jsonl", '{"text": ["x"]}\n', "row 1: the text is"),
        ("a.parquet", "text", "not a readable Parquet file"),
        ("a.pdf", "text", "cannot read a .pdf file"),
        ("a.mrg", "(S (NP two words))", "tree 1: 'two' is out of place"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)
