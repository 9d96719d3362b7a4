"""`python cli.py COMMAND` runs herogeo from a checkout, in the environment that `make install` builds."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    venv = Path(__file__).resolve().parent / ".venv"
    installed = all(map(find_spec, ("clevercsv", "numba", "torch_geometric", "typer")))
    if not installed and Path(sys.prefix) != venv:
        install = ["make", "-s", "-C", str(venv.parent), "install", f"PYTHON={sys.executable}"]
        subprocess.run(install, stdout=sys.stderr, check=True)
        os.execv(venv / "bin/python", [str(venv / "bin/python"), *sys.argv])

    from herogeo.cli import main

    main()
