"""Every timing in one run: engines, peers, commands and Python interfaces. It takes up to half an hour.

    python benchmarks/suite.py [--without tenfold] [--plot docs/speed.svg]

Run it on an idle machine with two cores or more. It needs the `dgl` extra, and prints each script's results.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt

HERE = Path(__file__).parent
OURS, THEIRS = "#0b6e99", "#9aa5ad"
ENGINES = ("scatter", "fused", "bfloat16")


def run(script, *arguments):
    command = [sys.executable, HERE / script, *map(str, arguments)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(f"# {script}", *arguments, f"\n{printed}", flush=True)
    return printed


def plot(attribute, unified, out):
    """One core's speeds, against what its arithmetic allows."""
    speeds = {name: attribute[name] for name in ("nodes", "levels", *ENGINES) if name in attribute}
    speeds = dict(
        sorted((speeds | {"dgl (unified)": unified["dgl"]}).items(), key=lambda item: item[1]["train"])
    )
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "herogeo", "font.family": "sans-serif"}
    figure, panels = plt.subplots(1, 2, figsize=(9, 2.6), sharey=True, layout="constrained")
    for panel, step, title in zip(panels, ("train", "infer"), ("Training", "Inference"), strict=True):
        values, limit = [own[step] / 1000 for own in speeds.values()], attribute["limit"][step] / 1000
        bars = panel.barh(list(speeds), values, color=[OURS if n in ENGINES else THEIRS for n in speeds])
        panel.bar_label(bars, [f"{value:,.0f}" for value in values], padding=3)
        panel.axvline(limit, color="black", linestyle="--", linewidth=1)
        panel.text(limit * 0.99, 0, "the core's float32 limit", ha="right", va="center")
        panel.set(title=title, xlabel="thousand words a second")
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(out, metadata={"Date": None} if out.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--without", nargs="+", default=[], choices=["tenfold", "posts"])
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    attribute = json.loads(run("engines.py", "--threads", 1, 2, "--peers", "levels", "nodes"))
    unified = json.loads(run("engines.py", "--variant", "unified", "--peers", "dgl"))
    if options.plot:
        plot(attribute, unified, options.plot)
    with tempfile.TemporaryDirectory() as folder:
        parts = [part for part in ("small", "recovery", "tenfold", "posts") if part not in options.without]
        run("commands.py", "--keep", folder, *parts)
        run("interfaces.py", Path(folder, "recovery"), Path(folder, "model"))


if __name__ == "__main__":
    main()
