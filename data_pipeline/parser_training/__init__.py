"""Training and scoring the built-in parser. Parsing never imports this package."""

import logging
from pathlib import Path

log = logging.getLogger(__name__)


def train_parser(treebanks: Path, out: Path, epochs: int | None = None) -> None:
    """Run each stage that `out` does not hold yet. Later stages build on earlier ones."""
    from data_pipeline.parser_training.discourse import train_discourse
    from data_pipeline.parser_training.distil import distil_pieces
    from data_pipeline.parser_training.sentences import train_sentences
    from data_pipeline.parser_training.syntax import train_syntax

    stages = {
        "pieces": lambda: distil_pieces(out),
        "sentences": lambda: train_sentences(treebanks, out, epochs or 8),
        "syntax": lambda: train_syntax(treebanks, out, epochs or 32),
        "discourse": lambda: train_discourse(treebanks, out, epochs or 10),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, run in stages.items():
        # The marker tells a finished stage from one that was stopped after some epochs.
        unfinished = out / f"{name}.unfinished"
        if (out / f"{name}.safetensors").exists() and not unfinished.exists():
            log.info("%s: kept as it is", name)
            continue
        unfinished.touch()
        run()
        unfinished.unlink()
