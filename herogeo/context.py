"""Contextual word vectors from a frozen encoder on the Hugging Face hub."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from data_pipeline.arrays import runs
from data_pipeline.digests import digest, path_digest
from data_pipeline.errors import InputError, need
from data_pipeline.files import replacing
from data_pipeline.progress import progress_bar
from data_pipeline.tree import Tree
from herogeo.recipes import Recipe

#: In tokens: what the encoder sees at once, and what one call holds.
_WINDOW, _CALL = 256, 1024
_TREES_AT_ONCE = 128
_LEAF_SCALE = 0.5


class ContextLayer(nn.Module):
    """Standardises contextual vectors, and projects them to the tree's width."""

    mean: Tensor
    spread: Tensor

    def __init__(self, recipe: Recipe, width: int) -> None:
        super().__init__()
        self._settings = recipe.leaves, recipe.leaf_tokens
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(2, width))  # of words, and of documents' means
        self.projection = nn.Linear(width, recipe.dim, bias=False)

    @classmethod
    def fitted(cls, recipe: Recipe, trees: Sequence[Tree], device: str) -> Self:
        sums, source = np.zeros(1), _source(recipe.leaves, recipe.leaf_tokens, device)
        with progress_bar() as progress:
            for file in progress.track(source.files(trees), len(trees), description="contextual vectors"):
                vectors = np.load(file).astype(float)
                mean, square = (part.sum(axis=0) / max(len(vectors), 1) for part in (vectors, vectors**2))
                sums = sums + np.stack([mean, square, mean**2]) / len(trees)
        layer = cls(recipe, len(sums[0]))
        layer.mean[:] = torch.from_numpy(sums[0])
        layer.spread[:] = torch.from_numpy(sums[1:] - sums[0] ** 2).clamp(min=1e-8).sqrt()
        return layer

    def files(self, trees: Iterable[Tree]) -> Iterator[Path]:
        return _source(*self._settings, str(self.mean.device)).files(trees)

    def forward(self, vectors: np.ndarray | None) -> Tensor:
        if vectors is None:
            raise InputError("a model with contextual leaves needs texts; it cannot take graphs.")
        standard = (torch.from_numpy(vectors).to(self.mean.device).float() - self.mean) / self.spread[0]
        return self.projection(standard) * _LEAF_SCALE

    def pooled(self, trees: Iterable[Tree]) -> Iterator[np.ndarray]:
        """Each tree's mean vector, standardised, at length one."""
        return (self._shares(file).sum(axis=0) for file in self.files(trees))

    def shares(self, tree: Tree) -> np.ndarray:
        """Each word's part of that."""
        return self._shares(*self.files([tree]))

    def _shares(self, file: Path) -> np.ndarray:
        standard = ((torch.from_numpy(np.load(file)) - self.mean.cpu()) / self.spread[1].cpu()).numpy()
        return standard / (np.linalg.norm(standard.sum(axis=0)) or 1)


class Source:
    """Reads up to `tokens` tokens of each text (0: all), a window at a time.

    The vectors are from two thirds of the way up the encoder, as its top layers serve the task that it was
    trained for. They are kept on disk, so that epochs, seeds and folds compute none twice.
    """

    def __init__(self, name: str, tokens: int, device: str) -> None:
        self.name, self.tokens, self.device = name, tokens, device
        files = sorted(Path(name).glob("*.*"))
        self._identity = digest([path_digest(file) for file in files]) if files else name

    def files(self, trees: Iterable[Tree]) -> Iterator[Path]:
        """For each tree, a .npy file of (words reached, width) float16."""
        trees, kept = iter(trees), os.environ.get("HEROGEO_LEAVES")
        folder = Path(kept or _scratch().name)
        while some := list(islice(trees, _TREES_AT_ONCE)):
            keys = (digest(self._identity, self.tokens, tree.text(), tree.offsets.tolist()) for tree in some)
            files = [folder / f"{key}.npy" for key in keys]
            if new := {file: tree for file, tree in zip(files, some, strict=True) if not file.exists()}:
                for file, vectors in zip(new, self._encode(list(new.values())), strict=True):
                    with replacing(file) as staged:
                        np.save(staged, vectors)
                    if (passing := _passing.get()) is not None and not kept:
                        passing.append(file)
            yield from files

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        library = need("transformers", "context")
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        try:
            config = library.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            config.num_hidden_layers = max(1, 2 * config.num_hidden_layers // 3)
            safe = {"config": config, "trust_remote_code": False}
            with torch.random.fork_rng(devices=[]):  # it draws any weight that the file lacks
                encoder = library.AutoModel.from_pretrained(self.name, use_safetensors=True, **safe)
            return library.AutoTokenizer.from_pretrained(self.name, **safe), encoder.float().eval()
        except (OSError, ValueError, AttributeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot load the encoder {self.name}: {cause} Check --leaves.") from error

    @torch.no_grad()
    def _encode(self, trees: list[Tree]) -> Iterator[np.ndarray]:
        tokenizer, encoder = self._parts
        cut = tokenizer(
            [tree.text() for tree in trees],
            truncation=True,
            max_length=_WINDOW,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        owner = np.array(cut["overflow_to_sample_mapping"])
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        read = np.flatnonzero(place * _WINDOW < (self.tokens or np.inf))
        windows = sorted(read.tolist(), key=lambda window: len(cut["input_ids"][window]))
        states: dict[int, torch.Tensor] = {}
        for part in runs((len(cut["input_ids"][window]) for window in windows), _CALL):
            ids = {"input_ids": [cut["input_ids"][window] for window in windows[part]]}
            padded = tokenizer.pad(ids, padding_side="right", return_tensors="pt").to(self.device)
            found = encoder.to(self.device)(**padded).last_hidden_state.half().cpu()
            states |= zip(windows[part], found, strict=True)
        for number, tree in enumerate(trees):
            own = read[owner[read] == number]
            start, end = np.concatenate([cut["offset_mapping"][window] for window in own]).T
            tokens = torch.cat([states.pop(window)[: len(cut["input_ids"][window])] for window in own])
            yield _by_word(tree, start[end > start], end[end > start], tokens.numpy()[end > start])


_source = cache(Source)
_passing = ContextVar[list[Path] | None]("passing", default=None)


@contextmanager
def in_passing() -> Iterator[None]:
    """Vectors computed within are deleted afterwards, so that answering never fills the disk."""
    token = _passing.set(files := list[Path]())
    try:
        yield
    finally:
        _passing.reset(token)
        for file in files:
            file.unlink(missing_ok=True)


def _by_word(tree: Tree, start: np.ndarray, end: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """The mean of the tokens that overlap each word, up to the last word that one does."""
    words = tree.offsets[tree.offsets[:, 0] < end.max(initial=0)]
    first, last = np.searchsorted(end, words[:, 0], side="right"), np.searchsorted(start, words[:, 1])
    sums = np.pad(tokens.cumsum(axis=0, dtype=np.float32), ((1, 0), (0, 0)))
    return ((sums[last] - sums[first]) / np.maximum(last - first, 1)[:, None]).astype(np.float16)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="herogeo-leaves-")
