import gzip
import io
import zipfile

import pytest

from data_pipeline.errors import InputError
from herogeo.nn.vector_files import load_vectors

WORDS = [
    ". . .",
    "1",
    "nan",
    '"',
    "#",
    "at me@example.org",
    "1\xa01/2",
    "\xa0",
    "\x85",
    "\u2028",
    "疫",
    "The",
]
TEXT = "".join(f"{word} {row} -1e-1 .5\n" for row, word in enumerate(WORDS))


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def load(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    lexicon, table = load_vectors(str(folder / name), 3)
    return lexicon.settings["pretrained"], table


FILES = {
    "glove.txt": TEXT,
    "word2vec.vec": f"{len(WORDS)} 3\n" + TEXT.replace("\n", " \n"),
    "windows.txt": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs.tsv": TEXT.replace(" ", "\t") + "\n",
    "space-and-repeat.txt": "  9 9 9\n" + TEXT + "The 9 9 9\n",
    "packed.txt.GZ": gzip.compress(TEXT.encode()),
    "mac.zip": zipped({"v/": "", "v/a.txt": TEXT, "__MACOSX/v/._a.txt": "\0"}),
    "glove.zip": zipped({"glove.2d.txt": "a 1 2\n", "glove.3d.txt": TEXT}),
}


@pytest.mark.parametrize("name", FILES)
def test_odd_words_load_from_every_kind_of_file(tmp_path, name):
    words, table = load(tmp_path, name, FILES[name])
    assert words == WORDS
    assert table.tolist() == [pytest.approx([row, -0.1, 0.5]) for row in range(len(WORDS))]


def test_a_word_cut_in_the_middle_of_a_character_costs_no_other(tmp_path):
    assert load(tmp_path, "a.txt", b"caf\xc3 1 2 3\nthe 4 5 6\n")[0] == ["caf\ufffd", "the"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "the 1 2 3 4\n", "width 4.*--dim 4"),
        ("a.txt", "1 2\nthe 1 2\n", "width 2.*--dim 2"),
        ("a.txt", "the 1 2 3\nof 1 2\n", "line 2: expected a word and 3 numbers"),
        ("a.txt", "the 1 2 3\nof 1 nan 3\n", "line 2"),
        ("a.txt", "the 0,1 0,2 0,3\n", "line 1"),
        ("a.bin", b"1 3\nthe \x00\x00\x80\x3f\x00\x00\x00\x40\x00\x00\x40\x40\n", "saved as text"),
        ("a.txt", "", "holds no vectors"),
        ("a.gz", gzip.compress(TEXT.encode())[:-12], "damaged"),
        ("a.zip", zipped({"g.2d.txt": "", "g.4d.txt": ""}), "no vectors of width 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(tmp_path, name, content)
