"""The commands as a user types them, start-up included: ratios against their targets, and times by size.

    python benchmarks/commands.py [ROW ...] [--keep DIR] [--spacy-python ENV/bin/python] [--tiny]

With no ROW it measures every ratio. It needs an idle Linux machine, uses two of its cores, and prints one
line of JSON for each row. `--keep` holds the corpora for a later call. `--tiny` only tries the script out.
"""

import argparse
import compileall
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pandas as pd
import psutil

from data_pipeline.readers import read_dataset

HERE = Path(__file__).resolve().parent
CORES = sorted(os.sched_getaffinity(0))[:2]
#: The release that two rows compare with.
RELEASE = "c09aac5"
#: Settings that would hide what a user gets by default.
UNSET = ("OMP_NUM_THREADS", "GOMP_SPINCOUNT", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "NUMBA_CACHE_DIR")


class Bench:
    """Runs one checkout's commands in a folder, and makes each input when it is first needed."""

    def __init__(self, folder, options, checkout=HERE.parent):
        folder.mkdir(exist_ok=True)
        self.folder, self.options, self.checkout = folder, options, checkout
        for package in ("herogeo", "data_pipeline"):  # as pip does for an installed copy
            compileall.compile_dir(checkout / package, quiet=1)

    def python(self, *words, cores=2, settings=None, **options):
        environment = {name: value for name, value in os.environ.items() if name not in UNSET}
        return psutil.Popen(
            [sys.executable, *map(str, words)],
            cwd=self.folder,
            env=environment | {"PYTHONPATH": str(self.checkout)} | (settings or {}),
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[:cores]),
            **options,
        )

    def measure(self, command, watch_memory=False, **options):
        """Seconds, and the peak of the summed resident sets if that is watched."""
        started = time.perf_counter()
        peak = 0
        words = ["-m", "herogeo", *command.split()]
        with self.python(*words, stdout=subprocess.DEVNULL, **options) as process:
            while watch_memory and process.poll() is None:
                with suppress(psutil.Error):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                    process.wait(0.1)
        if process.returncode:
            raise RuntimeError(f"failed: {command}")
        return {"seconds": round(time.perf_counter() - started, 2), "megabytes": peak >> 20}

    def seconds(self, command, repeat=1, **options):
        return min(self.measure(command, **options)["seconds"] for _ in range(repeat))

    def script(self, name, *arguments):
        """What another script of this folder prints, on one core."""
        with self.python(HERE / name, *arguments, cores=1, stdout=subprocess.PIPE, text=True) as process:
            printed = process.stdout.read()
        if process.returncode:
            raise RuntimeError(f"failed: {name}")
        return printed

    def table(self, name, size=None):
        """A CSV of a data set, cut to `size` rows or repeated, each further copy with its number in front."""
        if not (file := self.folder / f"{name}{size or ''}.csv").exists():
            rows = read_dataset("sample" if self.options.tiny else name).rows.filter(
                ["text", "label", "split"]
            )
            size = min(size or len(rows), len(rows) if self.options.tiny else sys.maxsize)
            copies = [
                rows.assign(text=f"{number}. " + rows["text"]) for number in range(1, size // len(rows) + 1)
            ]
            whole = pd.concat([rows, *copies])
            (whole[:size] if size >= len(rows) else rows.sample(size, random_state=0)).to_csv(
                file, index=False
            )
        return file.name

    def corpus(self, name, size=None):
        corpus = f"{name}{size or ''}"
        if not any((self.folder / corpus).glob("*manifest.json")):
            self.measure(f"preprocess {self.table(name, size)} --out {corpus}")
        return corpus

    def text(self, name):
        """A file with the data set's text of median length."""
        texts = sorted(pd.read_csv(self.folder / self.table(name))["text"].dropna(), key=len)
        (self.folder / f"{name}.txt").write_text(texts[len(texts) // 2], "utf-8")
        return f"{name}.txt"

    @cached_property
    def warm(self):
        """This bench, once training's kernels are compiled and its files are in the system's cache."""
        self.measure(f"train {self.corpus('constraint', 1000)} --epochs 1 --batch-size 500")
        return self

    @cached_property
    def release(self):
        if not (checkout := self.folder / "release-code").exists():
            archive = subprocess.check_output(["git", "-C", HERE.parent, "archive", RELEASE])
            checkout.mkdir()
            subprocess.run(["tar", "-x", "-C", checkout], input=archive, check=True)
        return Bench(self.folder / "release", self.options, checkout)


def ratio(target, **pair):
    first, second = pair.values()
    return {"ratio": round(first / second, 2), "target": target} | {key: round(pair[key], 2) for key in pair}


@contextmanager
def one_core_held(bench):
    with bench.python("-c", "while True: pass", cores=1) as rival:
        try:
            yield
        finally:
            rival.kill()


def busy(bench):
    """An epoch on Constraint beside a program that holds one core: all threads against one."""
    command = f"train {bench.warm.corpus('constraint')} --epochs 1"
    with one_core_held(bench):
        return ratio(
            "1.25 or less", default=bench.seconds(command), one=bench.seconds(f"{command} --threads 1")
        )


def train_cores(bench):
    """`train` on ReCOVery, on one core against two."""
    command = f"train {bench.warm.corpus('recovery')}"
    return ratio("1.5 or more", one=bench.seconds(command, cores=1), two=bench.seconds(command))


def answer_cores(bench):
    """`embed` and `predict` on parsed ReCOVery, less their time on one article: one core against two."""

    def work(verb, cores):
        corpora = bench.corpus("recovery", 1), bench.corpus("recovery")
        start_up, whole = (
            bench.seconds(f"{verb} {one} --out {verb}.parquet", 2, cores=cores) for one in corpora
        )
        return whole - start_up

    return {verb: ratio("1.8 or more", one=work(verb, 1), two=work(verb, 2)) for verb in ("embed", "predict")}


def predict(bench):
    """`predict` on parsed ReCOVery, against the release."""
    now, then = (
        one.seconds(f"predict {one.corpus('recovery')} --out p.csv", 2) for one in (bench, bench.release)
    )
    return ratio("0.5 or less", now=now, release=then)


def first_against_second(bench, command, target):
    with tempfile.TemporaryDirectory() as kernels:
        first, second = (bench.seconds(command, settings={"NUMBA_CACHE_DIR": kernels}) for _ in range(2))
    return ratio(target, first=first, second=second)


def first_predict(bench):
    """The first `predict` of an article on a machine, against the second."""
    return first_against_second(bench, f"predict {bench.text('recovery')}", "4 or less")


def first_train(bench):
    """The first `train` on the parsed sample, against the second."""
    return first_against_second(bench, f"train {bench.corpus('sample')}", "2.5 or less")


def tfidf(bench):
    """`train` on Constraint, against `--method tfidf`."""
    command = f"train {bench.warm.corpus('constraint')}"
    return ratio("3 or less", hero=bench.seconds(command), tfidf=bench.seconds(f"{command} --method tfidf"))


def train_posts(bench):
    """`train` on 100,000 posts, against the release, whose time is extrapolated from 1,000 and 10,000."""
    old = bench.release.warm
    small, large = (old.seconds(f"train {old.corpus('constraint', size)}") for size in (1000, 10_000))
    now = bench.seconds(f"train {bench.warm.corpus('constraint', 100_000)}")
    return ratio("0.25 or less", now=now, release_extrapolated=small + (large - small) * 11)


def loader(bench):
    """PyG's DataLoader on posts, as a share of the speed of `embed_trees`."""
    lines = bench.script("interfaces.py", "posts").splitlines()
    shares = [re.fullmatch(r"(.+?) +[\d.]+ ms .* (\d+)%", line) for line in lines]
    return {"target": "0.6 or more"} | {share[1]: int(share[2]) / 100 for share in shares if share}


def parser(bench):
    """The parser against spaCy's small model."""
    if not (spacy := bench.options.spacy_python):
        return "skipped: it needs --spacy-python; see parser.py"
    found = bench.script("parser.py", "--spacy-python", spacy.absolute(), "--workers")
    return {"target": "5 or more"} | json.loads(found)


def hub(bench):
    """Raw text to embeddings, against distilroberta's first four layers."""
    return {"target": "20 or more"} | json.loads(bench.script("hub.py", 8 if bench.options.tiny else 400))


def engine(bench):
    """The engine against `levels`, at the paper's width and at the default model's."""
    size = ["--documents", 2, "--turn", 0.01] if bench.options.tiny else ["--documents", 128, "--turn", 1]
    found = {"target": "12 in training and 10 in inference"}
    for dim in (100, 128):
        speeds = json.loads(bench.script("engines.py", "--dim", dim, "--passes", 2, *size))
        training = speeds.get("bfloat16", speeds["fused"])
        found[f"width {dim}"] = {"train": training["train_ratio"], "infer": speeds["fused"]["infer_ratio"]}
    return found


def small(bench):
    """Seconds and memory for one post or article."""
    post, article = bench.text("constraint"), bench.text("recovery")
    commands = "--help", f"predict {post}", f"predict {article}", f"embed {article}", f"parse {article}"
    return {one: bench.measure(one, True) | {"seconds": bench.seconds(one, 2)} for one in commands}


def recovery(bench, size=None):
    """Seconds and memory for the main job on ReCOVery."""
    corpus = f"recovery{size or ''}"
    commands = {
        "preprocess": f"preprocess {bench.table('recovery', size)} --out {corpus}",
        "train, one epoch": f"train {corpus} --epochs 1",
        "embed a corpus": f"embed {corpus} --out vectors.parquet",
    }
    if not size:
        commands["train"] = f"train {corpus} --out model"
        commands |= {"evaluate": f"evaluate model {corpus}", "analyze": f"analyze {corpus}"}
    return {name: bench.measure(command, True) for name, command in commands.items()}


def tenfold(bench):
    """The same on ten copies of ReCOVery."""
    return recovery(bench, 20_290)


def posts(bench):
    """Seconds and memory to embed 100,000 raw posts."""
    return bench.measure(f"embed {bench.table('constraint', 100_000)} --out vectors.parquet", True)


RATIOS = [busy, train_cores, answer_cores, predict, first_predict, first_train, tfidf, train_posts]
RATIOS += [loader, parser, hub, engine]
ROWS = {row.__name__: row for row in (*RATIOS, small, recovery, tenfold, posts)}


def main():
    listing = "\n".join(f"{name:14}{row.__doc__}" for name, row in ROWS.items())
    reader = argparse.ArgumentParser(
        None, None, __doc__, listing, formatter_class=argparse.RawTextHelpFormatter
    )
    reader.add_argument("rows", nargs="*", metavar="ROW", type=ROWS.get, default=RATIOS)
    reader.add_argument("--keep", type=Path, help="a folder for the corpora and models")
    reader.add_argument("--spacy-python", type=Path)
    reader.add_argument("--tiny", action="store_true", help="put the sample in the place of every data set")
    options = reader.parse_args()
    if None in options.rows:
        reader.error(f"the rows are {', '.join(ROWS)}")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((options.keep or Path(scratch)).resolve(), options)
        for row in options.rows:
            print(json.dumps({row.__name__: row(bench)}), flush=True)


if __name__ == "__main__":
    main()
