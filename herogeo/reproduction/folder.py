"""The folder of a reproduction, which several processes may share.

corpora/NAME      the data sets, parsed
results/RUN.json  one finished run
running/          locks, and the checkpoints of unfinished runs
"""

import json
import logging
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from data_pipeline.corpus import corpus_digest, is_corpus, read_corpus
from data_pipeline.storage.digests import digest, path_digest
from data_pipeline.storage.files import opening, write_text
from herogeo.recipes import Recipe
from herogeo.reproduction.papers import TABLES
from herogeo.reproduction.plan import Run

log = logging.getLogger(__name__)
Result = dict[str, Any]


@dataclass(frozen=True)
class Folder:
    """A reproduction's folder, and the device on which its missing runs are trained."""

    path: Path
    device: str = "cpu"

    def results(self) -> list[Result]:
        """Every finished run's record."""
        results = []
        for file in sorted(self.path.glob("results/*.json")):
            with opening(f"the result {file}", "Delete it."):
                results.append(json.loads(file.read_text("utf-8")))
        return results

    def complete(self, runs: list[Run]) -> None:
        """Do the missing runs. Those that another process has begun are waited for at the end."""
        busy = [run for run in runs if not self._attempt(run, wait=False)]
        for run in busy:
            log.info("waiting for the process that runs %s on %s", run.row, run.data)
            self._attempt(run, wait=True)

    def _attempt(self, run: Run, wait: bool) -> bool:
        """Do the run unless it is done. False if another process holds it and `wait` is not set."""
        corpus = self._corpus(run.data)
        vectors = Path(run.recipe.vectors)
        about: Result = {"data": run.data, "row": run.row, "corpus": corpus_digest(corpus)}
        about["settings"] = _changes(replace(run.recipe, vectors=vectors.name))
        vectors_digest = path_digest(vectors) if vectors.is_file() else None
        name = f"{run.data}.{run.row}.{digest(about, vectors_digest)[:12]}"
        file = self.path / f"results/{name}.json"
        checkpoint = self.path / f"running/{name}.safetensors"
        try:
            lock = self._lock(name).acquire(blocking=wait)
        except Timeout:
            return False
        with lock:
            if not file.is_file():
                log.info("running %s on %s, seed %d", run.row, run.data, run.recipe.seed)
                result = about | {"vectors": vectors_digest} | self._measure(run, corpus, checkpoint)
                write_text([json.dumps(result, indent=1)], file)
            checkpoint.unlink(missing_ok=True)
        return True

    def _measure(self, run: Run, corpus: Path, checkpoint: Path) -> Result:
        from herogeo.reproduction import experiments

        resumed = checkpoint.is_file()
        started = time.process_time()
        documents = read_corpus(corpus)
        if run.row == "style":
            found = experiments.style(documents)
        elif run.row in TABLES["dependencies"].rows:
            found = experiments.cross_validate(documents, run.recipe)
        else:
            found = experiments.train_and_test(documents, run.recipe, checkpoint, self.device)
        # A resumed run is timed only from where it resumed.
        return found | {
            "device": self.device,
            "cpu_seconds": time.process_time() - started,
            "resumed": resumed,
        }

    def _corpus(self, name: str) -> Path:
        corpus = self.path / "corpora" / name
        with self._lock(name):
            if not is_corpus(corpus):
                from data_pipeline.jobs.preprocess import preprocess
                from data_pipeline.readers import read_dataset

                preprocess(read_dataset(name), corpus)
        return corpus

    def _lock(self, name: str) -> FileLock:
        (self.path / "running").mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / f"running/{name}.lock")


def _changes(recipe: Recipe) -> dict[str, Any]:
    """The settings that differ from the paper's for HERO."""
    return {name: value for name, value in asdict(recipe).items() if value != getattr(Recipe(), name)}
