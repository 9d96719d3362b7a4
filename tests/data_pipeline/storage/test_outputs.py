import errno
import os
import shutil

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st
from safetensors import SafetensorError
from upath.implementations.cloud import S3Path

from data_pipeline.errors import InputError
from data_pipeline.storage import outputs
from data_pipeline.storage.files import location, replacing
from data_pipeline.storage.outputs import write_output, writing
from data_pipeline.storage.staging import staging


@given(st.lists(st.sampled_from(["write", "force", "edit", "delete"]), max_size=8), st.booleans())
def test_only_an_unchanged_output_is_replaced(tmp_path_factory, steps, remote):
    folder = tmp_path_factory.mktemp("outputs")
    out = location(f"memory://{folder.name}/a.txt") if remote else folder / "a.txt"
    content, edited = None, False
    for number, step in enumerate(steps):
        if step == "delete":
            out.unlink(missing_ok=True)
            content, edited = None, False
        elif step == "edit":
            out.write_text(content := f"mine {number}")
            edited = True
        elif edited and step == "write":
            with pytest.raises(InputError, match="--force"):
                write_output(["new"], out)
        else:
            write_output([content := f"herogeo's {number}"], out, force=step == "force")
            edited = False
        assert (out.read_text() if out.exists() else None) == content


def test_a_file_edited_during_the_work_is_kept(tmp_path):
    write_output(["first"], out := tmp_path / "a.txt")
    with pytest.raises(InputError, match="has been changed"), writing(out) as path:
        path.write_text("second")
        out.write_text("mine")
    assert out.read_text() == "mine"


def test_a_run_stopped_after_its_receipt_leaves_the_earlier_output_replaceable(tmp_path, monkeypatch):
    write_output(["first"], out := tmp_path / "a/out.txt")
    (finished := tmp_path / "finished").write_text("second")
    monkeypatch.setattr(outputs, "move", lambda *_: None)
    outputs.move_to_output(finished, out)
    copy = shutil.copytree(out.parent, tmp_path / "copy") / out.name
    write_output(["third"], copy)
    assert copy.read_text() == "third"


def test_a_mistyped_bucket_is_not_created(monkeypatch):
    store = MemoryFileSystem()
    monkeypatch.setattr(S3Path, "fs", store)
    with pytest.raises(InputError, match="no bucket typo"):
        write_output(["text"], location("s3://typo/scores.csv"))
    folder = location("s3://typo/corpus")
    with pytest.raises(InputError, match="no bucket typo"), staging(folder / "work", folder):
        pass
    assert not store.exists("typo")
    store.mkdir("right")
    write_output(["text"], location("s3://right/new/scores.csv"))
    assert store.cat("right/new/scores.csv") == b"text"
    store.rm("right", recursive=True)


def test_a_librarys_own_error_for_a_full_disk_becomes_the_systems(tmp_path):
    with pytest.raises(OSError) as raised, replacing(tmp_path / "weights"):
        raise SafetensorError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error {errno.ENOSPC})")
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, str(tmp_path / "weights"))
