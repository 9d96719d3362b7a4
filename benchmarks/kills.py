"""Kill a command at twenty seeded random moments, run it again each time, and compare with an unbroken run.

    python benchmarks/kills.py [preprocess] [embed] [train] [reproduce] [--input INPUT] [--kills 20]

Only the command's own process gets the SIGKILL; its workers must end by themselves. A run that ends before
its moment is compared and deleted, and the next starts from nothing. So is the last, which is not killed.
"""

import argparse
import json
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

#: Each command's arguments, and the files under `{out}` that must come out the same.
COMMANDS = {
    "preprocess": ("preprocess {input} --workers 2 --out {out}/corpus", "corpus/*"),
    "embed": ("embed {input} {model} --threads 2 --out {out}/vectors.parquet", "vectors.parquet"),
    "train": ("train {corpus} --out {out}/model", "model/*"),
    "reproduce": ("reproduce variants --sample --rows unified,level --out {out}", "results/*"),
}
_TIMING = re.compile(rb'"(cpu_seconds|resumed)": .*')


def run(arguments, seconds=None):
    """Whether it ended by itself, and what it printed on standard error."""
    command = [sys.executable, "-m", "herogeo", *arguments]
    with tempfile.TemporaryFile("w+") as notices:
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=notices)
        with suppress(psutil.TimeoutExpired):
            process.wait(seconds)
        if process.returncode is None:
            workers = process.children(recursive=True)
            process.kill()
            process.wait()
            assert not survivors(workers), "a worker outlived its command"
        notices.seek(0)
        printed = notices.read()
    assert process.returncode in (0, -signal.SIGKILL), printed
    return process.returncode == 0, printed


def survivors(processes, seconds=30):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + seconds
    while (processes := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return processes


def outcome(out, pattern):
    """The compared files, and every name, since nothing may be left behind."""
    names = sorted(path.relative_to(out) for path in out.rglob("*"))
    files = (path for path in sorted(out.glob(pattern)) if path.is_file())
    return names, [_TIMING.sub(b"", file.read_bytes()) for file in files]


def trial(template, pattern, places, kills, seed):
    out, moments = places["out"], random.Random(seed)
    arguments = [word for word in (word.format(**places) for word in template.split()) if word]
    started = time.perf_counter()
    run(arguments)
    unbroken, expected = time.perf_counter() - started, outcome(out, pattern)
    assert expected[1], f"no {pattern} was written"
    shutil.rmtree(out)
    counts = {"kills": 0, "runs that went on": 0, "results compared": 0}
    while True:
        last = counts["kills"] == kills
        ended, notices = run(arguments, None if last else moments.uniform(0, unbroken))
        counts["kills"] += not ended
        counts["runs that went on"] += "going on" in notices
        if ended or outcome(out, pattern)[0] == expected[0]:  # or killed on its way out
            assert outcome(out, pattern) == expected, f"{arguments} ended with another result"
            counts["results compared"] += 1
            shutil.rmtree(out)
        if last:
            return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(COMMANDS), help=", ".join(COMMANDS))
    parser.add_argument("--input", default="recovery")
    parser.add_argument("--model")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        places = {"input": options.input, "corpus": Path(folder, "corpus"), "out": Path(folder, "out")}
        places["model"] = f"--model={options.model}" if options.model else ""
        for name in options.commands:
            template, pattern = COMMANDS[name]
            if "{corpus}" in template:
                run(["preprocess", options.input, "--out", places["corpus"]])
            print(name, json.dumps(trial(template, pattern, places, options.kills, options.seed)), flush=True)


if __name__ == "__main__":
    main()
