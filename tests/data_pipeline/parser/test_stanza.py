import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from data_pipeline.errors import InputError
from data_pipeline.parser import stanza as adapter
from data_pipeline.parser.canonical import canonical, is_blank
from data_pipeline.parser.draft import Draft, Gap
from data_pipeline.parser.parser import Parser
from data_pipeline.parser.stanza import PROCESSORS, StanzaParser
from data_pipeline.tree import NodeType
from tests.stanza_models import build

stanza = pytest.importorskip("stanza")

TEXTS = [
    "Cases rose. We don't know.\n\nSchools tried to close.",
    "  Schools tried to close. Cases rose.\n",
    "We don't know.",
]
LONG_ADDRESS = "https://example.com/" + "z" * 1500


@pytest.fixture(scope="module")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("stanza"))


@pytest.fixture(scope="module")
def parser(models: Path) -> StanzaParser:
    return StanzaParser(models)


@pytest.fixture(scope="module")
def pipeline(models: Path) -> Any:
    return stanza.Pipeline("en", str(models), processors=PROCESSORS, download_method=None, verbose=False)


@pytest.fixture(autouse=True)
def offline(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(
        "stanza.resources.common.download_file", lambda url, *_: pytest.fail(f"Fetched {url}")
    )


@pytest.fixture
def downloads(offline: None, models: Path, monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """The files fetched so far from a stand-in for Stanza's hub, which serves the tiny models."""
    fetched = []

    def download(url: str, path: str, *_: object) -> None:
        fetched.append("resources.json" if url.endswith(".json") else url)
        shutil.copy(models / fetched[-1], path)

    monkeypatch.setattr("stanza.resources.common.download_file", download)
    return fetched


@pytest.fixture
def default_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setattr("stanza.resources.common.DEFAULT_MODEL_DIR", str(tmp_path))
    return tmp_path


def layers(draft: Draft) -> dict[str, Any]:
    assert draft.phrases is not None
    arrays = ("sentence_starts", "tags", "heads", "dependencies")
    return {name: getattr(draft, name).tolist() for name in arrays} | {
        "words": draft.tokens.words,
        "offsets": draft.tokens.offsets.tolist(),
        "phrases": list(zip(*(column.tolist() for column in draft.phrases), strict=True)),
    }


def phrases_under(node: Any, start: int) -> list[tuple[int, int, str]]:
    found = []
    for child in node.children:
        end = start + len(child.leaf_labels())
        if not child.is_preterminal():
            found += [*phrases_under(child, start), (start, end, child.label)]
        start = end
    return found


def test_a_known_text_gets_its_known_analysis(parser: StanzaParser) -> None:
    (draft,) = parser.drafts([" We don't know.\n\nSchools tried to close."])
    assert layers(draft) == {
        "words": ["We", "do", "n't", "know", ".", "Schools", "tried", "to", "close", "."],
        "offsets": [
            [1, 3],
            [4, 6],
            [6, 9],
            [10, 14],
            [14, 15],
            [17, 24],
            [25, 30],
            [31, 33],
            [34, 39],
            [39, 40],
        ],
        "sentence_starts": [0, 5],
        "tags": ["PRP", "VBP", "RB", "VB", ".", "NNS", "VBD", "TO", "VB", "."],
        "phrases": [
            *[(0, 1, "NP"), (3, 4, "VP"), (1, 4, "VP"), (0, 5, "S")],
            *[(5, 6, "NP"), (8, 9, "VP"), (7, 9, "VP"), (7, 9, "S"), (6, 9, "VP"), (5, 10, "S")],
        ],
        "heads": [3, 3, 3, -1, 3, 6, -1, 8, 6, 6],
        "dependencies": [
            "nsubj",
            "aux",
            "advmod",
            "root",
            "punct",
            "nsubj",
            "root",
            "mark",
            "xcomp",
            "punct",
        ],
    }
    assert draft.tokens.gaps[[1, 2, 5]].tolist() == [Gap.SPACE, Gap.NONE, Gap.BLANK_LINE]
    assert draft.unit_starts is None and draft.relations is None


@pytest.mark.parametrize("text", TEXTS)
def test_a_draft_says_what_stanza_says(parser: StanzaParser, pipeline: Any, text: str) -> None:
    document = pipeline(text)
    words = list(document.iter_words())
    assert "NP-SBJ" in str(document.sentences[0].constituency)
    starts = [words.index(sentence.words[0]) for sentence in document.sentences]
    assert layers(parser.drafts([text])[0]) == {
        "words": [word.text for word in words],
        "offsets": [[word.start_char, word.end_char] for word in words],
        "sentence_starts": starts,
        "tags": [word.xpos for word in words],
        "phrases": [
            phrase
            for sentence, start in zip(document.sentences, starts, strict=True)
            for phrase in phrases_under(sentence.constituency.simplify_labels(), start)
        ],
        "heads": [words.index(word.sent.words[word.head - 1]) if word.head else -1 for word in words],
        "dependencies": [word.deprel for word in words],
    }


@pytest.mark.parametrize(
    ("text", "stanzas", "ours"),
    [
        ("We won't visit New York.", "will", "won't"),
        (f"We don't know.\n\n{LONG_ADDRESS}", "<UNK>", LONG_ADDRESS),
    ],
    ids=["respelled", "long"],
)
def test_a_token_that_stanza_rewrites_stays_as_written(
    parser: StanzaParser, pipeline: Any, text: str, stanzas: str, ours: str
) -> None:
    assert stanzas in [word.text for word in pipeline(text).iter_words()]
    assert ours in parser.drafts([text])[0].tokens.words


def test_a_token_that_ends_on_a_space_loses_it(parser: StanzaParser, monkeypatch: pytest.MonkeyPatch) -> None:
    def cut_at_spaces(_: object, batch: Any) -> np.ndarray:
        return np.eye(5)[[[int(character == " ") for character in paragraph] for paragraph in batch[3]]]

    monkeypatch.setattr("stanza.models.tokenization.trainer.Trainer.predict", cut_at_spaces)
    assert parser.drafts(["Cases  rose"])[0].tokens.offsets.tolist() == [[0, 5], [7, 11]]


PIECES = ["Cases", "don't", "won't", "New", "York", ".", "(", "_", "<PAD>", " ", "  ", "\n", "\n\n", "\r\n"]
ODD_CHARACTERS = "\t\x00\x1c\x85\x97\xa0\u200b\u2028\u0301\ufeff\ud800😀"
awkward_texts = st.lists(st.sampled_from([*PIECES, *ODD_CHARACTERS]) | st.characters(), max_size=14).map(
    "".join
)


@given(st.lists(awkward_texts.filter(lambda text: not is_blank(text)), min_size=1, max_size=3))
@example(["\x97", "Cases\x97rose.\n\x97\nWe \x80", "_"])
@example([f"We won't visit {LONG_ADDRESS} New \t York. We don't know."])
def test_every_character_is_in_one_word(parser: StanzaParser, texts: list[str]) -> None:
    for text, draft in zip(texts, parser.drafts(texts), strict=True):
        found = layers(draft)
        words, edges = found["words"], np.ravel(found["offsets"]).tolist()
        if canonical(text).text == text:
            assert [text[start:end] for start, end in found["offsets"]] == words
        assert edges == sorted(edges)
        assert all(word and word == word.strip() for word in words)
        assert "".join("".join(words).split()) == "".join(canonical(text).text.split())
        assert len(found["tags"]) == len(found["heads"]) == len(found["dependencies"]) == len(words)
        assert found["heads"].count(-1) == len(found["sentence_starts"])
        assert all(0 <= start < end <= len(words) for start, end, _ in found["phrases"])


@pytest.mark.parametrize("budget", [60, 1000])
def test_a_batch_equals_its_texts_alone(
    parser: StanzaParser, monkeypatch: pytest.MonkeyPatch, budget: int
) -> None:
    monkeypatch.setattr(adapter, "_BATCH_CHARACTERS", budget)
    assert [*map(layers, parser.drafts(TEXTS))] == [layers(parser.drafts([text])[0]) for text in TEXTS]
    assert parser.drafts([]) == []


def test_a_tree_may_be_deeper_than_the_call_stack() -> None:
    from stanza.models.constituency.parse_tree import Tree

    depth, tree = 2 * sys.getrecursionlimit(), Tree("NN", [Tree("end")])
    for _ in range(depth):
        tree = Tree("NP", [Tree("JJ", [Tree("deep")]), tree])
    expected = [(start, depth + 1, "NP") for start in reversed(range(depth))]
    assert list(adapter._phrases([Tree("ROOT", [tree])])) == expected


def test_completed_trees_keep_stanzas_layers(parser: StanzaParser) -> None:
    drafts = parser.drafts([*TEXTS, "We won't visit New York."])
    for found, tree in zip(map(layers, drafts), Parser().complete(drafts, sentence_units=True), strict=True):
        phrases = tree.node_type == NodeType.PHRASE
        starts, ends = tree.word_spans()[phrases].T
        assert list(zip(starts, ends, tree.node_label[phrases], strict=True)) == found["phrases"]
    for found, tree in zip(map(layers, drafts), Parser().complete(drafts), strict=True):
        assert tree.tags().tolist() == found["tags"]
        for name in ("words", "offsets", "sentence_starts", "heads", "dependencies"):
            assert getattr(tree, name).tolist() == found[name]


def test_stanza_is_imported_late_and_runs_quietly(models: Path) -> None:
    script = f"""
import pathlib, sys
from data_pipeline.parser.stanza import StanzaParser
parser = StanzaParser(pathlib.Path({str(models)!r}))
assert not {{"stanza", "torch"}} & set(sys.modules)
parser.drafts(["We don't know."])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=Path(__file__).parents[3])
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")


def test_the_version_follows_the_model_files(parser: StanzaParser, models: Path, tmp_path: Path) -> None:
    copy = shutil.copytree(models, tmp_path / "copy")
    assert StanzaParser(copy).version == parser.version
    assert parser.version.startswith(f"{stanza.__version__}-")
    (copy / "en/pos/tiny.pt").write_bytes(b"another model, which the version does not load")
    assert StanzaParser(copy).version != parser.version


def test_the_default_folder_downloads_only_what_it_lacks(
    parser: StanzaParser, default_folder: Path, downloads: list[str]
) -> None:
    assert StanzaParser().version == parser.version
    downloads.clear()
    assert layers(StanzaParser().drafts(TEXTS)[0]) == layers(parser.drafts(TEXTS)[0])
    assert downloads == []
    (default_folder / "en/pos/tiny.pt").unlink()
    StanzaParser().drafts(TEXTS)
    assert downloads == ["en/pos/tiny.pt"]


def test_a_failed_download_gives_the_command(default_folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def download(*_: object) -> None:
        raise ConnectionError("no route to the hub")

    monkeypatch.setattr("stanza.resources.common.download_file", download)
    with pytest.raises(InputError, match="no route to the hub") as raised:
        StanzaParser().drafts(TEXTS)
    assert str(raised.value).splitlines()[-1] == (
        f"python -c \"import stanza; stanza.download('en', model_dir='{default_folder.as_posix()}', "
        "processors='tokenize,mwt,pos,lemma,depparse,constituency')\""
    )


@pytest.mark.parametrize("missing", ["", "en", "en/constituency", "en/pretrain"])
def test_the_command_for_missing_models_repairs_the_folder(
    parser: StanzaParser, models: Path, downloads: list[str], tmp_path: Path, missing: str
) -> None:
    folder = shutil.copytree(models, tmp_path / "Ann's models")
    shutil.rmtree(folder / missing)
    with pytest.raises(InputError, match="cannot be loaded") as raised:
        StanzaParser(folder).drafts(TEXTS)
    assert downloads == []
    _, _, script = shlex.split(str(raised.value).splitlines()[-1])
    exec(script, {})
    assert layers(StanzaParser(folder).drafts(TEXTS)[0]) == layers(parser.drafts(TEXTS)[0])


def test_a_missing_package_gives_the_extra(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "stanza", None)
    with pytest.raises(InputError, match=r"its \[stanza\] extra"):
        StanzaParser().drafts(TEXTS)


def test_a_model_remembers_stanza_and_uses_it_on_raw_text(cli, models, model_folder):
    folder = ["--stanza-models", models]
    Path("news.csv").write_text(
        "text,label\n" + "".join(f"The dog ran {n} miles.,{n % 2}\n" for n in range(20))
    )
    cli("preprocess", "news.csv", "--parser", "stanza", *folder)
    cli("train", "--epochs", 1, "--dim", 8, "--out", "model")
    from_text = cli("predict", "news.csv", "--model", "model", *folder)
    assert from_text.out == cli("predict", "corpus", "--model", "model").out and "note:" not in from_text.err
    assert "has trees from stanza" in cli("predict", "corpus", "--model", model_folder, status=1).err
    assert (
        "stanza.download"
        in cli("parse", "news.csv", "--parser", "stanza", "--stanza-models", "none", status=1).err
    )
