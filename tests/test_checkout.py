import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_a_new_checkout_says_what_it_installs_and_leaves_out_the_extras(tmp_path):
    for name in ("cli.py", "Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    # With -S no library is found, and with -n make only prints its commands.
    command = [sys.executable, "-S", "-c", "import cli; cli.install()"]
    settings = {"PATH": str(Path(shutil.which("make")).parent), "MAKEFLAGS": "n"}
    result = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, check=True)
    notice, _, commands = result.stderr.partition(" -m venv")
    assert "torch-geometric" in notice and str(tmp_path) in notice and "mypy" not in notice
    assert "--editable .\n" in commands and "[dev]" not in commands
