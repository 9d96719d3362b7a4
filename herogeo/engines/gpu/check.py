"""Whether the Triton kernels can be trusted on the user's own card.

Their programs wait for each other, so a fault could hang a process. They are therefore first tried in a child
process with a time limit, and the result is remembered for that card, driver and versions.
"""

import json
import logging
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import torch

from data_pipeline.storage.digests import digest
from data_pipeline.storage.files import replacing

log = logging.getLogger(__name__)
#: In seconds. Most of the trial's time goes into importing PyTorch and compiling six kernels.
TIME_LIMIT = 180
_TRIAL = "-m", "herogeo.engines.gpu.trial"
_lock = Lock()


class CardCheck(NamedTuple):
    """The outcome of the check, with a phrase that says what happened."""

    passed: bool
    reason: str


def missing_tool() -> str | None:
    """Why the kernels cannot even be built here, if so. This is never remembered, as it is easy to mend."""
    if torch.version.hip:
        return "the kernels are for NVIDIA cards, and this PyTorch is built for ROCm"
    if not find_spec("triton"):
        return "Triton is not installed (it comes with herogeo's [gpu] extra)"
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return f"Triton needs a C compiler, and {' or '.join(compilers)} was not found"
    return None


def check_card(device: torch.device) -> CardCheck:
    """The check's result for a CUDA device. Only the first use on a machine runs the trial."""
    with _lock:
        return _checked(device)


def forget(device: torch.device) -> None:
    """Drop the remembered result, so that `check_card` runs the trial again."""
    _checked.cache_clear()
    if not missing_tool():
        _record(describe_card(device)).unlink(missing_ok=True)


def describe_card(device: torch.device) -> dict[str, str]:
    """The card's name, its compute capability, and the version of its driver."""
    from torch.utils import collect_env

    return {
        "card": torch.cuda.get_device_name(device),
        "capability": ".".join(map(str, torch.cuda.get_device_capability(device))),
        "driver": collect_env.get_nvidia_driver_version(collect_env.run) or "unknown",
    }


@cache
def _checked(device: torch.device) -> CardCheck:
    if reason := missing_tool():
        return CardCheck(False, reason)
    card = describe_card(device)
    record = _record(card)
    with suppress(OSError, ValueError, TypeError):
        return CardCheck(**json.loads(record.read_text("utf-8")))
    log.info("checking the fused engine on this %s, which is needed only once", card["card"])
    try:
        result = _run_trial(device)
    except subprocess.CalledProcessError as error:
        # The cause may pass, as when another program has filled the card, so this is not remembered.
        cause = error.stderr.strip().splitlines() or [f"exit status {error.returncode}"]
        return CardCheck(False, f"the fused engine's check could not run ({cause[-1]})")
    # Without a writable cache, each process checks for itself.
    with suppress(OSError), replacing(record) as staged:
        staged.write_text(json.dumps(result._asdict()), "utf-8")
    return result


def _run_trial(device: torch.device) -> CardCheck:
    # The child must import the same herogeo as this process, wherever that was found.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TRITON_INTERPRET": "0"}
    command = [sys.executable, "-P", *_TRIAL, str(device)]
    try:
        child = subprocess.run(
            command, env=environment, timeout=TIME_LIMIT, check=True, capture_output=True, errors="replace"
        )
    except subprocess.TimeoutExpired:
        return CardCheck(False, f"the fused engine did not finish its check in {TIME_LIMIT} seconds")
    if mismatch := json.loads(child.stdout.splitlines()[-1]):
        return CardCheck(False, f"the fused engine failed its check on this card: {mismatch}")
    return CardCheck(True, "the fused engine passed its check on this card")


def _record(card: dict[str, str]) -> Path:
    """The file that remembers a result. Any change of card, driver, library or kernel gives another."""
    import pooch
    import triton

    sources = [file.read_text("utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))]
    key = digest(card, str(torch.__version__), torch.version.cuda, triton.__version__, sources)
    return pooch.os_cache("herogeo") / "cards" / f"{key}.json"
