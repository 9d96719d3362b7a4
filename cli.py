"""`python cli.py COMMAND` runs herogeo from a checkout, in the environment that `make install` builds."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parent
    if Path(sys.prefix) != checkout / ".venv" and not all(
        map(find_spec, ("clevercsv", "numba", "torch_geometric", "typer"))
    ):
        subprocess.run(
            ["make", "-s", "-C", checkout, "install", f"PYTHON={sys.executable}"],
            stdout=sys.stderr,
            check=True,
        )
        os.execv(checkout / ".venv/bin/python", [checkout / ".venv/bin/python", *sys.argv])

    from herogeo.cli import main

    main()
