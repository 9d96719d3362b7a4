"""Installs the last commit as a wheel and by `git+file://`, each in a new environment, and runs the job.

    python benchmarks/installs.py [wheel] [git]

The job runs outside the checkout, without `HEROGEO_DATA`. Each route needs a package index and about 2 GB.
"""

import json
import os
import subprocess
import sys
import time
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

CHECKOUT = Path(__file__).resolve().parents[1]
COMMANDS = [
    "preprocess",
    "train --variant attribute",
    "predict posts.csv --model runs/attribute --out answers.csv",
    "embed posts.csv --model runs/attribute --out vectors.parquet",
    "predict posts.csv",  # with the bundled model
]
IN_PYTHON = """
import sys
from importlib.resources import files
import data_pipeline, herogeo
from torch_geometric.data import Batch, Data

for package in (data_pipeline, herogeo):
    assert package.__file__.startswith(sys.prefix), package.__file__
    assert files(package).joinpath("py.typed").is_file()
for name in herogeo.__all__:
    getattr(herogeo, name)
batch = Batch.from_data_list(list(herogeo.TreeDataset("posts.csv", cache="cache")))
herogeo.attach_embeddings(Data(), "vectors.parquet", batch.id)
vectors = herogeo.HeroEmbedder().fit_transform(["Snow fell.", "Cats rule us all."])
assert abs(herogeo.PretrainedEncoder().eval()(batch).detach().numpy() - vectors).max() < 1e-3
"""


def run(*command, folder):
    own = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "HEROGEO_DATA")}
    return subprocess.run(command, cwd=folder, env=own, check=True, text=True, stdout=subprocess.PIPE).stdout


def wheel(folder):
    """From a clone, so that no untracked file can stand in for a missing one."""
    run("git", "clone", "--quiet", CHECKOUT, "clone", folder=folder)
    run(sys.executable, "-m", "build", "--outdir", "dist", "clone", folder=folder)
    (file,) = folder.glob("dist/*.whl")
    return file


def main_job(programs, folder):
    folder.mkdir()
    (folder / "posts.csv").write_text("id,text\na,Snow fell.\nb,Cats rule us all.\n")
    for command in COMMANDS:
        run(programs / "herogeo", *command.split(), folder=folder)
    run(programs / "python", "-c", IN_PYTHON, folder=folder)
    scores = run(programs / "herogeo", "evaluate", "runs/attribute", "corpus", "--json", folder=folder)
    return json.loads(scores)["macro_f1"]


ROUTES = {"wheel": wheel, "git": lambda _: f"git+{CHECKOUT.as_uri()}"}


def main(routes):
    for route in routes:
        with TemporaryDirectory() as name:
            folder, start = Path(name).resolve(), time.perf_counter()
            programs, source = folder / "env/bin", ROUTES[route](folder)
            venv.create(programs.parent, with_pip=True)
            run(programs / "pip", "install", "-c", CHECKOUT / "constraints.txt", source, folder=folder)
            installed = time.perf_counter()
            result = {"macro-F1 on the sample": main_job(programs, folder / "work")}
            result["seconds to install"] = round(installed - start)
            result["seconds for the job"] = round(time.perf_counter() - installed)
            print(f"{route}: {json.dumps(result)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ROUTES)
