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
