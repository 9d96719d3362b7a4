"""One way to run `preprocess`, `predict` and `embed`: in shards, here or on a cluster. See docs/scale.md.

A part is under a second of parsing, and a shard is a few parts. A command supplies `finish`, which turns a
shard's parts into bytes, and may `convert` each part before that. Only its own process writes files.
"""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from data_pipeline.documents import Documents
from data_pipeline.errors import InputError
from data_pipeline.jobs.progress import progress_bar
from data_pipeline.jobs.workers import map_locally, map_on_cluster
from data_pipeline.parser.draft import Source
from data_pipeline.parsing import ParserInfo, Parsing
from data_pipeline.storage.digests import digest
from data_pipeline.storage.staging import Staging

log = logging.getLogger(__name__)
Finish = Callable[[Iterable[Any]], bytes]
#: Turns a stream of parsed parts into a stream of results, one for each.
Convert = Callable[[Iterable[Documents]], Generator[Any, None, None]]
#: Goes up with any change of code that changes a shard's bytes.
_REVISION = 1
#: Enough shards to keep a few workers busy to the end. A larger job has larger shards, up to `most_parts`.
_SHARDS = 64
#: So many parts are joined at most, and only while that leaves about so many for the threads.
_MOST_JOINED, _FEWEST_PARTS = 4, 32
#: Memory that was given back is slow to get again, so that is done only after so many shards.
_SHARDS_A_RELEASE = 16


@dataclass(frozen=True)
class Job:
    """Made by `preprocess.plan`. Shards depend on the input alone, so every route gives the same bytes."""

    documents: Documents  #: with each row's `status`, and the `parser` that their trees will name
    parts: list[slice]
    parsing: Parsing
    workers: int | None = None
    scheduler: str | None = None
    show_progress: bool = False
    most_parts: int = 20  #: in a shard
    convert: Convert | None = None

    def parsed(self) -> Iterator[Documents]:
        """The parts with their trees, from this machine."""
        shown = self.show_progress and self.documents.trees is None and len(self.parts) > 1
        with progress_bar(shown) as progress, closing(self._parsed(self.parts)) as parts:
            task = progress.add_task("parsing", total=len(self.documents))
            for part in parts:
                progress.advance(task, len(part))
                yield part

    def with_larger_parts(self) -> "Job":
        """If there is nothing to parse. A network computes each word or subtree only once a part."""
        if self.documents.trees is None:
            return self
        count = min(-(-len(self.parts) // _FEWEST_PARTS), _MOST_JOINED)
        runs = (self.parts[start : start + count] for start in range(0, len(self.parts), count))
        parts = [slice(run[0].start, run[-1].stop) for run in runs]
        return replace(self, parts=parts, most_parts=self.most_parts // count)

    def contents(self, finish: Finish) -> Iterator[bytes]:
        """Each shard's bytes, in order."""
        return self._contents(finish, self._shards())

    def files(self, finish: Finish, staged: Staging, settings: object = None) -> list[Path]:
        """Each shard's file. Those that an earlier run made of the same input and `settings` are kept."""
        shards = self._shards()
        shared = (_REVISION, self.documents.parser, self._parser(), settings)
        keys = [digest(shared, shard[0].start, self._alone(shard).documents.digest()) for shard in shards]
        files = {key: path for key in keys if (path := staged.find(key))}
        if files:
            log.info("going on from an earlier run: %d of %d shards are done", len(files), len(shards))
        missing = {key: shard for key, shard in zip(keys, shards, strict=True) if key not in files}
        with closing(self._contents(finish, list(missing.values()))) as contents:
            for key, content in zip(missing, contents, strict=True):
                files[key] = staged.keep(key, content)
        return [files[key] for key in keys]

    def _shards(self) -> list[list[slice]]:
        size = min(-(-len(self.parts) // _SHARDS), self.most_parts)
        return [self.parts[start : start + size] for start in range(0, len(self.parts), size)]

    def _parser(self) -> ParserInfo | None:
        """The one that has work to do."""
        return self.parsing.info() if self.documents.trees is None else None

    def _alone(self, shard: list[slice]) -> "Job":
        """A shard as a job of its own, for one process."""
        start = shard[0].start
        parts = [slice(part.start - start, part.stop - start) for part in shard]
        return Job(
            self.documents.take(slice(start, shard[-1].stop)), parts, self.parsing, 1, convert=self.convert
        )

    def _contents(self, finish: Finish, shards: list[list[slice]]) -> Generator[bytes, None, None]:
        if self.scheduler:
            work = partial(_on_worker, finish, self._parser())
            contents = map_on_cluster(work, map(self._alone, shards), self.scheduler)
        else:
            contents = self._finished_here(finish, shards)
        sizes = [shard[-1].stop - shard[0].start for shard in shards]
        with progress_bar(self.show_progress and len(self.parts) > 1) as progress, closing(contents):
            total = len(self.documents)
            task = progress.add_task("documents", total=total, completed=total - sum(sizes))
            for size, content in zip(sizes, contents, strict=True):
                progress.advance(task, size)
                yield content

    def _finished_here(self, finish: Finish, shards: list[list[slice]]) -> Generator[bytes, None, None]:
        """Local workers only parse, which is most of the work, and so load neither pandas nor a model."""
        with self._converted([part for shard in shards for part in shard]) as parts:
            for number, shard in enumerate(shards):
                if not number % _SHARDS_A_RELEASE:  # or the process stays as large as it ever was
                    pa.default_memory_pool().release_unused()
                yield finish(islice(parts, len(shard)))

    @contextmanager
    def _converted(self, parts: list[slice]) -> Iterator[Iterator[Any]]:
        parsed = self._parsed(parts)
        with closing(parsed), closing(self.convert(parsed) if self.convert else parsed) as converted:
            yield converted

    def _parsed(self, parts: list[slice]) -> Generator[Documents, None, None]:
        if self.documents.trees is not None:
            yield from map(self.documents.take, parts)
            return
        # Stanza spreads its own work over the cores or a GPU, and each copy of it takes gigabytes.
        workers = 1 if self.parsing.parser == "stanza" else self.workers
        with closing(
            map_locally(self.parsing.parse, map(self._sources, parts), len(parts), workers)
        ) as parsed:
            for part, trees in zip(map(self.documents.take, parts), parsed, strict=True):
                yield replace(part, trees=trees, sources=None)

    def _sources(self, part: slice) -> list[Source]:
        own = self.documents.take(part)
        pairs = zip(own.sources or own.rows["text"], own.rows["status"], strict=True)
        return [source if status == "ok" else "" for source, status in pairs]


def _on_worker(finish: Finish, parser: ParserInfo | None, shard: Job) -> bytes:
    if shard._parser() != parser:
        raise InputError(f"a worker's parser is {shard._parser()}, not {parser}. Install the same herogeo.")
    with shard._converted(shard.parts) as parts:
        return finish(parts)
