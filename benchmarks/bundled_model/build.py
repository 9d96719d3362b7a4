"""Build the bundled model again. HEROGEO_DATA must name the folder of data that docs/bundled-card.md lists.

    python benchmarks/bundled_model/build.py build/bundled [--ablate both]

Each step is kept in that folder and not run twice. The result is its subfolder `model`. With --ablate, only
the encoder is made.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch
import verdict
from safetensors.torch import save_file
from texts import pretraining_texts

import herogeo
from data_pipeline.parsing import Parsing
from data_pipeline.splits.copies import signatures
from herogeo.learning.weight_files import SCALES, WEIGHTS
from herogeo.model.model import Model

TEACHER = "distilbert/distilroberta-base"
#: Matrices with more numbers than this are stored in bytes.
LARGE = 500_000


def make(out: Path, *command: object) -> None:
    if not out.exists():
        subprocess.run([sys.executable, "-m", "herogeo", *map(str, command), "--out", out], check=True)


def compact(model: Model) -> None:
    """Make the model save its large matrices in bytes, and round its weights to what will be saved."""
    network, stored = model.network, {}
    for name, weight in network.state_dict().items():
        stored[name] = weight
        if weight.numel() > LARGE:
            scales = (weight.abs().amax(1, keepdim=True) / 127).clamp(min=1e-12)
            stored |= {name: (weight / scales).round().to(torch.int8), name + SCALES: scales}
            weight.copy_(stored[name] * scales)
    save_in_full = network.save

    def save(folder: Path) -> None:
        save_in_full(folder)
        save_file(network.state_dict() | stored, folder / WEIGHTS)

    network.save = save


def with_verdict(model: Model, data: Path) -> Model:
    rows = verdict.labelled_texts(data)
    trees = Parsing().parse(verdict.shortened(rows.text))
    rows["words"] = [len(tree.words) for tree in trees]
    pairs = verdict.shortcut_pairs(rows)
    shifts = model.embed(pairs.changed) - model.embed(pairs.text)
    model.network.classifier = verdict.fitted_classifier(rows, model.embed_trees(trees), shifts)
    model.network.shape["classes"] = 2
    model.classes, model.half_trust_words = ["fake", "real"], verdict.HALF_TRUST_WORDS
    model.seen = sorted(set(signatures(rows.text)))
    model.training |= {"corpora": ["excerpts of news"], "verdict": rows.source.value_counts().to_dict()}
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ablate", default="none")
    options = parser.parse_args()
    data, folder = Path(os.environ["HEROGEO_DATA"]), options.folder
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("HEROGEO_LEAVES", str(folder / "teacher"))
    if not (texts := folder / "texts.parquet").exists():
        pretraining_texts(data).to_parquet(texts, index=False)
    make(corpus := folder / "corpus", "preprocess", texts)
    encoder = folder / f"encoder-{options.ablate}"
    make(encoder, "pretrain", corpus, "--teacher", TEACHER, "--ablate", options.ablate, "--threads", 1)
    if options.ablate == "none":
        compact(model := herogeo.load(encoder))
        with_verdict(model, data).save(folder / "model")


if __name__ == "__main__":
    main()
