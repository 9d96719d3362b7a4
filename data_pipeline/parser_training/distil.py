"""Piece vectors, distilled from the input embeddings of two hub encoders that share a vocabulary."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open

from data_pipeline.parser.pieces import save_pieces

TEACHERS = ("google-bert/bert-base-uncased", "sentence-transformers/all-mpnet-base-v2")
WIDTH = 192


def distil_pieces(out: Path) -> None:
    """Keep the leading principal components of the teachers' vectors, joined and of equal length."""
    teachers = [_input_embeddings(name) for name in TEACHERS]
    # Special and unused pieces are in square brackets; other scripts lie past U+0250.
    names = ["[UNK]"] + [
        name
        for name in teachers[0]
        if name in teachers[1]
        and not (name[0] == "[" and len(name) > 1)
        and not "\u0250" <= name[-1] < "\u2010"
    ]
    joined = np.concatenate([_normalised(np.stack([table[name] for name in names])) for table in teachers], 1)
    variance, directions = np.linalg.eigh(np.cov(joined.T))
    # Halfway to whitening, so that the few strongest directions do not drown the others.
    vectors = joined @ (directions / variance**0.25)[:, : -WIDTH - 1 : -1]
    save_pieces(out, names, vectors / vectors.std())


def _input_embeddings(model: str) -> dict[str, np.ndarray]:
    names = Path(hf_hub_download(model, "vocab.txt")).read_text("utf-8").rstrip("\n").split("\n")
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as weights:
        (key,) = (key for key in weights.keys() if key.endswith("word_embeddings.weight"))  # noqa: SIM118
        return dict(zip(names, weights.get_tensor(key), strict=False))


def _normalised(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)
