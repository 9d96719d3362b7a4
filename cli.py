"""`python cli.py COMMAND` runs herogeo from a checkout. If need be, it first installs what running needs."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent
VENV = CHECKOUT / ".venv"


def install() -> None:
    """Bring the checkout's own environment up to date, and say so first."""
    make = ["make", "-s", "-C", str(CHECKOUT), ".venv/.runnable", f"PYTHON={sys.executable}"]
    if subprocess.run([*make, "--question"]).returncode == 0:
        return
    listed = (CHECKOUT / "pyproject.toml").read_text("utf-8").partition("\ndependencies = [")[2]
    names = re.findall(r'"([\w-]+)', listed.partition("\n]")[0])
    print(
        f"Installing herogeo's libraries into {VENV}, which takes a few minutes: {', '.join(names)}.\n"
        "On Linux, torch brings about 3 GB of CUDA. To avoid that, press Ctrl-C and see the README.",
        file=sys.stderr,
    )
    subprocess.run(make, stdout=sys.stderr, check=True)


if __name__ == "__main__":
    installed = all(map(find_spec, ("clevercsv", "numba", "torch_geometric", "typer")))
    if not installed and Path(sys.prefix) != VENV:
        try:
            install()
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"error: the installation failed ({error}). Try `pip install .` yourself.")
        except KeyboardInterrupt:
            sys.exit(130)
        os.execv(VENV / "bin/python", [str(VENV / "bin/python"), *sys.argv])

    from herogeo.cli import main

    main()
