PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
GPU_THREADS ?= 8
READY := .venv/.installed
RUNNABLE := .venv/.runnable

.PHONY: install demo test gpu lint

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

test: $(READY)
	$(BIN)/pytest -q

# The tests would fall back on Triton's interpreter without a card, so ask for one first.
gpu: $(READY)
	$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("PyTorch sees no CUDA card")'
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[gpu]"
	$(BIN)/python -c 'import torch, triton; print(torch.cuda.get_device_name(), torch.__version__, triton.__version__)'
	$(BIN)/pytest -q tests/herogeo/engines/gpu/test_gpu.py
	$(BIN)/python benchmarks/engines.py --device cuda --threads $(GPU_THREADS) --batch 16
	$(BIN)/python benchmarks/engines.py --device cuda --threads $(GPU_THREADS) --batch 256 --documents 1792

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
