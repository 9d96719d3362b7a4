import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

CHECKOUT = Path(__file__).parents[1]
PACKAGES = ("herogeo", "data_pipeline")


def test_the_wheel_holds_every_file_of_both_packages(tmp_path):
    # From a copy: in the checkout, an earlier build's list of files could hide a gap.
    for package in PACKAGES:
        shutil.copytree(
            CHECKOUT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    files = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        missing = (files | {f"{package}/py.typed" for package in PACKAGES}) - set(wheel.namelist())
    assert not missing, "add these to package-data in pyproject.toml"
