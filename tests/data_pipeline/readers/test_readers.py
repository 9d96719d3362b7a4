import gzip
import io
import json
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import fsspec
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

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


def workbook(**sheets):
    """A cell is a value, or a value and its number format."""
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row, cells in enumerate(rows, 1):
            for column, cell in enumerate(cells, 1):
                value, form = cell if isinstance(cell, tuple) else (cell, "General")
                sheet.cell(row, column, value).number_format = form
    book.save(data := io.BytesIO())
    return data.getvalue()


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
    "unmarked.csv": CSV.encode("utf-16-le"),
    "joined.csv": ROWS[:1].to_csv(index=False).encode() + ROWS[1:].to_csv(index=False).encode("utf-8-sig"),
    "keys.jsonl": ROWS.to_json(orient="records", lines=True).replace('"text"', '"Text"', 1).encode(),
    "table.parquet": ROWS.to_parquet(),
    "book.xlsx": workbook(notes=[["About"]], data=[["Export"], [], list(ROWS), *ROWS.values.tolist(), [""]]),
}


def read(folder, name, content, **columns):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_input(folder / name, Columns(**columns)).rows


@pytest.mark.parametrize("name", FILES)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    assert read(tmp_path, name, FILES[name]).to_dict("list") == ROWS.to_dict("list")


@pytest.fixture
def remote():
    files = fsspec.filesystem("memory")
    yield files
    files.rm("/bucket", recursive=True)


@pytest.mark.parametrize("name", FILES)
def test_a_table_reads_the_same_from_a_url(remote, name):
    remote.pipe(f"/bucket/{name}", FILES[name])
    assert read_input(f"memory://bucket/{name}").rows.to_dict("list") == ROWS.to_dict("list")


def test_folders_at_a_url(remote, tmp_path):
    remote.pipe({f"/bucket/news/{name}": b"Text." for name in ["fake/a.txt", "real/b.txt", ".git/c.txt"]})
    remote.get("/bucket/news", str(tmp_path / "news"), recursive=True)
    for url in ["memory://bucket/news", "memory://bucket/news/", (tmp_path / "news").as_uri()]:
        assert read_input(url).rows.values.tolist() == [
            ["fake/a.txt", "Text.", "fake"],
            ["real/b.txt", "Text.", "real"],
        ]
    with pytest.raises(InputError, match=r"memory://.*no such file"):
        read_input("memory://bucket/other.csv")


@given(
    st.lists(st.text('ab é“,;\t"\n\r\0').map("x{}".format), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_texts_come_back_from_a_csv(texts, delimiter, encoding):
    table = pd.DataFrame({"text": texts, "label": "a"})
    content = table.to_csv(index=False, sep=delimiter, lineterminator="\r\n").encode(encoding)
    fsspec.filesystem("memory").pipe("/any.csv", content)
    assert read_input("memory://any.csv").rows["text"].tolist() == texts


def test_a_field_of_a_megabyte_among_many_rows(tmp_path):
    texts = ["short"] * 700 + ['A "line", it’s long.\n' * 50_000] + ["short"] * 700
    assert read(tmp_path, "a.csv", pd.DataFrame({"text": texts}).to_csv())["text"].tolist() == texts


def test_rs_bare_na_is_a_missing_label_but_never_a_missing_text(tmp_path, caplog):
    content = '"id","text","label"\n1,"say ""NA""\nnow",NA\n2,"NA","NA"\nNA,NA,"fake"\n'
    assert read(tmp_path, "a.csv", content).values.tolist() == [
        ["1", 'say "NA"\nnow', ""],
        ["2", "NA", "NA"],
        ["NA", "NA", "fake"],
    ]
    assert caplog.text.strip().endswith("Lines: 2")


def test_a_workbooks_cells_read_as_they_show(tmp_path):
    rows = [
        ["id", "text", "label", "seen"],
        [(7, "000"), "one_x000D_\ntwo", 1.0, (datetime(2020, 3, 1), "d/m/yy")],
        [123456789012, 3.5, "#N/A", (datetime(2020, 3, 1, 9, 30), "d/m/yy h:mm")],
        ["0042", "NA", True],
    ]
    assert read(tmp_path, "a.xlsx", workbook(data=rows)).values.tolist() == [
        ["007", "one\r\ntwo", "1", "2020-03-01"],
        ["123456789012", "3.5", "", "2020-03-01 09:30:00"],
        ["0042", "NA", "1", ""],
    ]


def test_repeated_ids_are_reported_by_row(tmp_path, caplog):
    assert read(tmp_path, "a.csv", "id,text\n5,a\n6,b\n5,c\n")["id"].tolist() == ["5", "6", "5"]
    assert "5 (rows 1 and 3)" in caplog.text


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_folder_of_tables_is_one_table(tmp_path, suffix):
    for number, part in enumerate([ROWS[:1], ROWS[1:1], ROWS[1:][["label", "text", "id"]]]):
        forms = {"csv": part.to_csv(index=False), "jsonl": part.to_json(orient="records", lines=True)}
        content = forms[suffix].encode() if suffix in forms else part.to_parquet()
        (tmp_path / f"part-{number}.{suffix}").write_bytes(content)
    for name in ["_SUCCESS", "_schema.json", "README.md", "notes.txt"]:
        (tmp_path / name).write_text("{}")
    assert read_input(tmp_path).rows.to_dict("list") == ROWS.to_dict("list")


def test_the_names_of_tables_give_splits_and_labels(tmp_path):
    ROWS.to_parquet(tmp_path / "hive", partition_cols=["label"])
    assert sorted(read_input(tmp_path / "hive").rows.values.tolist()) == sorted(ROWS.values.tolist())
    (folder := tmp_path / "splits").mkdir()
    (folder / "train-00.csv").write_text("Text,label\nOne.,a\n")
    (folder / "test.csv").write_text("text\nTwo.\n")
    assert read_input(folder).rows.values.tolist() == [["1", "Two.", "", "test"], ["2", "One.", "a", "train"]]
    assert read_input(folder, Columns(label="file")).rows["label"].tolist() == ["test", "train-00"]


@pytest.mark.parametrize(
    ("name", "message"), [("b.csv", r"b\.csv has no column 'text'"), ("b.tsv", "several kinds")]
)
def test_tables_that_are_not_parts_of_one_are_refused(tmp_path, name, message):
    (tmp_path / "a.csv").write_text("text\nOne.\n")
    (tmp_path / name).write_text("author\nVale\n")
    with pytest.raises(InputError, match=message):
        read_input(tmp_path)


def test_a_corpus_without_its_manifest_does_not_pass_for_a_table(tmp_path):
    shard = Path(__file__).parents[2] / "stored/format-1/corpus/part-00000.parquet"
    (tmp_path / shard.name).write_bytes(shard.read_bytes())
    with pytest.raises(InputError, match="not finished"):
        read_input(tmp_path)


def test_a_link_back_up_reads_nothing_twice(tmp_path):
    (tmp_path / "fake").mkdir()
    (tmp_path / "fake/a.txt").write_text("Text.")
    (tmp_path / "fake/up").symlink_to(tmp_path)
    assert read_input(tmp_path).rows["id"].tolist() == ["fake/a.txt"]


def test_a_file_that_unpacks_beyond_reason_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("data_pipeline.readers.text._FREELY_UNPACKED", 1000)
    with pytest.raises(InputError, match="over 100 times its size"):
        read(tmp_path, "a.txt.gz", gzip.compress(b"a" * 100_000))


@pytest.mark.parametrize(("name", "save"), [("a.xlsx", "to_excel"), ("a.parquet", "to_parquet")])
def test_so_is_a_workbook_or_parquet_file(tmp_path, monkeypatch, name, save):
    options = {"compression": "zstd"} if "parquet" in name else {}
    table = pd.DataFrame({"text": [f"{number} {'a' * 30_000}" for number in range(200)]})
    getattr(table, save)(tmp_path / name, index=False, **options)
    assert len(read(tmp_path, name, (tmp_path / name).read_bytes())) == 200
    monkeypatch.setattr("data_pipeline.readers.text._FREELY_UNPACKED", 1000)
    with pytest.raises(InputError, match=r"over 100 times its size\. Save it"):
        read(tmp_path, name, (tmp_path / name).read_bytes())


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
        ("a.csv", "text,split\nx,later\n", "row 1: the split is 'later'"),
        ("a.csv", "id,type,body\n1,text,One.\n2,link,Two.\n", "no column 'text'"),
        (
            "a.csv",
            "text\n“It’s open”\n".encode() + b"caf\xe9\n",
            "line 3: this is not valid utf-8.*--encoding",
        ),
        ("a.zip", "text", "not a readable zip"),
        ("a.csv", "", "is empty"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv.gz", "text\nx\n", "damaged"),
        ("a.jsonl", '{"text": "x"}\n{"text": \n', "line 3: not valid JSON"),
        ("a.jsonl", '"x"\n', "row 1: expected an object"),
        ("a.jsonl", '{"text": ["x"]}\n', "row 1: the text is"),
        ("a.parquet", "text", "not a readable Parquet file"),
        ("a.xlsx", "text", "not a readable workbook"),
        ("a.xlsx", workbook(), "is empty"),
        ("a.xlsx", workbook(a=[["body"], ["x"]]), "its columns are body"),
        ("a.xlsx", workbook(a=[["text"], ["x"]], b=[["text"], ["y"]]), "on the sheets a, b"),
        ("a.json", "[" * 100_000, "cannot read this JSON"),
        ("a.pdf", "text", "cannot read a .pdf file"),
        ("a.mrg", "(S (NP two words))", "tree 1: 'two' is out of place"),
    ],
    ids=lambda value: ascii(value[:20]) if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(tmp_path, name, content)
