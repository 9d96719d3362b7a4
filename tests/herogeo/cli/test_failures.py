"""A command that is interrupted, or has no room to write, ends plainly."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from herogeo.cli.interrupts import reliable_interrupts


@pytest.fixture
def ctrl_c():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    time.sleep(0.01)
    signal.signal(signal.SIGINT, earlier)


def work(steps):
    for _ in range(steps):
        time.sleep(0.01)


def swallowed(press):
    with suppress(BaseException):
        press()


def in_a_finaliser(press):
    type("Finalised", (), {"__del__": lambda _: press()})()


def disguised(press):
    swallowed(press)
    raise ImportError("initialization failed")


@pytest.mark.parametrize("lose", [swallowed, in_a_finaliser, disguised])
def test_a_lost_ctrl_c_still_ends_the_command_after_its_clean_up(ctrl_c, lose):
    done = []
    with pytest.raises(SystemExit) as stopped, reliable_interrupts():
        try:
            lose(ctrl_c)
            work(3000)
            done.append("work")
        finally:
            work(25 * (lose is not disguised))
            done.append("clean-up")
    assert stopped.value.code == 130 and done == ["clean-up"]


def test_no_room_in_train_is_one_message(cli, corpus):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        result = cli("train", corpus, "--epochs", 1, "--dim", 32, "--out", "model", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large. Make room" in result.err.splitlines()[-1] and not Path("model").exists()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="the system has no device that is always full")
def test_no_room_for_standard_output_is_one_message():
    program = "import herogeo.cli as c; c.app = lambda **_: print('a'); c.main()"
    settings = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(
            [sys.executable, "-c", program], stdout=full, stderr=subprocess.PIPE, text=True, env=settings
        )
    assert result.returncode == 1 and result.stderr.startswith("error: cannot write: No space left")
    assert len(result.stderr.splitlines()) == 1
