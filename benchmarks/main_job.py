"""The main job as a user types it: time, peak memory and test scores on ReCOVery, from its CSV.

    python benchmarks/main_job.py

Memory is the sum over a command's processes of their resident sets, sampled ten times a second.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ARTICLE = Path(__file__).parents[1] / "examples/articles/ferry.txt"


def measure(folder, *arguments):
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "herogeo", *map(str, arguments)]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(0.1)
        if process.returncode:
            sys.exit(f"failed: {command}")
        cost = {"seconds": round(time.perf_counter() - started, 1), "megabytes": peak >> 20}
        return cost, process.stdout.read()


def main():
    result = {}
    with tempfile.TemporaryDirectory() as folder:
        result["preprocess"], _ = measure(folder, "preprocess", "recovery")
        result["train"], _ = measure(folder, "train", "--variant", "attribute")
        result["evaluate"], scores = measure(folder, "evaluate", "runs/attribute", "corpus", "--json")
        result["scores"] = json.loads(scores)
        result["predict one article"], _ = measure(folder, "predict", ARTICLE, "--model", "runs/attribute")
        result["parse one article"], _ = measure(folder, "parse", ARTICLE)
        result["--help"], _ = measure(folder, "--help")
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
