import subprocess
import sys
import threading
import time

import pytest

from data_pipeline.jobs.workers import map_locally


def test_an_interrupt_just_after_handing_out_work_prints_no_traceback(monkeypatch):
    def items():
        yield 0
        time.sleep(0.02)  # so that the pool's thread is asleep when the next item comes
        yield 1
        raise KeyboardInterrupt

    escaped = []
    monkeypatch.setattr(threading, "excepthook", escaped.append)
    for _ in range(12):
        with pytest.raises(KeyboardInterrupt):
            list(map_locally(abs, items(), 8, 2))
    assert [event.exc_type for event in escaped] == []


ORPHAN = """
import multiprocessing, os, time
from data_pipeline.jobs.workers import _end_with

def work(parent, ready):
    os.getppid = lambda: parent  # as on Windows
    _end_with(parent)
    ready.send(True)
    time.sleep(60)
    print("outlived its parent")

if __name__ == "__main__":
    waiting, ready = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=work, args=(os.getpid(), ready)).start()
    waiting.recv()
    os._exit(0)
"""


def test_a_worker_ends_with_its_parent_where_getppid_never_changes(tmp_path):
    (program := tmp_path / "orphan.py").write_text(ORPHAN)
    assert subprocess.check_output([sys.executable, program]) == b""
