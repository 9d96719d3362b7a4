import threading
from concurrent.futures import CancelledError
from contextvars import ContextVar
from itertools import repeat

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from herogeo.engines import threads
from herogeo.engines.threads import (
    Background,
    map_in_threads,
    own_threads,
    thread_count,
    torch_threads,
    use_threads,
)


@pytest.fixture(scope="module", autouse=True)
def three_threads():
    before = torch.get_num_threads()
    use_threads(3)
    yield
    use_threads(before)


def test_a_quota_bounds_the_threads_unless_more_are_asked_for(monkeypatch):
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    assert thread_count() == 3
    monkeypatch.setattr(threads, "_requested", None)
    assert thread_count() == 2


def test_libraries_use_one_thread_inside_and_get_theirs_back_even_after_an_error():
    before = threadpool_info()
    with pytest.raises(KeyError), own_threads():
        assert (torch.get_num_threads(), thread_count()) == (1, 3)
        assert {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"} <= {1}
        with torch_threads():
            assert torch.get_num_threads() == 3
        assert torch.get_num_threads() == 1
        map_in_threads({}.__getitem__, range(9))
    assert (torch.get_num_threads(), threadpool_info()) == (3, before)


@given(st.lists(st.integers(), max_size=20))
def test_results_come_in_order(items):
    assert map_in_threads(str, iter(items)) == list(map(str, items))


def test_calls_run_at_once_each_on_one_thread_in_the_callers_context():
    together, setting = threading.Barrier(3, timeout=60), ContextVar("setting")

    def look(_):
        together.wait()
        return torch.get_num_threads(), thread_count(), torch.is_grad_enabled(), setting.get()

    setting.set("kept")
    with torch.no_grad():
        assert map_in_threads(look, range(3)) == [(1, 1, False, "kept")] * 3
    assert torch.is_grad_enabled()
    assert map_in_threads(lambda _: thread_count(), [0]) == [3]


@pytest.mark.parametrize("count", [1, 2])
def test_background_work_gives_its_result_or_its_error(count, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: count)
    with own_threads(), Background(threading.get_ident) as good, Background(lambda: 1 / 0) as bad:
        good.start(), bad.start()
        assert (good.result() == threading.get_ident()) == (count == 1)
        with pytest.raises(ZeroDivisionError):
            bad.result()


def test_background_work_stops_when_its_block_ends():
    started = threading.Event()
    with own_threads(), Background(lambda: map_in_threads(lambda _: started.set(), repeat(0))) as endless:
        endless.start()
        started.wait()
    with pytest.raises(CancelledError):
        endless.result()
    assert map_in_threads(abs, [-1, -2]) == [1, 2]
