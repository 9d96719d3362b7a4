"""Near copies of a text, found by MinHash.

Two texts are near copies if they share about half or more of their pairs of adjacent words (the Jaccard
index). Case, punctuation, typography and links do not count.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import pairwise
from zlib import crc32

import numpy as np
import pandas as pd
import regex

from data_pipeline.documents import SIGNATURE
from data_pipeline.memo import Memo
from data_pipeline.parser.canonical import canonical

#: A signature has a byte for each hash function. 57 bytes are 76 characters of base64, with no padding.
_HASHES, _SIGNATURE_CHARACTERS = 57, 76
_LEAST_AGREEMENT = 0.5
#: Signatures are compared only if they agree on a whole band of this many bytes,
_BAND = 3
#: and only with this many on each side in sorted order, so that a large template costs linear time.
_NEIGHBOURS = 4
_CHARACTERS_READ = 200_000
_LINK = re.compile(r"https?://\S+")
#: A table for `str.translate`, which turns every other character into a space.
_WORD_CHARACTERS = Memo[int, str](lambda code: chr(code) if regex.match(r"\w", chr(code)) else " ")


def signatures(texts: Iterable[str]) -> list[str]:
    """Each text's MinHash signature, as 76 characters. Corpora and models store these."""
    from datasketch import MinHash

    sketch, found = MinHash(_HASHES, seed=1, hashfunc=crc32, scheme="affine32"), []
    for text in texts:
        sketch.clear()
        sketch.update_batch(_shingles(text))
        # Multiply-shift hashing makes the one byte that is kept depend on all 32 bits.
        kept = (sketch.hashvalues * np.uint32(0x9E3779B1) >> 24).astype(np.uint8)
        found.append(b64encode(kept.tobytes()).decode())
    return found


def signatures_of(rows: pd.DataFrame) -> list[str]:
    """The rows' stored signatures, or those of their texts if any is missing."""
    if SIGNATURE in rows and not rows[SIGNATURE].hasnans:
        return rows[SIGNATURE].tolist()
    return signatures(rows["text"])


def with_signatures(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with the signature column, so that later steps need not compute it again."""
    return rows.assign(**{SIGNATURE: signatures_of(rows)})


def fingerprints(texts: Iterable[str]) -> list[str]:
    """Digests of 16 characters, equal for texts that differ only in case and spacing."""
    plain = (" ".join(text.casefold().split()).encode(errors="replace") for text in texts)
    return [blake2b(text, digest_size=8).hexdigest() for text in plain]


def is_known(seen: Sequence[str], rows: pd.DataFrame) -> np.ndarray:
    """(rows,) bool: whether each row's own text is in a model's `seen`.

    That list holds signatures, and from models of format 3 or earlier, fingerprints.
    """
    entries = set(seen)
    found = np.array([signature in entries for signature in signatures_of(rows)], bool)
    if any(len(entry) != _SIGNATURE_CHARACTERS for entry in entries):
        found |= np.array([fingerprint in entries for fingerprint in fingerprints(rows["text"])], bool)
    return found


def was_seen(seen: Sequence[str], rows: pd.DataFrame) -> np.ndarray:
    """(rows,) bool: whether each row's text, or a near copy of it, is in a model's `seen`.

    A fingerprint cannot show a near copy, so the rows that match one lend it their signatures.
    """
    rows = with_signatures(rows)
    known = [entry for entry in seen if len(entry) == _SIGNATURE_CHARACTERS]
    own = rows[SIGNATURE]
    return has_near_copy(own.tolist(), known + own[is_known(seen, rows)].tolist())


def has_near_copy(queries: Iterable[str], known: Iterable[str]) -> np.ndarray:
    """(queries,) bool: whether each signature is that of a near copy of a known one."""
    asked = _as_bytes(queries)
    found = np.zeros(len(asked), bool)
    for query, _, _ in _matches(asked, _as_bytes(dict.fromkeys(known))):
        found[query] = True
    return found


def near_pairs(distinct: Iterable[str]) -> pd.DataFrame:
    """The near copies among distinct signatures: their places `first` < `second`, and their `similarity`."""
    table = _as_bytes(distinct)
    first, second, similarity = map(np.concatenate, zip(*_matches(table), strict=True))
    ends = {"first": np.minimum(first, second), "second": np.maximum(first, second)}
    return pd.DataFrame(ends | {"similarity": similarity}).drop_duplicates(list(ends))


def _shingles(text: str) -> Iterable[bytes]:
    """Pairs of adjacent words. A text with fewer than two words is one shingle."""
    plain = canonical(text[:_CHARACTERS_READ]).text.casefold()
    words = _LINK.sub(" ", plain).translate(_WORD_CHARACTERS).encode(errors="replace").split()
    return map(b" ".join, pairwise(words)) if len(words) > 1 else [plain.encode(errors="replace")]


def _as_bytes(encoded: Iterable[str]) -> np.ndarray:
    """(signatures, hashes) uint8."""
    return np.frombuffer(b64decode("".join(encoded)), np.uint8).reshape(-1, _HASHES)


def _matches(queries: np.ndarray, known: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, ...]]:
    """Batches of (place in `queries`, place in `known`, similarity). By default, among the queries."""
    others = queries if known is None else known
    steps = range(1, _NEIGHBOURS + 1) if known is None else range(-_NEIGHBOURS, _NEIGHBOURS)
    for start in range(0, _HASHES, _BAND):
        query_order, query_keys = _sorted_by_band(queries, start)
        order, keys = (query_order, query_keys) if known is None else _sorted_by_band(known, start)
        places = np.arange(len(keys)) if known is None else np.searchsorted(keys, query_keys)
        query_bands, bands = query_keys >> 8 * (8 - _BAND), keys >> 8 * (8 - _BAND)
        for step in steps:
            inside = np.flatnonzero((places + step >= 0) & (places + step < len(keys)))
            inside = inside[bands[places[inside] + step] == query_bands[inside]]
            query, other = query_order[inside], order[places[inside] + step]
            similarity = (queries[query] == others[other]).sum(axis=1) / _HASHES
            is_near = similarity >= _LEAST_AGREEMENT
            yield query[is_near], other[is_near], similarity[is_near]


def _sorted_by_band(table: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
    """The order of signatures by their eight bytes from `start` on, and those bytes as sorted integers.

    The bytes after the band put the most similar signatures of a crowded band next to each other.
    """
    keys = table.take(np.arange(start, start + 8) % _HASHES, axis=1).view(">u8").ravel().astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    return order, keys[order]
