PYTHON ?= python3
BIN := .venv/bin
DEMO := build/demo
READY := .venv/.installed

.PHONY: install demo test lint

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(READY)
	rm -rf $(DEMO)
	$(BIN)/herogeo preprocess --out $(DEMO)/corpus
	$(BIN)/herogeo train $(DEMO)/corpus --variant attribute --out $(DEMO)/model
	$(BIN)/herogeo evaluate $(DEMO)/model $(DEMO)/corpus
	$(BIN)/herogeo predict examples/articles --model $(DEMO)/model

test: $(READY)
	$(BIN)/pytest -q

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
