import os
import subprocess
import sys

KERNELS = """
from data_pipeline.simd import compiled_kernel

@compiled_kernel
def double(x):
    return 2 * x

@compiled_kernel
def triple(x):
    return 3 * x

def compile_triple():
    triple(1)
"""
AHEAD = """
import pathlib, time
from data_pipeline.simd.compiling import compile_ahead
compile_ahead(["toy:compile_triple"], lambda: 1)
compile_ahead(["toy:compile_triple"], lambda: 1 / 0)  # It is done once.
double(1)
for _ in range(2400):
    if not list(pathlib.Path(triple.stats.cache_path).glob("*triple*.nbc")):
        time.sleep(0.05)
print(triple(1), len(triple.stats.cache_misses))
"""


def run(folder, program, **settings):
    (folder / "toy.py").write_text(KERNELS)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    start = f"import logging, sys; logging.basicConfig(level='INFO'); sys.path.append({str(folder)!r})"
    command = [sys.executable, "-c", f"{start}\nfrom toy import *\n{program}"]
    done = subprocess.run(command, env=environment | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_a_first_run_says_so_and_another_process_compiles_ahead(tmp_path):
    done = run(tmp_path, AHEAD)
    assert done.stdout == "3 0\n"
    assert done.stderr.count("compiling kernels") == 1


def test_unlike_processors_share_no_file_and_numbas_settings_hold(tmp_path):
    program = "from data_pipeline.simd.floats import FEATURES; print(double(2), '+avx' in FEATURES)"
    assert run(tmp_path, program, NUMBA_ENABLE_AVX="0").stdout == "4 False\n"
    run(tmp_path, program, NUMBA_CPU_NAME="generic")
    assert len(list(tmp_path.glob("__pycache__/*double*.nbi"))) == 2


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # No folder can be made under a file, even by root.
    (file := tmp_path / "__pycache__").touch()
    (scratch := tmp_path / "scratch").mkdir()
    homes = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(file))
    done = run(tmp_path, "print(double(2), triple(2))", TMPDIR=str(scratch), **homes)
    assert done.stdout == "4 6\n"
    assert done.stderr.count("NUMBA_CACHE_DIR") == 1
    assert not list(scratch.iterdir())
