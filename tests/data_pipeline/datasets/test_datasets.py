import gzip
import json
import shutil
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from data_pipeline.datasets import published
from data_pipeline.errors import InputError
from data_pipeline.formats.brackets import write_brackets
from data_pipeline.readers import Columns, read_dataset, read_input


def test_the_sample_is_marked_and_varied():
    rows = read_dataset("sample").rows
    assert rows["text"].nunique() == len(rows) >= 150
    assert set(rows["origin"]) == {"model-written, model-labelled"}


def test_recovery_has_the_authors_split(real_data):
    rows = read_dataset("recovery").rows
    assert rows["split"].value_counts().to_dict() == {
        "train": 1437,
        "test": 382,
        "validation": 181,
        "unused": 29,
    }
    assert rows["label"].value_counts().to_dict() == {"real": 1364, "fake": 665}
    assert rows["group"].nunique() == 55
    assert all(text.startswith(title) for text, title in zip(rows["text"], rows["title"], strict=True))


def test_the_authors_trees_match_their_articles(real_data):
    documents = read_dataset("recovery-trees")
    assert len(documents) == 2000
    assert len({label for tree in documents.trees for label in tree.check("a tree").node_label} - {""}) == 104
    (tree,) = documents.where(documents.rows["id"] == "1365").trees
    assert write_brackets(tree).startswith(
        "(NS-Elaboration (EDU (S (VB Watch) (: :) (S (NP (NNP California))"
    )


@pytest.mark.parametrize(
    ("name", "labels", "splits"),
    [
        ("constraint", {"real": 5600, "fake": 5100}, {"train": 6420, "validation": 2140, "test": 2140}),
        ("liar", {"pants-fire": 1050, "true": 2063}, {"train": 10269, "validation": 1284, "test": 1283}),
        ("coaid", {"real": 4532, "fake": 925}, None),
        ("fakenewsnet", {"real": 211, "fake": 211}, None),
    ],
)
def test_sets_have_their_published_sizes(real_data, name, labels, splits):
    rows = read_dataset(name).rows
    assert labels.items() <= rows["label"].value_counts().to_dict().items()
    assert (rows["split"].value_counts().to_dict() if "split" in rows else None) == splits
    assert rows["id"].is_unique and rows["text"].str.strip().all() and not rows.isna().any().any()


def test_liar_keeps_its_quotes_and_drops_the_counts_that_leak(real_data):
    rows = read_dataset("liar").rows.set_index("id")
    assert rows.loc["1328", "text"].startswith('"Ronald Reagan faced an even worse recession" than')
    assert list(rows.loc["1328", ["speaker", "group", "subjects"]]) == ["sarah-palin"] * 2 + [
        "economy,history"
    ]
    assert not any(rows[column].str.isdigit().all() for column in rows)


def test_a_publisher_is_one_group_under_all_its_hosts(real_data):
    sizes = read_dataset("fakenewsnet").rows["group"].value_counts()
    assert list(sizes[["politico", "cnn", "addictinginfo", ""]]) == [75, 46, 21, 39]


def test_the_first_lines_of_mmcovid(real_data):
    rows = read_dataset("mmcovid").rows
    assert (rows["id"][0], rows["label"][0]) == ("webMD-2102578004", "real")
    assert rows["text"][0].startswith(
        "Coronavirus Is a Breeding Ground for Conspiracy Theories\n\nThis article"
    )


def test_mmcovid_by_name_or_as_a_file_with_all_its_gaps(tmp_path, monkeypatch):
    nan = {"$numberDouble": "NaN"}
    records = [
        {"lang": "en", "claim": "Claim.", "ref_source": {"title": "Title", "text": "Body.", "html": "<p>"}},
        {"lang": "es", "ref_source": {"text": "Hola."}},
        {"lang": "en", "ref_source": {"text": "A tweet."}, "ref_source_url": "NONE"},
        {"ref_source": {"text": "Untitled.", "title": nan, "lang": "en"}},
        {"lang": "en", "claim": "Only a claim.", "ref_source": nan},
        {"ref_source": {"text": "No language."}},
    ]
    monkeypatch.setenv("HEROGEO_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"Download news_collection\.json from https://drive"):
        read_dataset("mmcovid")
    (file := tmp_path / "news/mmcovid/news_collection.json").parent.mkdir(parents=True)
    lines = (json.dumps({"news_id": number, "label": "fake"} | own) for number, own in enumerate(records))
    file.write_text("\n".join(lines))
    rows = read_dataset("mmcovid").rows
    assert rows["text"].tolist() == ["Title\n\nBody.", "A tweet.", "Untitled.", "Only a claim."]
    assert rows["id"].tolist() == ["0", "2", "3", "4"] and set(rows["url"]) == {""}
    assert read_input(file).rows.equals(rows)
    assert read_input(file, Columns(text="claim")).rows["text"].tolist() == [
        "Claim.",
        "",
        "",
        "Only a claim.",
    ]


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A folder that stands in for GitHub."""
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for site in ("GITHUB", "GITHUB_FILES"):
        monkeypatch.setattr(published, site, f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.delenv("HEROGEO_DATA", raising=False)
    yield tmp_path / "site"
    server.shutdown()
    server.server_close()


RECOVERY = "apurvamulay/ReCOVery/f0ddb61a7c02523975dca65db0f1a89e72478a85/dataset"
FAKENEWSNET = "KaiDMML/FakeNewsNet/archive/db2f9c0534eb8268df70f9149a4a3730d739d1ca.tar.gz"


@pytest.mark.parametrize(
    ("name", "address", "size"),
    [
        ("recovery", RECOVERY, 2029),
        ("constraint", "diptamath/covid_fake_news/030deba36d118c124709fd72d7d5f14c7bc69053/data", 10700),
        ("liar", "thiagorainmaker77/liar_dataset/b6f55d759d525f7150637fcdbc2c517d049408b7", 12836),
        ("coaid", "cuilimeng/CoAID/d238224346781255e1e7e6ed8bc410c2b2e6329e", 5457),
    ],
)
def test_a_download_is_read_and_kept(real_data, publisher, name, address, size):
    for file in (folder := real_data / "news" / name).rglob("*.[ct]sv*"):
        served = publisher / address / str(file.relative_to(folder)).removesuffix(".gz")
        served.parent.mkdir(parents=True, exist_ok=True)
        served.write_bytes(gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes())
    assert len(read_dataset(name)) == size
    shutil.rmtree(publisher)
    assert len(read_dataset(name)) == size


def test_an_archive_is_known_by_its_files_not_its_bytes(real_data, publisher):
    (publisher / FAKENEWSNET).parent.mkdir(parents=True)
    with (
        tarfile.open(real_data / "news/fakenewsnet/fakenewsnet-v1-news-content.tar.gz") as ours,
        tarfile.open(publisher / FAKENEWSNET, "w:gz", compresslevel=1) as theirs,
    ):
        for member in ours:
            theirs.addfile(member.replace(name=f"FakeNewsNet-db2f/{member.name}"), ours.extractfile(member))
    assert len(read_dataset("fakenewsnet")) == 422


@pytest.mark.parametrize(
    ("name", "address", "message"),
    [
        ("recovery", f"{RECOVERY}/recovery-news-data.csv", r"could not download .*HEROGEO_DATA"),
        ("fakenewsnet", FAKENEWSNET, "is not the file that was published"),
    ],
)
def test_a_download_that_is_not_the_published_file_is_refused(publisher, name, address, message):
    (publisher / address).parent.mkdir(parents=True)
    (publisher / address).write_text("news_id\n1\n")
    with pytest.raises(InputError, match=message):
        read_dataset(name)


def test_a_changed_or_missing_copy_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("HEROGEO_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"Constraint_Train\.csv is missing"):
        read_dataset("constraint")
    (tmp_path / "news/constraint").mkdir(parents=True)
    (tmp_path / "news/constraint/Constraint_Train.csv").write_text("id,tweet,label\n")
    with pytest.raises(InputError, match="is not the file that was published"):
        read_dataset("constraint")
