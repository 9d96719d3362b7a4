"""Sharded jobs give one result: on any route, and whatever stops them on the way."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

from benchmarks.kills import survivors
from data_pipeline.jobs import preprocess
from data_pipeline.jobs.workers import map_locally
from data_pipeline.parsing import Parsing
from data_pipeline.readers import read_input
from data_pipeline.storage.files import location
from data_pipeline.storage.staging import Staging, staging
from herogeo.engines.threads import use_threads

PART = 3000
#: The command line, with parts as small as this module's.
PROGRAM = (
    f"import data_pipeline.jobs.preprocess as p, herogeo.cli as c; p._PART_CHARACTERS = {PART}; c.main()"
)


@pytest.fixture(autouse=True)
def news(monkeypatch, tmp_path):
    """Some twenty shards."""
    monkeypatch.setattr(preprocess, "_PART_CHARACTERS", PART)
    rows = read_input("sample").rows[["id", "text", "label"]][:100]
    rows.loc[50, "text"] = ""
    rows.to_csv(tmp_path / "news.csv", index=False)
    return rows


@pytest.fixture
def commands(model_folder):
    """Each command's arguments, given the folder for its output."""
    model = ["--model", model_folder, "--threads", 1]
    return lambda folder: {
        "preprocess": ["preprocess", "news.csv", "--workers", 1, "--out", f"{folder}/corpus"],
        "predict": ["predict", "news.csv", *model, "--out", f"{folder}/scores.csv"],
        "embed": ["embed", "news.csv", *model, "--out", f"{folder}/vectors.npy"],
    }


def written(folder):
    paths = location(folder).rglob("*")
    return {(path.parent.name == "corpus", path.name): path.is_dir() or path.read_bytes() for path in paths}


def at_shard(patch, number, action):
    """Do something in place of keeping that shard. Returns the keys so far."""
    keep, keys = Staging.keep, []

    def kept(self, key, content):
        keys.append(key)
        if len(keys) == number:
            action(self, key, content)
        return keep(self, key, content)

    patch.setattr(Staging, "keep", kept)
    return keys


def fill_disk(staged, key, content):
    path = next(iter(staged.folder.glob("*.*")))
    path.write_bytes(path.read_bytes()[:100])  # as if this one had been cut short
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def stop(cli, monkeypatch, arguments):
    with monkeypatch.context() as patch:
        at_shard(patch, 6, fill_disk)
        assert "No space left" in cli(*arguments, status=1).err


@pytest.mark.parametrize("name", ["preprocess", "predict", "embed"])
@pytest.mark.parametrize("remote", [False, True])
def test_a_stopped_run_does_only_what_is_left(cli, commands, monkeypatch, tmp_path, name, remote):
    out = f"memory://{tmp_path.name}" if remote else "stopped"
    keys = at_shard(monkeypatch, 0, None)
    cli(*commands("unbroken")[name])
    shards = len(keys)
    stop(cli, monkeypatch, commands(out)[name])
    assert all("herogeo" in path.parent.name for path in location(out).rglob("*") if path.is_file())
    keys.clear()
    assert f"4 of {shards} shards are done" in cli(*commands(out)[name]).err
    assert len(keys) == shards - 4 and written(out) == written("unbroken")


@pytest.mark.parametrize("name", ["predict", "embed"])
def test_a_corpus_in_joined_parts_gets_the_answers_of_its_raw_text(cli, monkeypatch, name):
    monkeypatch.setattr(preprocess, "_PART_CHARACTERS", 1)
    cli("preprocess", "news.csv", "--workers", 1)
    assert len(preprocess.plan(read_input("corpus")).with_larger_parts().parts) == 25
    assert cli(name, "corpus", "--threads", 2).out == cli(name, "news.csv", "--threads", 1).out


@pytest.mark.parametrize("change", ["text", "units", "parser", "level", "model"])
def test_stale_shards_are_never_used(cli, commands, monkeypatch, news, model_folder, change):
    def arguments(folder):
        embed = ["embed", "news.csv", "--model", model_folder, "--threads", 1, "--out", f"{folder}/v.parquet"]
        return embed if change in ("level", "model") else commands(folder)["preprocess"]

    stop(cli, monkeypatch, arguments("stopped"))
    more = {"units": ["--units", "sentence"], "level": ["--level", "edu"], "model": ["--model", "other"]}
    if change == "text":
        news.assign(text=news["text"].str.swapcase()).to_csv("news.csv", index=False)
    if change == "parser":
        other = Parsing().info()._replace(version="newer")
        monkeypatch.setattr(Parsing, "info", lambda _: other)
    if change == "model":
        cli("train", model_folder.parent / "corpus", "--epochs", 1, "--dim", 32, "--out", "other")
    assert "going on" not in cli(*arguments("stopped"), *more.get(change, [])).err
    assert not list(Path("stopped").rglob(".*herogeo*"))


def test_a_second_run_on_one_output_is_refused(cli, commands, tmp_path):
    with staging(tmp_path / "out/.scores.csv.herogeo", tmp_path) as first:
        shard = first.keep("key", b"the first run's")
        assert "another run" in cli(*commands("out")["predict"], status=1).err
        assert shard.read_bytes() == b"the first run's"


def start(arguments, **options):
    command = [sys.executable, "-c", PROGRAM, *map(str, arguments)]
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    # A shell makes its background jobs, and so their children, deaf to Ctrl-C.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    return psutil.Popen(command, env=settings, stderr=subprocess.PIPE, text=True, **options)


def wait_for_shards(process, count):
    while len(list(Path("out").rglob("*herogeo*/*.*"))) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


@pytest.mark.parametrize(("name", "option"), [("preprocess", "--workers"), ("embed", "--threads")])
def test_a_real_kill_and_a_real_ctrl_c(cli, commands, name, option):
    cli(*commands("unbroken")[name])
    for shards, interrupt in ((2, False), (5, True)):
        with start([*commands("out")[name], option, 2], process_group=0) as process:
            wait_for_shards(process, shards)
            workers = process.children()
            os.killpg(process.pid, signal.SIGINT) if interrupt else process.kill()
            assert workers and not survivors(workers)
            assert "Traceback" not in process.stderr.read()
            assert process.wait() == (130 if interrupt else -signal.SIGKILL)
        assert not [path for path in Path("out").rglob("*.*") if "herogeo" not in str(path)]
    assert "going on" in cli(*commands("out")[name]).err
    assert written("out") == written("unbroken")


def test_a_write_that_really_fails_keeps_the_earlier_output(cli, commands):
    cli(*commands("out")["embed"])
    before = written("out")
    with start(commands("out")["embed"]) as process:
        process.rlimit(psutil.RLIMIT_FSIZE, (10_000, 10_000))  # room for each shard, but not for the whole
        assert process.wait() == 1 and "File too large" in process.stderr.read().splitlines()[-1]
    assert before.items() < written("out").items()
    assert "going on" in cli(*commands("out")["embed"]).err and written("out") == before


def test_few_results_wait_for_a_slow_reader():
    asked = []
    items = (asked.append(number) or -number for number in range(100))
    for number, result in enumerate(map_locally(abs, items, 100, workers=2)):
        assert result == number and len(asked) <= number + 10
    assert len(asked) == 100


def test_one_article_starts_no_worker():
    children = psutil.Process().children()
    assert list(map_locally(lambda _: psutil.Process().children(), [0], 1, workers=8)) == [children]


def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(cli, commands, monkeypatch, tmp_path):
    pytest.importorskip("distributed")
    from benchmarks.cluster import cluster

    for arguments in commands("local").values():
        cli(*arguments)
    with cluster(2, tmp_path) as (client, processes):
        sockets = [one for process in processes for one in psutil.Process(process.pid).net_connections()]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        remote, there = commands(f"memory://{tmp_path.name}"), ["--scheduler", client.scheduler.address]

        def kill_a_busy_worker(*_):
            holding = {address for address, keys in client.has_what().items() if keys}
            busy = {address for address, keys in client.processing().items() if keys}
            pid = client.run(os.getpid)[min(busy or holding)]
            next(process for process in processes if process.pid == pid).kill()

        with monkeypatch.context() as patch:
            at_shard(patch, 3, kill_a_busy_worker)
            cli(*remote["preprocess"], *there)
        assert len(client.nthreads()) == 1
        cli(*remote["predict"], *there)
        cli(*remote["embed"], *there)
        assert written(f"memory://{tmp_path.name}") == written("local")
        from_corpus = ["predict", "local/corpus", *remote["predict"][2:-2], *there]
        assert cli(*from_corpus).out == Path("local/scores.csv").read_text()
        other = Parsing().info()._replace(version="newer")
        monkeypatch.setattr(Parsing, "info", lambda _: other)
        assert "a worker's parser" in cli(*remote["preprocess"], *there, status=1).err


@pytest.mark.parametrize("name", ["predict", "embed"])
def test_a_corpus_gives_the_same_bytes_on_any_number_of_threads(cli, corpus, model_folder, name):
    arguments = name, corpus, "--model", model_folder, "--threads"
    before = torch.get_num_threads()
    try:
        assert cli(*arguments, 3).out == cli(*arguments, 1).out
    finally:
        use_threads(before)
