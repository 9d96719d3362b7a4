"""Corpora as people publish them."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas._libs.parsers import STR_NA_VALUES

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.readers import Columns, read_input, relabel

TABLE = "text,label\nOne.,fake\nTwo.,real\n"


def encoded(content):
    return content if isinstance(content, bytes) else content.encode()


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    """Reads one table's content, or a folder given as each file's content."""

    def run(content, columns=None, name="a.csv", **options):
        for file, own in (content if isinstance(content, dict) else {name: content}).items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_bytes(encoded(own))
        return read_input(tmp_path if isinstance(content, dict) else tmp_path / name, columns, **options).rows

    return run


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("news_test.csv news_train.csv", "test train"),
        ("Constraint_Train.csv Constraint_Val.csv english_test_with_labels.csv", "train validation test"),
        ("NewsDev.csv trainset1.csv", "validation train"),
        ("eval.csv train.csv", "test train"),
        ("train_test/holdout.csv train_test/train.csv", "test train"),
        ("latest.csv protest.csv", ""),
    ],
)
def test_a_split_is_found_anywhere_in_the_names_of_tables(read, names, splits):
    assert list(read(dict.fromkeys(names.split(), "text\nOne.\n")).get("split", [])) == splits.split()


@pytest.mark.parametrize("names", ["train.csv test.csv more.csv", "train/a.txt test/a.txt more/a.txt"])
def test_a_split_that_is_half_given_is_refused(read, names):
    with pytest.raises(InputError, match="parts of a split, but not more"):
        read(dict.fromkeys(names.split(), TABLE))


@pytest.mark.parametrize(
    ("folders", "labels", "splits"),
    [
        ("eval/fake test/real train/fake", "fake real fake", "validation test train"),
        ("fake/test fake/train real/train", "fake fake real", "test train train"),
        ("invalid valid", "invalid valid", ""),
        ("train_crash train_strike", "train_crash train_strike", ""),
    ],
)
def test_folders_name_classes_and_splits(read, folders, labels, splits):
    rows = read({f"{folder}/a.txt": "Text." for folder in folders.split()})
    assert list(rows["label"]) == labels.split() and list(rows.get("split", [])) == splits.split()


@pytest.mark.parametrize(
    "files",
    [
        {"fake/a.txt": "One.", "real/b.txt": "Twö.", "README.md": "About"},
        {"news_train.csv": TABLE, "news_test.csv": TABLE},
        {"part-0.parquet": pd.read_csv(io.StringIO(TABLE)).to_parquet()},
        {"train/fake/a.txt": "One.", "train/real/b.txt": "Two."},
    ],
    ids=["texts", "tables", "parquet", "one part"],
)
@pytest.mark.parametrize(("wrapper", "slash"), [("", "/"), ("news/v1/", "/"), ("news/", "\\")])
def test_an_archive_reads_like_its_folder(read, files, wrapper, slash):
    members = {(wrapper + name).replace("/", slash): content for name, content in files.items()}
    members["__MACOSX/._a.txt"] = b"\0\5"
    expected = read(files)
    assert read(zipped(members), name="news.zip").equals(expected)


def test_an_archive_of_one_table_reads_like_that_table(read):
    assert read(zipped({"train.csv": TABLE}), name="train.csv.zip").equals(read(TABLE))
    with pytest.raises(InputError, match=r"a\.zip/b\.csv, line 4"):
        read(zipped({"b.csv": TABLE + "a,b,c"}), name="a.zip")


def test_an_archive_that_unpacks_beyond_reason_is_refused(read, monkeypatch):
    monkeypatch.setattr("data_pipeline.readers.text._FREELY_UNPACKED", 1000)
    with pytest.raises(InputError, match="over 100 times its size"):
        read(zipped({"a.txt": "a" * 100_000}), name="a.zip")


def test_text_columns_are_joined(read):
    content = "Export\n\nBody;Title;label\nIt rained.;Rain;a\nDry.;;b\n;Hail;a\n"
    assert list(read(content, Columns(text="title, body"))["text"]) == ["Rain\n\nIt rained.", "Dry.", "Hail"]
    assert list(read('"a,b",a,b\nx,y,z\n', Columns(text="a,b"))["text"]) == ["x"]
    with pytest.raises(InputError, match="no column 'lead'"):
        read(content, Columns(text="title,lead"))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["0", "1", "1.0", "True", "False", "0.0", "TRUE"], ["0", "1", "1", "1", "0", "0", "1"]),
        (["1", "true", "2"], ["1", "true", "2"]),
        (["fake\u200b", "\ufefffake", "fa\xadke", "real"], ["fake", "fake", "fake", "real"]),
        (["fake.", "ｆａｋｅ", "fake", "FAKE"], ["fake"] * 4),
        (["half true", "half\xa0true", "Half  true"], ["half true"] * 3),
    ],
)
def test_spellings_of_one_class(read, labels, classes):
    assert list(read("text,label\n" + "".join(f"Text.,{label}\n" for label in labels))["label"]) == classes


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_what_pandas_takes_for_missing_is_missing_unless_it_is_named(read, caplog, name):
    marks = sorted(STR_NA_VALUES - {"", "#N/A"})
    table, data = pd.DataFrame({"text": "None", "label": ["fake", *marks]}), io.BytesIO()
    (table.to_csv if name == "a.csv" else table.to_excel)(data, index=False)
    assert list(read(data.getvalue(), name=name)["label"]) == ["fake"] + [""] * len(marks)
    assert "read as missing" in caplog.text
    rows = read(data.getvalue(), name=name, labels="fake,None")
    assert set(rows["label"]) == {"fake", "None", ""} and set(rows["text"]) == {"None"}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("0=fake, 1.0=real", ["fake", "real", "", ""]),
        ("0=fake,1=real,2=fake,3=real", ["fake", "real", "fake", ""]),
        ("2=", ["0", "1", "", ""]),
        ("0,2", ["0", "", "2", ""]),
        ({0: 1, 1: 0, 2: None}, ["1", "0", "", ""]),
    ],
)
def test_labels_are_renamed_merged_and_dropped(read, labels, classes):
    assert list(read("text,label\na,0\nb,1\nc,2\nd,\n", labels=labels)["label"]) == classes


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("fkae=0,real=1", "names fkae, but"),
        ("fake=0", "one class"),
        ("fake=0,Fake=1", "once"),
        ("=a", "once"),
    ],
)
def test_mistaken_labels_are_refused(read, labels, message):
    with pytest.raises(InputError, match=message):
        read(TABLE, labels=labels)


@given(st.lists(st.sampled_from("abc"), min_size=1), st.permutations("abc"))
def test_a_renaming_can_be_undone(labels, names):
    documents = Documents("news", pd.DataFrame({"label": labels}))
    renamed = relabel(documents, dict(zip("abc", names, strict=True)))
    assert list(relabel(renamed, dict(zip(names, "abc", strict=True))).rows["label"]) == labels


def test_the_likely_label_column_is_named(read, caplog):
    read("text,year,labels\n" + "".join(f"Text.,{2020 + row % 2},{row % 3}\n" for row in range(9)))
    assert caplog.text.strip().endswith("--label-column labels")
    read(
        pd.DataFrame({"text": ["a", "b"], "tags": [[1], [2]], "Class": [0, 1]}).to_parquet(), name="a.parquet"
    )
    assert caplog.text.strip().endswith("--label-column Class")
    read(zipped({"Fake.csv": "text\nOne.\n", "True.csv": "text\nTwo.\n"}), name="a.zip")
    assert caplog.text.strip().endswith("--label-column file")


def test_one_file_of_an_archive(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"train.csv": TABLE, "submit.csv": "id\n1\n"}))
    assert list(read_input(f"zip://train.csv::{tmp_path}/a.zip").rows["text"]) == ["One.", "Two."]


def test_a_group_keeps_its_own_name_too(read):
    rows = read("text,publisher\nOne.,CNN\nTwo.,cnn\n", Columns(group="publisher"))
    assert list(rows["group"]) == list(rows["publisher"]) == ["CNN", "CNN"]


def test_a_guessed_encoding_is_reported_and_can_be_overruled(read, caplog):
    content = "text\nHe said “no” — it’s a café\n"
    for encoding in ("ascii", "utf-8", "utf-8-sig", "utf-16"):
        read(content.encode(encoding, "ignore"))
    for saved, named in (("mac-roman", "mac-roman"), ("utf-8-sig", "UTF8")):
        assert list(read(content.encode(saved), encoding=named)["text"]) == ["He said “no” — it’s a café"]
    assert not caplog.text
    read(content.encode("mac-roman"))
    assert all(part in caplog.text for part in ("a.csv", "ÒnoÓ", "--encoding"))
    with pytest.raises(InputError, match="--encoding base64 is unknown"):
        read(content, encoding="base64")


def test_bad_files_of_a_folder_get_a_status_and_are_named_at_once(read, tmp_path, caplog):
    (tmp_path / "d.txt").symlink_to("nowhere")
    rows = read({"a.txt": "Good.", "b.txt": "It’s".encode() + b" \x81", "c.txt.gz": "not packed"})
    assert rows[["text", "status"]].values.tolist() == [["Good.", "ok"]] + [["", "unreadable"]] * 3
    (notice,) = caplog.messages
    assert all(name in notice for name in ("b.txt", "c.txt.gz", "d.txt"))


def test_bad_tables_of_a_folder_are_named_at_once(read):
    with pytest.raises(InputError, match=r"(?s)a\.csv, line 4.*c\.csv has no column"):
        read({"a.csv": TABLE + "a,b,c", "b.csv": TABLE, "c.csv": "body\nOne.\n"})


@pytest.fixture(scope="module")
def host():
    """A server that answers every address with a file, as download pages do."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = zipped({"a.csv": TABLE}) if ".zip" in self.path else TABLE.encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("address", ["news.csv?download=true", "news.csv", "news.zip?key=a/b.txt"])
def test_a_web_address_is_read_by_its_path(host, address):
    documents = read_input(f"{host}/{address}")
    assert list(documents.rows["text"]) == ["One.", "Two."] and "?" not in documents.name


def test_a_web_address_that_tells_no_format_is_refused(host):
    with pytest.raises(InputError, match="no extension"):
        read_input(f"{host}/export?id=3")
