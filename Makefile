PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
FLOORS := build/floors
GPU_THREADS ?= 8
READY := .venv/.installed
RUNNABLE := .venv/.runnable

.PHONY: install demo floors test gpu lint

install: $(READY)

$(RUNNABLE): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(READY): $(RUNNABLE)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(RUNNABLE)
	rm -rf $(DEMO)
	$(BIN)/herogeo preprocess --out $(DEMO)/corpus
	$(BIN)/herogeo train $(DEMO)/corpus --variant attribute --out $(DEMO)/model
	$(BIN)/herogeo evaluate $(DEMO)/model $(DEMO)/corpus
	$(BIN)/herogeo predict examples/articles --model $(DEMO)/model

# The main job on the oldest release of each dependency. TORCH=torch==2.13.0 takes that PyTorch instead.
floors:
	rm -rf $(FLOORS)
	$(PYTHON) -m venv $(FLOORS)/venv
	sed -n '/^dependencies = /,/^]/s/^ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml \
		| sed 's/^torch==.*/$(or $(TORCH),&)/' > $(FLOORS)/requirements.txt
	$(FLOORS)/venv/bin/pip install --quiet --no-compile --requirement $(FLOORS)/requirements.txt .
	cd $(FLOORS) && venv/bin/herogeo preprocess
	cd $(FLOORS) && venv/bin/herogeo train --epochs 2 --out model
	cd $(FLOORS) && venv/bin/herogeo evaluate model corpus
	cd $(FLOORS) && venv/bin/herogeo predict $(CURDIR)/examples/articles --out answers.csv
	cd $(FLOORS) && venv/bin/herogeo embed corpus --model model --out vectors.parquet

# Each worker takes whole files, so that a file's fixtures are made once.
test: $(READY)
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests would fall back on Triton's interpreter without a card, so ask for one first.
gpu: $(READY)
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch sees no CUDA card")'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[gpu]"
	$(BIN)/python -c 'import torch, triton; print(torch.cuda.get_device_name(), torch.__version__, triton.__version__)'
	$(BIN)/herogeo doctor --check-again --time
	$(BIN)/pytest -q tests/herogeo/engines/gpu tests/herogeo/learning/test_no_waiting.py
	$(BIN)/python benchmarks/engines.py --device cuda --threads $(GPU_THREADS) --batch 16
	$(BIN)/python benchmarks/engines.py --device cuda --threads $(GPU_THREADS) --batch 256 --documents 1792

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
