"""One Dask worker against two: whole `preprocess` and `embed` commands, on a cluster on 127.0.0.1.

    python benchmarks/cluster.py [INPUT] [--model DIR]

Each command gets a new cluster, so its time includes the workers' imports but not their start. The
outputs must be equal. Run it on an idle machine with two cores or more.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

CHECKOUT = Path(__file__).resolve().parents[1]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def cluster(workers, folder):
    """A client, and the processes of the scheduler and of each worker."""
    settings = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": str(CHECKOUT)}
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
        file = str(Path(home, "scheduler.json"))

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(command, env=settings, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        processes = [start("scheduler", "--port", "0")]
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", home]
        processes += [start("worker", *options) for _ in range(workers)]
        client = stack.enter_context(Client(scheduler_file=file, set_as_default=False))
        client.wait_for_workers(workers, timeout=120)
        yield client, processes


def timed(arguments, workers, folder):
    with cluster(workers, folder) as (client, _):
        started = time.perf_counter()
        command = [sys.executable, "-m", "herogeo", *arguments, "--scheduler", client.scheduler.address]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", default="recovery")
    parser.add_argument("--model")
    options, result = parser.parse_args(), {}
    model = ["--model", options.model] if options.model else []
    with tempfile.TemporaryDirectory() as folder:
        for command, name, more in (("preprocess", "corpus", []), ("embed", "vectors.parquet", model)):
            seconds, written = [], []
            for workers in (1, 2):
                out = Path(folder, f"{command}-{workers}", name)
                seconds.append(timed([command, options.input, "--out", out, *more], workers, folder))
                written.append([file.read_bytes() for file in sorted(out.parent.rglob("*.parquet"))])
            assert written[0] and written[0] == written[1]
            one, two = seconds
            result[command] = {"one": round(one, 1), "two": round(two, 1), "ratio": round(one / two, 2)}
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
