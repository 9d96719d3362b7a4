"""The commands as a user types them, start-up included, from one post to ten times ReCOVery.

    python benchmarks/commands.py [--keep DIR] [small] [recovery] [tenfold] [posts]

Memory is the sum over a command's processes of their resident sets, sampled ten times a second. The
larger inputs repeat ReCOVery's articles and Constraint's posts, each copy with its number in front.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import data_pipeline
import herogeo
from data_pipeline.readers import read_dataset


def measure(folder, command, repeat=1):
    def once():
        started, before, peak = time.perf_counter(), os.times(), 0
        words = [sys.executable, "-m", "herogeo", *command.split()]
        with psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                with suppress(psutil.Error, psutil.TimeoutExpired):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                    process.wait(0.1)
        if process.returncode:
            sys.exit(f"failed: {command}")
        return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4]), peak >> 20

    seconds, processor, megabytes = min(once() for _ in range(repeat))
    return {"seconds": round(seconds, 2), "CPU seconds": round(processor, 1), "megabytes": megabytes}


def copies(name, times):
    rows = read_dataset(name).rows[["text", "label", "split"]]
    return pd.concat([rows.assign(text=f"{number}. " + rows["text"]) for number in range(times)])


def small(folder):
    for name, source in (("post", "constraint"), ("article", "recovery")):
        texts = sorted(read_dataset(source).rows["text"], key=len)
        (folder / f"{name}.txt").write_text(texts[len(texts) // 2], "utf-8")
    commands = "--help", "predict post.txt", "predict article.txt", "embed article.txt", "parse article.txt"
    return {command: measure(folder, command, 3) for command in commands}


def main_job(folder, times):
    copies("recovery", times).to_csv(folder / f"x{times}.csv", index=False)
    commands = {
        "preprocess": f"preprocess x{times}.csv --out corpus{times}",
        "train, one epoch": f"train corpus{times} --epochs 1",
        "embed a corpus": f"embed corpus{times} --out vectors.parquet",
    }
    if times == 1:
        commands["train"] = "train corpus1 --out model"
        commands["evaluate"], commands["analyze"] = "evaluate model corpus1", "analyze corpus1"
    return {name: measure(folder, command) for name, command in commands.items()}


def posts(folder):
    copies("constraint", 10)[:100_000].to_csv(folder / "posts.csv", index=False)
    return {"embed 100,000 posts": measure(folder, "embed posts.csv --out vectors.parquet")}


PARTS = {
    "small": small,
    "recovery": lambda folder: main_job(folder, 1),
    "tenfold": lambda folder: main_job(folder, 10),
    "posts": posts,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--keep", type=Path, help="a new folder for the corpora and models")
    options = parser.parse_args()
    for package in (herogeo, data_pipeline):  # as pip does for an installed copy
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        print(json.dumps({part: PARTS[part](folder) for part in options.parts}, indent=1))
