"""The check on a user's own card, with a stand-in for the card and for the child process's program."""

import json
import logging
import sys
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from data_pipeline.errors import InputError
from herogeo.engines import choice, scatter, synthetic
from herogeo.engines.choice import choose_engine
from herogeo.engines.cpu import fused as cpu
from herogeo.engines.forest import Forest
from herogeo.engines.gpu import check, trial, work
from herogeo.nn.encoder import HeroEncoder

triton = pytest.importorskip("triton")

from herogeo.engines.gpu import fused as gpu  # noqa: E402

CUDA = torch.device("cuda", 0)
PASSES = f"print({json.dumps('')!r})"


def on_cuda(dim=100, dtype=torch.float32):
    return SimpleNamespace(device=CUDA, dtype=dtype, shape=(1, dim))


def start_a_new_process():
    check._checked.cache_clear()
    choice._warn_once.cache_clear()


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """`machine.trial(code)` sets what the child process runs, and `machine.runs()` counts those."""
    card, runs = {"card": "A Card", "capability": "9.0", "driver": "1"}, tmp_path / "runs"
    runs.touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CC", sys.executable)
    monkeypatch.setattr(check, "describe_card", lambda _: dict(card))

    def set_trial(code):
        monkeypatch.setattr(check, "_TRIAL", ("-Sc", f"open({str(runs)!r}, 'a').write('x'); {code}"))

    set_trial(PASSES)
    start_a_new_process()
    yield SimpleNamespace(card=card, trial=set_trial, runs=lambda: runs.stat().st_size)
    start_a_new_process()


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


def test_a_pass_is_remembered_for_that_card_driver_and_versions(machine, monkeypatch, caplog):
    changes = [
        lambda: machine.card.update(driver="2"),
        lambda: machine.card.update(card="Another Card"),
        lambda: monkeypatch.setattr(triton, "__version__", "99"),
        lambda: monkeypatch.setattr(torch, "__version__", "99"),
        lambda: check._record(machine.card).write_text("damaged"),
        lambda: check.forget(CUDA),
    ]
    for runs, change in enumerate([lambda: None, *changes], 1):
        change()
        for _ in range(2):
            start_a_new_process()
            assert choose_engine("auto", on_cuda()) is gpu.encode and machine.runs() == runs
    assert not warnings(caplog)


@pytest.mark.parametrize(
    ("code", "cause", "is_remembered"),
    [
        (f"print({json.dumps('its vectors are off')!r})", "failed its check.*vectors are off", True),
        ("import time; time.sleep(600)", "did not finish", True),
        ("raise MemoryError('the card is full')", "could not run.*the card is full", False),
        ("import os; os._exit(3)", "could not run.*status 3", False),
    ],
)
def test_a_failed_trial_means_scatter_and_one_line(machine, monkeypatch, caplog, code, cause, is_remembered):
    machine.trial(code)
    if "sleep" in code:
        monkeypatch.setattr(check, "TIME_LIMIT", 0.2)
    assert choose_engine("auto", on_cuda()) is choose_engine("auto", on_cuda()) is scatter.encode
    (line,) = warnings(caplog)
    assert "\n" not in line and all(part in line for part in cause.split(".*"))
    assert choose_engine("fused", on_cuda()) is gpu.encode
    machine.trial(PASSES)
    start_a_new_process()
    assert choose_engine("auto", on_cuda()) is (scatter.encode if is_remembered else gpu.encode)


@pytest.mark.parametrize("lack", ["C compiler", "ROCm", "[gpu]"])
def test_a_missing_tool_is_named_and_not_remembered(machine, lack, caplog):
    with pytest.MonkeyPatch.context() as patch:
        if lack == "C compiler":
            patch.delenv("CC")
            patch.setenv("PATH", "")
        elif lack == "ROCm":
            patch.setattr(torch.version, "hip", "6.2")
        else:
            patch.setitem(sys.modules, "triton", None)
        assert choose_engine("auto", on_cuda()) is scatter.encode and not machine.runs()
        assert lack in warnings(caplog)[0]
        with pytest.raises(InputError) as refusal:
            choose_engine("fused", on_cuda())
        assert lack in str(refusal.value)
    start_a_new_process()
    assert choose_engine("auto", on_cuda()) is gpu.encode


def test_a_schedule_made_ahead_serves_only_its_own_forest(machine, monkeypatch):
    assert choice.runs_triton("auto", on_cuda(), "bigru") and not choice.runs_triton(
        "scatter", on_cuda(), "bigru"
    )
    monkeypatch.setattr("herogeo.nn.encoder.runs_triton", lambda *_: True)
    monkeypatch.setattr(work, "_made_ahead", deque(maxlen=2))
    parent = np.array([2, 2, -1])
    HeroEncoder(4, "unified").schedule_ahead(np.array([1, 0]), parent, np.array([0, 0, 2]), np.zeros(3, int))
    ((*_, ahead),) = work._made_ahead
    assert work.divide(Forest(parent, np.array([1, 0, 0])), 5, 1, 1) is ahead
    assert work.divide(Forest(parent, np.array([0, 1, 0])), 5, 1, 1)[0].leaves.tolist() == [0, 1]
    with pytest.raises(ValueError, match="outside"):
        work.divide(Forest(parent, np.array([1, 0, 0])), 1, 1, 1)


def test_the_check_needs_no_writable_cache(machine, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert choose_engine("auto", on_cuda()) is choose_engine("auto", on_cuda()) is gpu.encode
    assert machine.runs() == 1


def test_auto_obeys_deterministic_algorithms(machine, monkeypatch, caplog):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert choose_engine("auto", on_cuda()) is scatter.encode and not warnings(caplog)
    assert choose_engine("auto", torch.zeros(1, 100)) is cpu.encode
    assert choose_engine("fused", on_cuda()) is gpu.encode and "not deterministic" in caplog.text


def test_what_the_kernels_cannot_run_needs_no_check(machine):
    for leaves, cause in [(on_cuda(514), "up to 512"), (on_cuda(dtype=torch.float16), "float32")]:
        assert choose_engine("auto", leaves) is scatter.encode and not machine.runs()
        with pytest.raises(InputError, match=cause):
            choose_engine("fused", leaves)


@pytest.mark.parametrize("fault", ["", "vectors", "leaves' gradients", "weights' gradients"])
def test_the_trial_finds_one_wrong_number_in_the_last_repeat(fault):
    calls = []

    def engine(leaves, forest, weights):
        calls.append(forest)
        leaves, weights = leaves * 1, weights * 1
        wrong = {"leaves' gradients": leaves, "weights' gradients": weights}.get(fault)
        if wrong is not None and len(calls) == 3:
            wrong.register_hook(lambda gradient: gradient.put(torch.tensor(0), torch.tensor(torch.nan)))
        nodes = cpu.encode(leaves, forest, weights)
        if fault == "vectors" and len(calls) == 3:
            return nodes._replace(table=nodes.table.put(torch.tensor(-1), torch.tensor(2.0)))
        return nodes

    forest = synthetic.joined([synthetic.articles(2, 30), synthetic.spine(20), synthetic.fan(20)])
    found = trial.first_mismatch(engine, forest, 4, torch.device("cpu"), repeats=3)
    assert found.startswith(f"its {fault} are off") if fault else found == ""
