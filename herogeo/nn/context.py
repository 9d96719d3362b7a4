"""Contextual word vectors from a frozen encoder on the Hugging Face hub."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from data_pipeline.arrays import runs
from data_pipeline.errors import InputError, need
from data_pipeline.jobs.progress import progress_bar
from data_pipeline.simd.floats import HAS_BFLOAT16
from data_pipeline.storage.digests import digest, path_digest
from data_pipeline.storage.files import replacing
from data_pipeline.tree import Tree, chunks
from herogeo.recipes import Recipe

#: In tokens: what the encoder sees at once, and what one call holds.
_WINDOW, _CALL = 256, 1024
_LEAF_SCALE = 0.5


class ContextLayer(nn.Module):
    """Standardises contextual vectors, and projects them to the tree's width. `upper` is as in `Source`."""

    mean: Tensor
    spread: Tensor
    first: Tensor

    def __init__(self, recipe: Recipe, context_width: int, upper: bool = False) -> None:
        super().__init__()
        self._settings, self.upper = (recipe.leaves, recipe.leaf_tokens), upper
        self.register_buffer("mean", torch.zeros(context_width))
        self.register_buffer("spread", torch.ones(2, context_width))  # of words, and of documents' means
        # The first tokens' mean and spread.
        self.register_buffer("first", torch.ones(2, context_width), persistent=upper)
        self.projection = nn.Linear(context_width, recipe.dim, bias=False)

    @classmethod
    def fitted(cls, recipe: Recipe, trees: Sequence[Tree], device: str) -> Self:
        sums, source = np.zeros(1), _source(recipe.leaves, recipe.leaf_tokens, device, True)
        with progress_bar() as progress:
            for file in progress.track(source.files(trees), len(trees), description="contextual vectors"):
                vectors, first = np.load(file).astype(float), np.load(_of_first(file)).astype(float)
                mean, square = (part.sum(axis=0) / max(len(vectors), 1) for part in (vectors, vectors**2))
                sums = sums + np.stack([mean, first, square, mean**2, first**2]) / len(trees)
        means, squares = torch.from_numpy(sums).split([2, 3])
        spreads = (squares - means[[0, 0, 1]] ** 2).clamp(min=1e-8).sqrt()
        layer = cls(recipe, len(sums[0]), upper=True)
        layer.mean[:], layer.first[0] = means
        layer.spread[:], layer.first[1] = spreads[:2], spreads[2]
        return layer

    def files(self, trees: Iterable[Tree]) -> Iterator[Path]:
        return _source(*self._settings, str(self.mean.device), self.upper).files(trees)

    def forward(self, vectors: np.ndarray | None) -> Tensor:
        if vectors is None:
            raise InputError("a model with contextual leaves needs texts; it cannot take graphs.")
        standard = (torch.from_numpy(vectors).to(self.mean.device).float() - self.mean) / self.spread[0]
        return self.projection(standard) * _LEAF_SCALE

    def pooled(self, trees: Iterable[Tree]) -> Iterator[np.ndarray]:
        """Each tree's mean vector and its first token's, side by side: each standardised, at length one."""
        return (self._shares(file).sum(axis=0) for file in self.files(trees))

    def shares(self, tree: Tree) -> np.ndarray:
        """Each word's part of that. The words that were read have equal parts of the first token's."""
        return self._shares(*self.files([tree]))

    def _shares(self, file: Path) -> np.ndarray:
        words = np.load(file)
        parts = [(words, self.mean, self.spread[1])]
        if self.upper:
            first = np.broadcast_to(np.load(_of_first(file)), words.shape)
            parts.append((first, self.first[0], self.first[1]))
        standard = [(own - mean.numpy(force=True)) / spread.numpy(force=True) for own, mean, spread in parts]
        return np.hstack([own / (np.linalg.norm(own.sum(axis=0)) or 1) for own in standard])


class Source:
    """Reads up to `tokens` tokens of each text (0: all), a window at a time.

    With `upper`, a vector is the mean of the upper third of the layers, and a processor that has bfloat16
    uses it. Without, as for older models, it is from the layer below those, in float32. The vectors are kept
    on disk, so that epochs, seeds and folds compute none twice.
    """

    def __init__(self, name: str, tokens: int, device: str, upper: bool = False) -> None:
        self.name, self.tokens, self.device, self.upper = name, tokens, device, upper
        self._dtype = torch.bfloat16 if upper and HAS_BFLOAT16 and device == "cpu" else torch.float32
        files = sorted(Path(name).glob("*.*"))
        self._identity = digest([path_digest(file) for file in files] or name, upper, str(self._dtype))

    def files(self, trees: Iterable[Tree]) -> Iterator[Path]:
        """For each tree, a .npy file of (words reached, width) float16. `_of_first` names its companion."""
        kept = os.environ.get("HEROGEO_LEAVES")
        folder = Path(kept or _scratch().name)
        for some in chunks(trees):
            keys = (digest(self._identity, self.tokens, tree.text(), tree.offsets.tolist()) for tree in some)
            files = [folder / f"{key}.npy" for key in keys]
            if new := {file: tree for file, tree in zip(files, some, strict=True) if not file.exists()}:
                for file, arrays in zip(new, self._encode(list(new.values())), strict=True):
                    for path, array in zip((_of_first(file), file), arrays, strict=True):
                        with replacing(path) as staged:
                            np.save(staged, array)
                        if (passing := _passing.get()) is not None and not kept:
                            passing.append(path)
            yield from files

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        library = need("transformers", "context")
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
        try:
            config = library.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            if not self.upper:
                config.num_hidden_layers = max(1, 2 * config.num_hidden_layers // 3)
            safe = {"config": config, "trust_remote_code": False}
            attention = "eager" if self._dtype == torch.bfloat16 else None  # a sixth faster there
            with torch.random.fork_rng(devices=[]):  # it draws any weight that the file lacks
                encoder = library.AutoModel.from_pretrained(
                    self.name, use_safetensors=True, dtype=self._dtype, attn_implementation=attention, **safe
                )
            return library.AutoTokenizer.from_pretrained(self.name, **safe), encoder.to(self.device).eval()
        except (OSError, ValueError, AttributeError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"cannot load the encoder {self.name}: {cause} Check --leaves.") from error

    def _encode(self, trees: list[Tree]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each tree, the mean of its windows' first tokens, and its words' vectors."""
        cut = self._parts[0](
            [tree.text() for tree in trees],
            truncation=True,
            max_length=_WINDOW,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        owner = np.array(cut["overflow_to_sample_mapping"])
        place = np.arange(len(owner)) - np.searchsorted(owner, owner)
        read = np.flatnonzero(place * _WINDOW < (self.tokens or np.inf))
        ids, states = cut["input_ids"], dict[int, np.ndarray]()
        # Only windows of one length share a call. Padding would change the rounding, and so a text's answer.
        sizes = np.array([len(ids[window]) for window in read])
        for size in np.unique(sizes).tolist():
            windows = read[sizes == size].tolist()
            for part in runs([size] * len(windows), _CALL):
                states |= zip(windows[part], self._states([ids[one] for one in windows[part]]), strict=True)
        for number, tree in enumerate(trees):
            own = read[owner[read] == number]
            start, end = np.concatenate([cut["offset_mapping"][window] for window in own]).T
            found = [states.pop(window) for window in own]
            first = np.average([part[0] for part in found], axis=0, weights=[len(part) for part in found])
            words = _by_word(tree, start[end > start], end[end > start], np.concatenate(found)[end > start])
            yield first.astype(np.float32), words

    @torch.no_grad()
    def _states(self, ids: list[list[int]]) -> np.ndarray:
        """(windows, tokens, width) float16."""
        found = self._parts[1](
            input_ids=torch.tensor(ids, device=self.device), output_hidden_states=self.upper
        )
        if not self.upper:
            return found.last_hidden_state.half().numpy(force=True)
        layers = found.hidden_states[1:]
        upper = torch.stack(layers[2 * len(layers) // 3 :]).float()
        # In some encoders the states grow from layer to layer.
        return functional.layer_norm(upper, upper.shape[-1:]).mean(0).half().numpy(force=True)


def _of_first(file: Path) -> Path:
    """The file of the (width,) vector of the first token, in which an encoder sums up its window."""
    return file.with_suffix(".first.npy")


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
